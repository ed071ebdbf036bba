//! The commands agree with each other about one multi-label run.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::damage;
use crate::fixtures::LABELS;
use crate::sandbox::{Ran, Sandbox, number};

const RUN: &str = "runs/colours-1";

#[test]
fn a_multi_label_run_is_learnt_scored_tuned_and_used() {
    let sandbox = Sandbox::with_colours(88);
    let summary = sandbox.json(
        "train --config colours.toml --set train.batch_size=16 --set train.freeze_epochs=6 --set train.epochs=2",
    );
    assert_eq!(summary["run"], RUN);
    assert!(number(&summary, "/metrics/map") > 0.95, "{summary}");

    the_folder_holds_the_results(&sandbox);
    validation_repeats_the_last_epoch(&sandbox, &summary);
    predictions_give_the_validation_score(&sandbox, "");
    predictions_give_the_validation_score(&sandbox, "--tta");
    thresholds_are_swept_and_used(&sandbox);
    prediction_goes_on_past_bad_files(&sandbox);
    other_data_is_scored(&sandbox);
    a_broken_model_file_is_named_for_what_it_is(&sandbox);
    a_closed_pipe_is_no_error(&sandbox);

    // What is kept is enough.
    fs::remove_dir_all(sandbox.path("data")).unwrap();
    sandbox.ok("validate --thresh 0.3");
    assert!(sandbox.ok("sweep-threshold").stdout.contains("best threshold"));
}

fn the_folder_holds_the_results(sandbox: &Sandbox) {
    assert_eq!(
        sandbox.list(RUN).join(" "),
        "check.json config.toml events.out.tfevents.onecycle history.csv loss.png model.safetensors predictions.png \
         report.html run.json summary.json valid.csv validation.safetensors"
    );
    assert_eq!(sandbox.read(&format!("{RUN}/history.csv")).lines().count(), 1 + 8);
    let table = sandbox.read(&format!("{RUN}/valid.csv"));
    let losses = table.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().parse().unwrap());
    let losses: Vec<f64> = losses.collect();
    assert_eq!(losses.len(), 22);
    assert!(losses.is_sorted_by(|a, b| a >= b), "{losses:?}");
    for csv in [table, sandbox.ok("predict data/images").stdout] {
        assert!(csv.contains("'=red") && !csv.contains(",="), "{csv}");
    }
}

fn validation_repeats_the_last_epoch(sandbox: &Sandbox, summary: &Value) {
    let kept = sandbox.json("validate");
    assert_eq!(kept["metrics"], summary["metrics"]);
    assert_eq!(kept["intervals"], summary["intervals"]);
    assert!(number(&kept, "/intervals/map/0") <= number(&kept, "/metrics/map"));
    assert_eq!(kept["metrics"]["valid_loss"], summary["history"][7]["valid_loss"]);
    assert_eq!((number(&kept, "/images"), number(&kept, "/threshold")), (22.0, 0.5));
    fs::copy(sandbox.path(format!("{RUN}/model.safetensors")), sandbox.path("alone.safetensors"))
        .unwrap();
    for arguments in ["--data data", "--model alone.safetensors --config colours.toml"] {
        let again = sandbox.json(&format!("validate {arguments}"));
        let [kept, again] = [&kept, &again].map(|json| number(json, "/metrics/valid_loss"));
        assert!((kept - again).abs() < 1e-3, "{kept} is not {again}");
    }
    sandbox.fails("validate --model alone.safetensors", &["--data"]);
}

/// Recomputes the loss and the accuracy from what `predict` prints.
fn predictions_give_the_validation_score(sandbox: &Sandbox, flags: &str) {
    let table = sandbox.read("data/train.csv");
    let rows: Vec<_> = table.lines().filter(|row| row.ends_with("true")).collect();
    let files: Vec<_> = rows.iter().map(|row| format!("data/images/{}", &row[..7])).collect();
    let lines = sandbox.ok(&format!("predict --json {flags} {}", files.join(" "))).stdout;
    let mut loss = 0.0;
    let mut right = 0.0;
    for (row, line) in rows.iter().zip(lines.lines()) {
        let line: Value = serde_json::from_str(line).unwrap();
        for label in LABELS {
            let has = row.contains(label);
            let p = number(&line["probabilities"][label], "");
            loss -= if has { p } else { 1.0 - p }.ln();
            right += f64::from(has == line["labels"].as_array().unwrap().contains(&label.into()));
        }
    }
    let cells = (rows.len() * LABELS.len()) as f64;
    let scores = sandbox.json(&format!("validate {flags}"));
    assert!((loss / cells - number(&scores, "/metrics/valid_loss")).abs() < 1e-3, "{scores}");
    assert!((right / cells - number(&scores, "/metrics/accuracy_multi")).abs() < 1e-9, "{scores}");
}

fn thresholds_are_swept_and_used(sandbox: &Sandbox) {
    let sweep = sandbox.json("sweep-threshold --metric f1");
    assert_eq!(sweep["curve"].as_array().unwrap().len(), 29);
    assert!(image::open(sandbox.path(format!("{RUN}/threshold.png"))).is_ok());
    let lowest = sandbox.json("validate --thresh 0.05");
    assert_eq!(lowest["metrics"]["f1_macro"], sweep["curve"][0]["score"]);
    predictions_give_the_validation_score(sandbox, "--thresh 0.95");
}

fn prediction_goes_on_past_bad_files(sandbox: &Sandbox) {
    let png = fs::read(sandbox.path("data/images/000.png")).unwrap();
    sandbox.write("messy/a.png", &png[..png.len() / 2]);
    sandbox.write("messy/deeper/b.jpg", &png);
    sandbox.write("messy/.DS_Store", "junk");
    let ran =
        sandbox.run("predict absent.png messy").exits(1).says(&["absent.png", "a.png", "2 of 3"]);
    assert_eq!(ran.stdout.lines().count(), 2);
    assert!(ran.stdout.contains("b.jpg"));
}

/// A table with no split is scored whole, but for the images that the model was trained on.
fn other_data_is_scored(sandbox: &Sandbox) {
    for name in ["000.png", "003.png", "007.png"] {
        let png = fs::read(sandbox.path("data/images").join(name)).unwrap();
        sandbox.write(&format!("test/{name}"), png);
    }
    sandbox.write("test/test.csv", "fname,labels\n000.png,blue\n003.png,blue\n007.png,=red\n");
    assert_eq!(sandbox.json("validate --data test")["images"], 2);
}

fn a_broken_model_file_is_named_for_what_it_is(sandbox: &Sandbox) {
    let model = fs::read(sandbox.path("alone.safetensors")).unwrap();
    let edited = |from, to| damage::edited(&model, from, to);
    for (content, phrase) in [
        (model[..model.len() / 2].to_vec(), "cut short"),
        (model[..100].to_vec(), "cut short"),
        (b"fname,labels\n".to_vec(), "not a safetensors file"),
        (edited("onecycle-model", "anothers-model"), "not a onecycle model"),
        (edited("version\":\"1", "version\":\"2"), "newer"),
        (edited("resnet18", "resnet50"), "damaged"),
    ] {
        sandbox.write("broken.safetensors", content);
        sandbox.fails("predict --model broken.safetensors data/images/000.png", &[phrase]);
    }
}

fn a_closed_pipe_is_no_error(sandbox: &Sandbox) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut predict = sandbox.command("predict data/images");
    let ran = Ran::from(predict.stdout(writer).stderr(Stdio::piped()).output().unwrap()).exits(0);
    assert!(!ran.stderr.contains("error"), "{}", ran.stderr);
}

#[test]
fn every_command_has_an_example_and_wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    let help = sandbox.ok("--help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .map_while(|line| line.split_whitespace().next())
        .take_while(|&name| name != "help")
        .collect();
    assert!(commands.contains(&"sweep-threshold"));
    for command in commands {
        let help = sandbox.ok(&format!("{command} --help")).stdout;
        assert!(help.contains(&format!("  onecycle {command}")), "{help}");
    }
    for arguments in [
        "",
        "train",
        "lr-find",
        "predict",
        "train --config demo --set seed",
        "validate --thresh 2",
        "validate --threads 0",
    ] {
        sandbox.run(arguments).exits(2);
    }
    sandbox.fails("validate", &["no finished run"]);
}

#[test]
fn a_new_pass_scores_the_drawn_split_and_not_the_datas_own() {
    let sandbox = Sandbox::with_colours(20);
    sandbox.ok("train --config colours.toml --set data.split.fraction=0.5 --set model.layers=1 \
         --set images.resize=squish");
    assert_eq!(sandbox.json("validate --tta")["images"], sandbox.json("validate")["images"]);
    sandbox.ok("validate --tta").says(&["no augmentation"]);
}
