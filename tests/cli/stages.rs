//! Probes, heads, and stages that stretch, stop or are skipped.

use candle_core::{Device, Tensor};
use serde_json::Value;

use crate::fixtures::{SMALL, TINY};
use crate::sandbox::{Sandbox, column, number};

/// Trains `colours.toml` with a linear head on a small body, through `stages`.
fn train(sandbox: &Sandbox, out: &str, stages: &str) -> Value {
    sandbox.json(&format!(
        "train --config colours.toml --out {out} --set model.layers=1 --set model.head=linear \
         --set train={{batch_size=8,stages=[{stages}]}}"
    ))
}

/// Whether two runs end with the same values in the tensor `name`.
fn agree(sandbox: &Sandbox, runs: [&str; 2], name: &str) -> bool {
    let [first, second] = runs.map(|run| {
        let tensors = candle_core::safetensors::load_buffer(&sandbox.model(run), &Device::Cpu);
        Tensor::flatten_all(&tensors.unwrap()[name]).unwrap().to_vec1::<f32>().unwrap()
    });
    first == second
}

const PROBE: &str = "{probe=true,epochs=20,lr=1e-2}";

#[test]
fn a_probe_trains_the_head_alone_and_scores_as_the_saved_model_does() {
    let sandbox = Sandbox::with_colours(48);
    let summary = train(&sandbox, "long", PROBE);
    assert_eq!(column(&summary, "phase"), ["probe"]);
    assert!(number(&summary, "/metrics/map") > 0.95, "{summary}");
    let kept = number(&summary, "/metrics/valid_loss");
    let again = number(&sandbox.json("validate --run long --data data"), "/metrics/valid_loss");
    assert!((again / kept - 1.0).abs() < 1e-3, "{again} is not {kept}");

    train(&sandbox, "short", "{probe=true,epochs=1,lr=1e-2}");
    for name in ["conv1.weight", "bn1.weight", "bn1.running_mean", "head.fc1.weight"] {
        assert_eq!(agree(&sandbox, ["long", "short"], name), !name.starts_with("head"), "{name}");
    }
}

#[test]
fn fine_tuning_goes_on_from_the_probe() {
    let sandbox = Sandbox::with_colours(48);
    let probed = number(&train(&sandbox, "probed", PROBE), "/metrics/valid_loss");
    let stages = format!("{PROBE},{{epochs=1,lr=1e-6,keep_statistics=true}}");
    let tuned = number(&train(&sandbox, "tuned", &stages), "/metrics/valid_loss");
    assert!((tuned / probed - 1.0).abs() < 0.05, "{tuned} is far from {probed}");
    assert!(agree(&sandbox, ["probed", "tuned"], "bn1.running_mean"));
    assert!(!agree(&sandbox, ["probed", "tuned"], "conv1.weight"));

    // The body has changed, so a second probe may not take the first one's features.
    let summary = train(&sandbox, "twice", &format!("{PROBE},{{epochs=2,lr=1e-2}},{PROBE}"));
    let kept = number(&summary, "/metrics/valid_loss");
    let again = number(&sandbox.json("validate --run twice --data data"), "/metrics/valid_loss");
    assert!((again / kept - 1.0).abs() < 1e-3, "{again} is not {kept}");
}

#[test]
fn a_stage_runs_only_after_the_gain_that_it_asks_for() {
    let sandbox = Sandbox::with_colours(48);
    let stages = "{probe=true,epochs=3,lr=1e-2},{epochs=1,lr=1e-9,keep_statistics=true,after_gain=0.01},\
                  {epochs=1,lr=1e-3,after_gain=0.01},{epochs=1,lr=1e-3,frozen=true}";
    assert_eq!(column(&train(&sandbox, "run", stages), "stage"), [0, 1, 3]);
    sandbox.fails(
        "train --config colours.toml --set train={stages=[{epochs=1,lr=1,after_gain=0.1}]}",
        &["the first stage"],
    );
}

#[test]
fn advice_names_the_key_of_the_stage_that_it_is_about() {
    let sandbox = Sandbox::with_colours(12);
    let stages = "{epochs=0,lr=1},{probe=true,epochs=1,lr=1e-3},{epochs=3,lr=1e30}";
    let flags = format!(
        "--config colours.toml --set model.layers=1 --set model.head=linear \
         --set train={{batch_size=4,stages=[{stages}]}}"
    );
    let advice = ["raise `train.stages.1.epochs`", "lower `train.stages.2.lr`"];
    sandbox.fails(&format!("train {flags}"), &advice);
    let found = sandbox.ok(&format!("lr-find {flags}")).stdout;
    assert!(found.contains("--set train.stages.1.lr="), "{found}");
}

#[test]
fn an_epoch_is_stretched_or_cut_to_its_steps() {
    // Three batches make a pass.
    let sandbox = Sandbox::with_colours(32);
    let stages = "{epochs=1,lr=1e-3},{epochs=2,lr=1e-3,min_steps=7},{epochs=1,lr=1e-3,max_steps=2}";
    let curves = column(&train(&sandbox, "run", stages), "curve");
    let steps: Vec<_> = curves.iter().map(|curve| curve.as_array().unwrap().len()).collect();
    assert_eq!(steps, [3, 7, 7, 2]);
}

#[test]
fn a_plain_stage_ignores_the_augmentation() {
    let sandbox = Sandbox::with_colours(12);
    for (out, stage, rotate) in [("a", "true", 0), ("b", "true", 90), ("c", "false", 90)] {
        sandbox.ok(&format!(
            "train --config colours.toml --out {out} --set model.layers=1 \
             --set augment.rotate={rotate} --set train={{stages=[{{epochs=1,lr=1e-3,plain={stage}}}]}}"
        ));
    }
    assert!(agree(&sandbox, ["a", "b"], "conv1.weight"));
    assert!(!agree(&sandbox, ["b", "c"], "conv1.weight"));
}

#[test]
fn the_soft_argmax_head_finds_a_corner() {
    let sandbox = Sandbox::with_corners(64);
    let settings = "--preset fast --set model.head=soft-argmax --set train.stages.0.epochs=1";
    let summary = sandbox.json(&format!("train --data data {SMALL} {settings}"));
    let baseline = number(&sandbox.json("validate"), "/baseline/metrics/mse");
    assert!(number(&summary, "/metrics/mse") < baseline / 20.0, "{summary}");
}

#[test]
fn a_head_that_does_not_fit_is_refused() {
    let sandbox = Sandbox::with_points(8);
    for (settings, phrase) in [
        ("--set task.y_range=[-1,1]", "remove task.y_range"),
        ("--set task.loss=mse", "\"l1\""),
        ("--set model.layers=5", "from 1 to 4"),
        ("--set train.lr=1", "train.stages.1.lr"),
    ] {
        sandbox.fails(&format!("train --data data {TINY} {settings}"), &[phrase]);
    }
    Sandbox::with_colours(8)
        .fails("train --config colours.toml --set model.head=soft-argmax", &["finds points"]);
}
