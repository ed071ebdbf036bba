//! Answering recognition, the test side, unknown labels and deep images, from the command line.

use std::fs;
use std::process::Command;

use image::{ImageBuffer, Luma};
use serde_json::json;

use crate::fixtures::SMALL;
use crate::sandbox::{Ran, Sandbox, number};

/// A probe alone.
const FAST: &str = "--preset fast";

fn write_rows(
    sandbox: &Sandbox,
    file: &str,
    header: &str,
    rows: impl Iterator<Item = (usize, String)>,
) {
    let rows: String = rows.map(|(image, cells)| format!("{image:03}.png,{cells}\n")).collect();
    sandbox.write(&format!("data/{file}"), format!("fname,{header}\n{rows}"));
}

fn grades() -> Sandbox {
    let sandbox = Sandbox::with_colours(18);
    write_rows(
        &sandbox,
        "train.csv",
        "Ann's grade",
        (0..18).map(|image| (image, (image % 3).to_string())),
    );
    sandbox
}

#[cfg(unix)]
#[test]
fn each_command_that_a_question_prints_runs_as_it_is() {
    let sandbox = grades();
    for command in [format!("check --data data --json {SMALL}"), "init data --json".into()] {
        let question = sandbox.run(&command).exits(1).stderr;
        let tasks: Vec<_> = (question.lines().filter(|line| line.starts_with("  ")))
            .map(|line| {
                let output =
                    Command::new("sh").args(["-c", line]).current_dir(sandbox.path("")).output();
                let ran = Ran::from(output.unwrap()).exits(0);
                serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["task"].clone()
            })
            .collect();
        assert_eq!(tasks, ["single-label", "values"]);
    }
}

#[test]
fn an_answer_keeps_the_default_recipe() {
    let sandbox = grades();
    let answer = "--set data.task=single-label";
    let config = sandbox.ok(&format!("init data {answer}")).stdout;
    assert!(
        config.contains("dinov2-small") && config.contains("task = \"single-label\""),
        "{config}"
    );
    let changed = sandbox.ok(&format!("init data {answer} --set seed=7")).stdout;
    assert!(changed.contains("dinov2-small") && changed.contains("seed = 7"), "{changed}");
    sandbox.ok(&format!("show-batch --data data {answer} --count 1 {SMALL}"));
    sandbox.ok(&format!("train --data data {answer} {FAST} {SMALL} --out run"));
    assert!(sandbox.read("run/config.toml").contains("probe = true"));
}

#[test]
fn only_validate_test_scores_the_test_side_and_unknown_labels_are_masked() {
    let sandbox = Sandbox::with_colours(24);
    let cells = |image: usize| (image, format!("{},{}", image % 2, image as i32 % 3 - 1));
    for (file, images) in [("train.csv", 0..14), ("valid.csv", 14..20), ("test.csv", 20..24)] {
        write_rows(&sandbox, file, "cat,dog", images.map(cells));
    }
    let report = sandbox.json(&format!("check --data data {SMALL}"));
    let counts =
        ["train", "valid", "test", "unlabelled", "unknown_labels"].map(|key| report[key].clone());
    assert_eq!(counts, [14, 6, 4, 0, 7]);

    let summary = sandbox.json(&format!("train --data data {FAST} {SMALL}"));
    assert!(summary["notes"].to_string().contains("2 of the 12 pairs"), "{summary}");
    assert!(sandbox.read("runs/data-1/valid.csv").contains("dog?"));
    assert_eq!(sandbox.json("validate")["images"], 6);
    let test = sandbox.json("validate --test");
    assert_eq!([&test["images"], &test["kept"]], [&json!(4), &json!(false)]);
    assert_eq!(sandbox.json("validate --test --data data")["metrics"], test["metrics"]);

    fs::remove_file(sandbox.path("data/test.csv")).unwrap();
    sandbox.fails("validate --test", &["has no test side"]);
}

#[test]
fn the_range_of_deep_images_is_kept_in_the_model_and_the_export() {
    let sandbox = Sandbox::new();
    for image in 0..12u32 {
        let side = if image < 8 { "train" } else { "valid" };
        let class = image % 2;
        let level = |x: u32, y: u32| match y {
            0 => 500 + 200 * (x % 2),
            _ => 500 + 150 * class + (x / 4 * (image + 3) + y / 4 * image * image) % 7 * 8,
        };
        let file = format!("data/{side}/c{class}/{image}.png");
        sandbox.write(&file, "");
        ImageBuffer::from_fn(32, 32, |x, y| Luma([level(x, y) as u16]))
            .save(sandbox.path(file))
            .unwrap();
    }
    let summary = sandbox.json(&format!("train --data data {FAST} {SMALL}"));
    assert_eq!(number(&summary, "/metrics/accuracy"), 1.0);
    assert!(!sandbox.read("runs/data-1/report.html").contains("Pictures are missing"));
    for (file, class) in [("c0/8.png", "c0"), ("c1/9.png", "c1")] {
        assert_eq!(sandbox.json(&format!("predict data/valid/{file}"))["labels"], json!([class]));
    }
    assert_eq!(sandbox.json("export --onnx model.onnx")["range"], json!([500.0, 700.0]));
}

#[test]
fn check_fails_where_train_would_not_start() {
    let sandbox = Sandbox::with_colours(2);
    write_rows(
        &sandbox,
        "train.csv",
        "labels,is_valid",
        (0..2).map(|image| (image, format!("cat,{image}"))),
    );
    for command in ["check", "train"] {
        sandbox.fails(&format!("{command} --config colours.toml"), &["at least two images"]);
        let gone =
            format!("{command} --config colours.toml --set model.weights=./gone.safetensors");
        sandbox.fails(&gone, &["there is no file"]);
    }
}
