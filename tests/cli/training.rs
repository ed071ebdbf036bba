//! Each task learns, and the schedules do what they say.

use serde_json::{Value, json};

use crate::fixtures::{SMALL, TINY};
use crate::sandbox::{Ran, Sandbox, column, number};

/// The book's head in one frozen stage, long enough for the running statistics to settle.
const LEARN: &str = "--set model.head=book \
     --set train={schedule='one-cycle',frozen=true,epochs=10,lr=2e-3,batch_size=16}";

#[test]
fn classes_are_learnt_from_folders_without_a_config() {
    let sandbox = Sandbox::with_classes(88);
    let data = sandbox.list("data");
    // Started within the data, the run goes beside it.
    let mut train = sandbox.command(&format!("train --data . {TINY} {LEARN}"));
    let ran = Ran::from(train.current_dir(sandbox.path("data")).output().unwrap());
    ran.exits(0).says(&["recognised", "single-label"]);
    assert_eq!(sandbox.list("data"), data);
    // It is found from there, past any other `runs/`, but not from an unrelated folder.
    sandbox.write("data/runs/notes.txt", "");
    sandbox.write("unrelated/notes.txt", "");
    for (folder, status) in [("data", 0), ("unrelated", 1)] {
        let mut validate = sandbox.command("validate");
        Ran::from(validate.current_dir(sandbox.path(folder)).output().unwrap()).exits(status);
    }

    assert!(number(&sandbox.json("validate"), "/metrics/accuracy") > 0.9);
    assert!(sandbox.ok("validate").stdout.contains("actual \\ predicted"));
    assert_eq!(sandbox.json("predict data/valid/red/003.png")["labels"], json!(["red"]));
    sandbox.fails("sweep-threshold", &["only a multi-label model"]);
    sandbox.fails("train --data data --out data/run", &["within the data"]);
}

#[test]
fn points_are_learnt_and_predicted_in_the_files_pixels() {
    let sandbox = Sandbox::with_points(88);
    let summary = sandbox.json(&format!("train --data data {TINY} {LEARN} --set augment={{}}"));
    let baseline = number(&sandbox.json("validate"), "/baseline/metrics/mse");
    assert!(number(&summary, "/metrics/mse") < baseline / 2.0, "{summary}");

    let predictions = sandbox.ok("predict data/images").stdout;
    let table = sandbox.read("data/train.csv");
    let point =
        |line: &str| [1, 2].map(|cell| line.split(',').nth(cell).unwrap().parse::<f64>().unwrap());
    let errors: Vec<_> = (table.lines().zip(predictions.lines()))
        .filter(|(row, _)| row.ends_with("true"))
        .map(|(row, line)| (point(row), point(line)))
        .map(|(target, found)| (target[0] - found[0]).hypot(target[1] - found[1]))
        .collect();
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    assert!((mean - number(&summary, "/metrics/pixel_error")).abs() < 0.1, "{mean} in {summary}");
    sandbox.fails("predict --tta data/images", &["points"]);
}

#[test]
fn large_numbers_are_learnt_in_their_own_units_with_or_without_a_range() {
    let sandbox = Sandbox::with_prices(88);
    for (setting, least_r2) in [("train.lr=1e-2", 0.5), ("task.y_range=[0,600000]", 0.4)] {
        let summary = sandbox.json(&format!("train --data data {TINY} {LEARN} --set {setting}"));
        assert!(number(&summary, "/metrics/r2") > least_r2, "{summary}");
        let price = number(&sandbox.json("predict data/images/003.png"), "/values/price");
        let table = sandbox.read(&format!("{}/valid.csv", summary["run"].as_str().unwrap()));
        let row = table.lines().find(|row| row.starts_with("003.png")).unwrap();
        let validated: f64 = row.rsplit(',').next().unwrap().parse().unwrap();
        assert!((price / validated - 1.0).abs() < 0.02, "{price} in {row}");
    }
}

#[test]
fn each_default_recipe_learns_from_a_few_images() {
    for (sandbox, metric) in [
        // 33 training images: one batch, and one image over.
        (Sandbox::with_colours(43), "map"),
        (Sandbox::with_classes(12), "accuracy"),
        (Sandbox::with_prices(12), "r2"),
    ] {
        let ran = sandbox.ok(&format!("train --data data {SMALL} --json")).says(&["a probe at"]);
        let summary: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert!(number(&summary, &format!("/metrics/{metric}")) > 0.9, "{summary}");
    }
}

#[test]
fn stages_run_in_order_and_the_model_takes_the_last_size() {
    let sandbox = Sandbox::with_colours(12);
    let stages = "[{epochs=2,frozen=true,lr=1e-3,size=16},{epochs=1,lr=[1e-5,1e-3],size=[24,40]}]";
    let ran =
        sandbox.ok(&format!("train --config colours.toml --set train={{stages={stages}}} --json"));
    let summary: Value =
        serde_json::from_str(&ran.says(&["the batch shrinks to the 9"]).stdout).unwrap();
    assert_eq!(column(&summary, "phase"), ["frozen", "frozen", "unfrozen"]);
    assert_eq!(column(&summary, "epoch"), [0, 1, 0]);
    let model = onecycle::train::ModelFile::open(&sandbox.path("runs/colours-1/model.safetensors"));
    assert_eq!(model.unwrap().card().transforms.images.size.to_string(), "24x40");
}

#[test]
fn a_run_that_gets_worse_stops_early_and_keeps_its_best_epoch() {
    let sandbox = Sandbox::with_colours(12);
    // Validation's labels contradict training's, so learning can only harm them.
    let table = sandbox.read("data/train.csv");
    let rows = table.lines().skip(1).map(|row| {
        let label = if row.contains("blue") == row.ends_with("true") { "no" } else { "yes" };
        format!("{},{label},{}\n", &row[..7], row.ends_with("true"))
    });
    sandbox.write("data/train.csv", format!("fname,labels,is_valid\n{}", rows.collect::<String>()));
    let summary = sandbox.json(
        "train --config colours.toml --set train.epochs=0 --set train.freeze_epochs=30 \
         --set train.lr=0.1 --set train.keep_best=true --set train.patience=2",
    );
    let losses: Vec<_> = column(&summary, "valid_loss").iter().flat_map(Value::as_f64).collect();
    let best = losses.iter().copied().fold(f64::INFINITY, f64::min);
    assert!(losses.len() < 30, "{losses:?}");
    assert_eq!(losses[losses.len() - 3], best);
    assert_eq!(number(&summary, "/metrics/valid_loss"), best);
    let again = number(&sandbox.json("validate --data data"), "/metrics/valid_loss");
    assert!((again - best).abs() < 0.01 * best, "{again} is not {best}");
}

#[test]
fn an_automatic_rate_is_the_finders_valley_and_leaves_no_other_trace() {
    let sandbox = Sandbox::with_colours(12);
    let config = "--config colours.toml --set train.epochs=0";
    let found = sandbox.json(&format!("lr-find {config}"));
    assert_eq!(number(&found, "/curve/0/lr"), 1e-7);
    assert!(image::open(sandbox.path("lr-find.png")).is_ok());

    let valley = number(&found, "/valley");
    let [auto, fixed] = ["auto".to_owned(), format!("{valley:e}")]
        .map(|rate| sandbox.json(&format!("train {config} --set train.lr={rate}")));
    assert_eq!(auto["metrics"], fixed["metrics"]);
    // An override chooses among the runs.
    sandbox.ok("validate --config colours.toml --set train.lr=auto").says(&["colours-1"]);
    sandbox.ok("validate --config colours.toml").says(&["colours-2"]);
    sandbox.fails("validate --config pascal", &["no finished run of pascal"]);
}
