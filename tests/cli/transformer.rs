//! DINOv2 and the default recipes that rest on it.

use candle_core::Device;
use onecycle::run::tensor_file::TensorFile;
use serde_json::Value;

use crate::resuming::{send, spawn_until};
use crate::sandbox::{Sandbox, column, number};

/// Three blocks of random weights, on four patches.
pub const SMALL: &str = "--set model.weights=none --set model.layers=1 --set images.size=28";

/// The names of the tensors in which two runs' models differ.
fn differences(sandbox: &Sandbox, runs: [&str; 2]) -> Vec<String> {
    let [first, second] = runs.map(|run| {
        candle_core::safetensors::load_buffer(&sandbox.model(run), &Device::Cpu).unwrap()
    });
    let values =
        |tensor: &candle_core::Tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap();
    first
        .iter()
        .filter(|(name, tensor)| values(tensor) != values(&second[*name]))
        .map(|(name, _)| name.clone())
        .collect()
}

/// One label is the wrong way round in one row of five, so no model is without error.
fn with_wrong_labels() -> Sandbox {
    let sandbox = Sandbox::with_colours(96);
    let table = sandbox.read("data/train.csv");
    let rows = table.lines().enumerate().map(|(index, row)| match index % 5 == 1 {
        true if row.contains("blue") => row.replace("blue", ""),
        true => row.replacen(',', ",blue ", 1),
        false => row.to_owned(),
    });
    sandbox.write("data/train.csv", rows.collect::<Vec<_>>().join("\n"));
    sandbox
}

/// A probe, then `stages`.
fn train(out: &str, stages: &str) -> String {
    format!(
        "train --data data {SMALL} --threads 1 --out {out} --set train={{batch_size=4,stages=[{{probe=true}},{stages}]}}"
    )
}

#[test]
fn each_task_is_learnt_by_the_default_body_and_scored_as_the_saved_model_scores() {
    for (sandbox, metric) in [
        (Sandbox::with_colours(60), "map"),
        (Sandbox::with_classes(12), "accuracy"),
        (Sandbox::with_prices(24), "r2"),
    ] {
        let ran =
            sandbox.ok(&format!("train --data data {SMALL} --set images.size=30 --out run --json"));
        let ran = ran.says(&["dinov2-small", "30x30 is rounded to 28x28", "a probe at 28x28"]);
        let summary: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert!(number(&summary, &format!("/metrics/{metric}")) > 0.9, "{summary}");
        assert!(!ran.stderr.contains("warning") && !ran.stdout.contains("flattered"), "{ran:?}");
        let kept = number(&summary, "/metrics/valid_loss");
        let again = number(&sandbox.json("validate --run run --data data"), "/metrics/valid_loss");
        assert!((again - kept).abs() < 1e-3 * kept + 1e-6, "{again} is not {kept}");
        assert!(sandbox.read("run/report.html").contains("Enlarge the heat map"));
    }
}

#[test]
fn points_are_learnt_too() {
    let sandbox = Sandbox::with_points(32);
    let summary = sandbox
        .json(&format!("train --data data {SMALL} --set model.arch=dinov2-small --epochs 1"));
    let baseline = number(&sandbox.json("validate"), "/baseline/metrics/mse");
    assert!(number(&summary, "/metrics/mse") < baseline / 5.0, "{summary}");
}

#[test]
fn only_the_last_blocks_learn_and_the_budget_changes_nothing() {
    let sandbox = Sandbox::with_classes(24);
    let stage = "{blocks=1,probe_loss=true,epochs=2,lr=1e-3}";
    sandbox.ok(&train("probe", ""));
    sandbox.ok(&train("kept", stage));
    sandbox.ok(&format!("{} --set images.cache_mb=0", train("streamed", stage)));
    assert!(sandbox.model("kept") == sandbox.model("streamed"));
    let learnt = differences(&sandbox, ["probe", "kept"]);
    let is_last =
        |name: &String| ["blocks.2.", "norm.", "head."].iter().any(|start| name.starts_with(start));
    assert!(learnt.len() == 14 + 2 + 2 && learnt.iter().all(is_last), "{learnt:?}");

    sandbox.ok(&format!("{} --set augment.rotate=20", train("turned", stage)));
    assert_eq!(differences(&sandbox, ["kept", "turned"]).len(), learnt.len());
    sandbox.fails(
        &format!("{} --set model.arch=resnet18", train("resnet", stage)),
        &["transformer's blocks"],
    );
}

#[test]
fn a_trial_that_does_harm_is_undone_and_one_that_pays_is_kept() {
    let sandbox = with_wrong_labels();
    sandbox.ok(&train("probe", ""));
    let main = "{after_gain=0,blocks=1,epochs=1,lr=1e-6}";
    for (run, epochs) in [("once", 1), ("twice", 2)] {
        let stages = format!("{{trial=0.03,blocks=2,epochs={epochs},lr=0.3}},{main}");
        sandbox.ok(&train(run, &stages)).says(&["so it is undone"]);
        assert!(sandbox.model(run) == sandbox.model("probe"));
        assert_eq!(sandbox.json(&format!("train --resume {run}"))["kept"], 0);
    }

    // A probe of one small step leaves everything to be learnt.
    let stages =
        format!("{{trial=0.03,blocks=2,epochs=1,lr=3e-4}},{main},{{after_gain=1,epochs=1,lr=1}}");
    let weak = "--set train.stages.0={probe=true,epochs=1,max_steps=1,lr=1e-9}";
    let summary = sandbox.json(&format!("{} {weak}", train("paid", &stages)));
    assert_eq!(column(&summary, "stage"), [0, 1, 2]);
}

#[test]
fn the_validation_images_have_no_say_in_the_model() {
    let sandbox = with_wrong_labels();
    let flags = format!(
        "train --data data {SMALL} --set train.stages.1.if_needed=false --set train.stages.1.max_steps=2"
    );
    sandbox.ok(&format!("{flags} --out true")).says(&["the trial changed"]);
    let table = sandbox.read("data/train.csv");
    let false_row = |row: &str| {
        if row.ends_with("true") { format!("{},blue,true", &row[..7]) } else { row.into() }
    };
    sandbox.write("data/train.csv", table.lines().map(false_row).collect::<Vec<_>>().join("\n"));
    sandbox.ok(&format!("{flags} --out false"));
    // The file also records the score, which is theirs to give. Its `id` is a digest of the weights.
    let [honest, misled] = ["true", "false"].map(|run| {
        let path = sandbox.path(run).join("model.safetensors");
        let mut card = TensorFile::<Value>::open(&path, "model").unwrap().description;
        let provenance = card.as_object_mut().unwrap().remove("provenance").unwrap();
        (card, provenance["score"].clone())
    });
    assert!(honest.0 == misled.0 && honest.0["id"].is_string());
    assert_ne!(honest.1, misled.1);
}

#[test]
fn a_run_resumes_within_a_trial_to_the_same_model_whatever_the_verdict() {
    for (wanted, rows) in [(0, 3), (1, 1)] {
        let sandbox = Sandbox::with_colours(96);
        let stages = format!(
            "{{trial={wanted},blocks=2,epochs=1,min_steps=60,lr=3e-4}},{{after_gain=0,blocks=1,epochs=1,lr=1e-5}}"
        );
        let weak = "--set train.stages.0={probe=true,epochs=1,max_steps=1,lr=1e-9}";
        let whole = sandbox.json(&format!("{} {weak}", train("whole", &stages)));
        assert_eq!(column(&whole, "stage").len(), rows);
        let child =
            spawn_until(&sandbox, &format!("{} {weak}", train("run", &stages)), "run/history.csv");
        send("INT", &child);
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        sandbox.ok("train --resume run");
        assert!(sandbox.model("run") == sandbox.model("whole"), "{wanted}");
    }
}

#[test]
fn presets_and_epochs_shape_any_recipe() {
    let sandbox = Sandbox::with_classes(12);
    let phases = |flags: &str| column(&sandbox.json(&format!("train {flags} {SMALL}")), "phase");
    assert_eq!(phases("--data data --preset fast"), ["probe"]);
    // Too few images for a trial, which the main stage then no longer is.
    assert_eq!(phases("--data data --epochs 2"), ["probe", "unfrozen", "unfrozen"]);
    assert_eq!(phases("--data data --set train.stages.1.epochs=1"), ["probe", "unfrozen"]);
    assert_eq!(phases("--data data --set train.stages.0.lr=1e-3"), ["probe"]);
    assert_eq!(phases("--data data --set model.head=book"), ["probe"]);

    sandbox.write("bare.toml", "[data]\nroot = 'data'\ntask = 'single-label'\nsource = 'folders'");
    assert_eq!(phases("--config bare.toml --preset fast --out bare"), ["probe"]);
    assert!(sandbox.read("bare/config.toml").contains("dinov2-small"));
    sandbox.fails(
        "train --config bare/config.toml --preset best",
        &["--preset best", "a recipe of its own"],
    );
    assert!(sandbox.ok("init data --preset best").stdout.contains("dinov2-base"));

    let found = sandbox.ok(&format!("lr-find --data data {SMALL}")).stdout;
    assert!(found.contains("--set train.stages.1.lr="), "{found}");
    sandbox.fails(&format!("lr-find --config bare/config.toml {SMALL}"), &["no rate to find"]);
}
