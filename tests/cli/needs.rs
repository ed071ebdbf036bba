//! A threshold for a least recall or precision, from the sweep to every use of the model.

use serde_json::{Value, json};

use crate::photos::{photo, png};
use crate::sandbox::{Sandbox, number};

const RUN: &str = "runs/quick-1";

/// A model that cannot have learnt, with 42 validation images whose labels take turns.
fn trained(task: &str, labels: [&str; 3]) -> Sandbox {
    let row = |at: usize| format!("{},{}", labels[at % 3], at >= 18);
    let sandbox = Sandbox::with_photos(60, "labels,is_valid", row);
    sandbox.train_quickly(&format!("--set data.task={task} --set model.head=linear"));
    sandbox
}

/// Holds each of `predict`'s answers to `label`'s threshold.
fn assert_predicts_above(sandbox: &Sandbox, label: &str, threshold: f64) {
    let mut given = Vec::new();
    for line in sandbox.ok("predict data --json").stdout.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let is_given = line["labels"].as_array().unwrap().contains(&json!(label));
        assert_eq!(is_given, number(&line["probabilities"][label], "") > threshold, "{line}");
        given.push(is_given);
    }
    assert!(given.contains(&true) && given.contains(&false));
}

#[test]
fn a_single_label_model_answers_by_its_saved_need_until_it_is_reset() {
    const SWEEP: &str = "sweep-threshold --label b --min-recall 0.5";
    let sandbox = trained("single-label", ["a", "b", "c"]);
    let before = (sandbox.model(RUN), sandbox.json("compare")["rows"][0]["metrics"].clone());
    let printed = sandbox.ok(SWEEP);
    assert!(!printed.stderr.contains("warning"), "{}", printed.stderr);
    for words in ["in 19 of 20 new sets", "until now", "false alarms", "accuracy"] {
        assert!(printed.stdout.contains(words), "{}", printed.stdout);
    }
    assert!(sandbox.model(RUN) == before.0);

    let sweep = sandbox.json(&format!("{SWEEP} --save"));
    let (best, threshold) = (&sweep["best"], number(&sweep, "/best/threshold"));
    assert!(sweep["promised"] == true && number(best, "/recall") > 0.5, "{sweep}");
    assert_ne!(best["false_alarms"], sweep["current"]["false_alarms"]);
    assert_predicts_above(&sandbox, "b", threshold);

    let scores = sandbox.json("validate");
    for figure in ["recall", "precision"] {
        assert_eq!(scores["breakdown"][1][figure], best[figure]);
    }
    assert_eq!(scores["metrics"]["accuracy"], best["accuracy"]);
    let note = format!("above a probability of {threshold}, for a recall of at least 0.5; these");
    assert!(scores["notes"].to_string().contains(&note), "{scores}");
    assert!(sandbox.read(&format!("{RUN}/report.html")).contains(&note));
    assert_eq!(sandbox.json("compare")["rows"][0]["metrics"], before.1);
    let exported = &sandbox.json("export --onnx model.onnx")["needs"][0];
    assert_eq!((&exported["label"], number(exported, "/threshold")), (&json!("b"), threshold));

    let rows = (58..62).map(|at| (format!("{at}.png"), png(&photo(at)), "a".into()));
    sandbox.lay_out("some", "labels", rows);
    sandbox.ok("validate --data some").says(&["2 of these images helped to choose"]);

    sandbox
        .ok("sweep-threshold --label c --min-precision 0.9 --save")
        .says(&["no longer has the threshold of \"b\""]);
    sandbox.ok("sweep-threshold --reset");
    assert!(sandbox.model(RUN) == before.0);
}

#[test]
fn each_label_of_a_multi_label_model_keeps_its_own_need() {
    let sandbox = trained("multi-label", ["a", "a b", "c"]);
    let before = sandbox.model(RUN);
    let thresholds = ["a --min-recall 0.5", "b --min-precision 0.5"].map(|need| {
        number(&sandbox.json(&format!("sweep-threshold --save --label {need}")), "/best/threshold")
    });
    let expected = json!([thresholds[0], thresholds[1], 0.5]);
    assert_eq!(sandbox.json("validate")["thresholds"], expected);
    assert_eq!(sandbox.json("export --onnx model.onnx")["thresholds"], expected);
    assert_predicts_above(&sandbox, "a", thresholds[0]);
    sandbox.ok("sweep-threshold").says(&["\"a\" keeps its threshold"]);
    sandbox.ok("sweep-threshold --reset");
    assert!(sandbox.model(RUN) == before);
}

#[test]
fn too_few_images_get_a_warning_and_a_need_that_makes_no_sense_is_refused() {
    let sandbox = trained("single-label", ["a", "b", "c"]);
    let ran = sandbox.ok("sweep-threshold --label a --min-recall 0.95 --json").says(&[
        "warning: too few images",
        "takes 80 independent ones with \"a\", and there are 14",
    ]);
    let sweep: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(sweep["promised"] == false && sweep["best"]["recall"] == 1.0, "{sweep}");
    sandbox.ok("sweep-threshold --label a --min-recall 1").says(&["any number of images"]);

    sandbox.fails("sweep-threshold --label d --min-recall 0.9", &["no label \"d\""]);
    sandbox.fails("sweep-threshold", &["--label L"]);
    for flags in [
        "--label a",
        "--min-recall 0.9",
        "--label a --min-recall 95",
        "--label a --min-precision nan",
        "--label a --min-recall 0.9 --min-precision 0.9",
        "--label a --min-recall 0.9 --per-label",
        "--label a --min-recall 0.9 --reset",
    ] {
        sandbox.run(&format!("sweep-threshold {flags}")).exits(2);
    }
}
