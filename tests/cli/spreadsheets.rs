//! Tables that a spreadsheet can sort and sum as they are.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::fixtures::{CLASSES, LABELS};
use crate::photos::{class, photo, png};
use crate::predicting::PROBE;
use crate::sandbox::{Sandbox, number};

type Row = BTreeMap<String, String>;

fn rows(table: &str) -> Vec<Row> {
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
fn cell(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn the_confidence_is_that_of_the_class_that_won() {
    let sandbox = Sandbox::with_classes(12);
    sandbox.ok(&format!("{PROBE} --out run"));
    for table in [sandbox.ok("predict run data").stdout, sandbox.read("run/valid.csv")] {
        let rows = rows(&table);
        assert!(rows.len() >= CLASSES.len());
        for row in rows {
            let won = cell(&row, &format!("p({})", row["label"]));
            assert!((cell(&row, "confidence") - won).abs() < 2e-6, "{row:?}");
        }
    }
}

#[test]
fn with_many_labels_the_confidence_is_that_of_the_least_sure_answer() {
    let sandbox = Sandbox::with_colours(16);
    sandbox.ok("train colours.toml --set model.layers=1");
    let answer =
        |threshold| sandbox.json(&format!("predict data/images/000.png --thresh {threshold}"));
    let probabilities = LABELS.map(|label| number(&answer(0)["probabilities"][label], ""));
    let least = probabilities.into_iter().fold(1.0, f64::min);
    let most = probabilities.into_iter().fold(0.0, f64::max);
    assert!((number(&answer(0), "/confidence") - least).abs() < 1e-6);
    assert!((number(&answer(1), "/confidence") - (1.0 - most)).abs() < 1e-6);
    sandbox.ok("predict data --thresh 1").says(&["predicted 16 images: 16 without a label"]);
}

#[test]
fn each_target_has_a_cell_of_its_own() {
    // The first image that validates has no tail.
    let cells = |at: usize| {
        let tail = if at == 8 { ",".into() } else { format!("80,{}", 50 + at) };
        format!("{},10,{tail},{}", 5 + at, at >= 8)
    };
    let points = Sandbox::with_photos(12, "nose_x,nose_y,tail_x,tail_y,is_valid", cells);
    points.train_quickly("--set data.task=points");
    let table = points.read("runs/quick-1/valid.csv");
    let header = "image,loss,target_nose_x,target_nose_y,target_tail_x,target_tail_y,nose_x,";
    assert!(table.starts_with(header), "{table}");
    let row = |name: &str| rows(&table).into_iter().find(|row| row["image"] == name).unwrap();
    assert_eq!(["target_nose_x", "target_tail_y"].map(|it| cell(&row("9.png"), it)), [14.0, 59.0]);
    assert_eq!(row("8.png")["target_tail_x"], "");

    let values = Sandbox::with_photos(12, "age,price", |at| format!("{at}.5,{}", 100 * at));
    values.train_quickly("--set data.task=values");
    let table = values.read("runs/quick-1/valid.csv");
    assert!(table.starts_with("image,loss,target_age,target_price,age,price\n"), "{table}");
    for row in rows(&table) {
        let at: f64 = row["image"].trim_end_matches(".png").parse().unwrap();
        assert_eq!([cell(&row, "target_age"), cell(&row, "target_price")], [at + 0.5, 100.0 * at]);
    }

    // Such a table is not taken for annotations.
    let before = values.json("check data")["digest"].clone();
    values.write("data/valid.csv", table);
    assert_eq!(values.json("check data")["digest"], before);
}

#[test]
fn a_comparison_has_one_number_a_cell() {
    let sandbox = Sandbox::with_photos(16, "label", class);
    sandbox.ok("train quick.toml --grid train.lr=1e-2,1e-3 --folds 2");
    let json = sandbox.json("compare --out runs.csv");
    // An earlier table of ours may be replaced.
    sandbox.ok("compare --out runs.csv");
    let rows = rows(&sandbox.read("runs.csv"));
    assert_eq!(rows.len(), 2);
    for (row, expected) in rows.iter().zip(json["rows"].as_array().unwrap()) {
        assert_eq!(row["run"], expected["name"]);
        for (column, pointer) in [
            ("rank", "/rank"),
            ("train.lr", "/settings/train.lr"),
            ("folds", "/folds"),
            ("accuracy", "/metrics/accuracy"),
            ("accuracy_low", "/intervals/accuracy/0"),
            ("accuracy_high", "/intervals/accuracy/1"),
            ("valid_loss_sd", "/spread/valid_loss"),
            ("seconds", "/seconds"),
        ] {
            assert_eq!(cell(row, column), number(expected, pointer), "{column}");
        }
    }
}

#[test]
fn predictions_come_in_natural_order_go_to_a_file_and_are_counted() {
    let sandbox = Sandbox::with_classes(12);
    sandbox.ok(&format!("{PROBE} --out run"));
    let names = ["day2/frame2.png", "day2/frame10.png", "day10/frame1.png"];
    for (at, name) in names.iter().enumerate() {
        sandbox.write(&format!("new/{name}"), png(&photo(at)));
    }
    let expected = names.map(|name| format!("new/{name}"));
    let table = sandbox.ok("predict run new").says(&["predicted 3 images: "]).stdout;
    assert_eq!(
        Vec::from_iter(rows(&table).iter().map(|row| row["path"].replace('\\', "/"))),
        expected
    );
    assert_eq!(
        Vec::from_iter(sandbox.ok("embed run new").stdout.replace('\\', "/").lines()),
        expected
    );

    assert_eq!(sandbox.ok("predict run new --out new.csv").stdout, "");
    assert_eq!(sandbox.read("new.csv"), table);
    sandbox.fails("predict run absent --out new.csv", &["absent"]);
    assert_eq!(sandbox.read("new.csv"), table);
    sandbox.ok("predict run new --out new.jsonl");
    let lines = sandbox.read("new.jsonl");
    assert_eq!(lines, sandbox.ok("predict run new --json").stdout);
    assert!(lines.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    sandbox.run("predict run new --json --out other.csv").exits(2);

    fs::remove_dir_all(sandbox.path("data/train/blue")).unwrap();
    fs::remove_file(sandbox.path("data/train/green/001.png")).unwrap();
    sandbox.ok("predict run data/train").says(&["predicted 5 images: 3 red, 2 green"]);
}
