//! Pretrained weights that are not quite the network that was asked for.

use candle_core::{Device, Tensor};
use serde_json::json;

use crate::sandbox::{Sandbox, number};

const TRAIN: &str =
    "train --data data --preset fast --set images.size=32 --set model.arch=resnet18";
const FROM_FILE: &str = "--set model.layers=1 --set model.weights=./published/model.safetensors";

/// With a whole ResNet-18 in `published/`, and `more` tensors beside its own.
fn publish(more: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with_prices(16);
    sandbox.ok(&format!("{TRAIN} --set model.weights=none --out first"));
    let mut tensors =
        candle_core::safetensors::load_buffer(&sandbox.model("first"), &Device::Cpu).unwrap();
    tensors.extend(
        more.iter().map(|&name| (name.into(), Tensor::new(&[1f32], &Device::Cpu).unwrap())),
    );
    sandbox.write("published/model.safetensors", "");
    candle_core::safetensors::save(&tensors, sandbox.path("published/model.safetensors")).unwrap();
    sandbox
}

#[test]
fn tensors_that_the_architecture_lacks_are_refused_even_past_the_cut() {
    let sandbox = publish(&["layer4.0.se.fc1.weight"]);
    sandbox.fails(&format!("{TRAIN} {FROM_FILE}"), &["another network", "layer4.0.se.fc1.weight"]);
}

#[test]
fn the_description_decides_the_architecture_and_the_normalisation() {
    let sandbox = publish(&["fc.weight", "layer2.0.downsample.1.num_batches_tracked"]);
    let describe = |architecture: &str, mean: f32| {
        let pixels = json!({"mean": [mean, mean, mean], "std": [0.5, 0.5, 0.5]});
        sandbox.write(
            "published/config.json",
            json!({"architecture": architecture, "pretrained_cfg": pixels}).to_string(),
        );
    };
    let loss = |command: &str| number(&sandbox.json(command), "/metrics/valid_loss");
    let usual = loss(&format!("{TRAIN} {FROM_FILE}"));

    describe("resnet18", 0.1);
    let described = loss(&format!("{TRAIN} {FROM_FILE} --out run"));
    assert_ne!(described, usual);
    // The model file carries it.
    let again = loss("validate --run run --data data");
    assert!((again / described - 1.0).abs() < 1e-2, "{again} is not {described}");

    describe("resnetblur18", 0.5);
    sandbox.fails(&format!("{TRAIN} {FROM_FILE}"), &["resnetblur18"]);
    describe("resnet18", 123.0);
    sandbox.fails(&format!("{TRAIN} {FROM_FILE}"), &["pixels from 0 to 1"]);
}
