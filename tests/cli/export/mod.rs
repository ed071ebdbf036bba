//! An exported graph gives `predict`'s answers.

mod runtime;

use std::collections::HashMap;
use std::fs;

use candle_core::{DType, Device, Tensor};
use onecycle::export::proto::Model;
use prost::Message;
use serde_json::{Value, json};

use crate::fixtures::LABELS;
use crate::sandbox::Sandbox;

/// At the pictures' own size, so that both sides see the same pixels.
const TRAIN: &str = "train --data data --out run --set model={arch='resnet18',weights='none',layers=2} \
                     --set images={size=[40,48],resize='squish'} \
                     --set train={batch_size=4,freeze_epochs=0,epochs=1,lr=3e-2}";

fn read(sandbox: &Sandbox) -> (Model, HashMap<String, String>) {
    let model = Model::decode(&*fs::read(sandbox.path("model.onnx")).unwrap()).unwrap();
    let entries = model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone()));
    let metadata = entries.collect();
    (model, metadata)
}

/// A line of `predict --json` as a row of the graph's outputs, side by side.
fn expected(line: &Value, labels: &[String], [height, width]: [usize; 2]) -> Vec<f64> {
    if let Some(points) = line["points"].as_array() {
        let unit = |pixels: &Value, side: usize| 2.0 * pixels.as_f64().unwrap() / side as f64 - 1.0;
        let points = points.iter().flat_map(|p| [unit(&p[0], width), unit(&p[1], height)]);
        let confidences = line["confidences"].as_array().into_iter().flatten();
        return points.chain(confidences.filter_map(Value::as_f64)).collect();
    }
    let numbers = line.get("probabilities").unwrap_or(&line["values"]);
    labels.iter().map(|label| numbers[label].as_f64().unwrap()).collect()
}

/// `scale` is the answers' order of magnitude.
#[track_caller]
fn assert_matches_predict(sandbox: Sandbox, settings: &str, scale: f64) {
    sandbox.ok(&format!("{TRAIN} {settings}"));
    sandbox.ok("export --run run --onnx model.onnx");
    let (model, metadata) = read(&sandbox);
    let labels: Vec<String> = serde_json::from_str(&metadata["labels"]).unwrap();
    let size: [usize; 2] = serde_json::from_str(&metadata["size"]).unwrap();

    let predicted = sandbox.ok("predict --run run --precision f32 --json data").stdout;
    let lines: Vec<Value> =
        predicted.lines().take(3).map(|line| serde_json::from_str(line).unwrap()).collect();
    let pixels = lines.iter().flat_map(|line| {
        image::open(sandbox.path(line["path"].as_str().unwrap())).unwrap().into_rgb8().into_raw()
    });
    let attempt = || {
        let images = Tensor::from_vec(pixels.collect(), (3, size[0], size[1], 3), &Device::Cpu)?;
        let images = (images.permute((0, 3, 1, 2))?.to_dtype(DType::F32)? / 255.0)?;
        let outputs = runtime::run(&model.graph.unwrap(), images)?;
        assert_eq!(outputs[0].dims(), [3, labels.len()]);
        Tensor::cat(&outputs, 1)?.to_vec2::<f32>()
    };
    let rows = attempt().unwrap();
    assert_eq!(rows[0].len(), expected(&lines[0], &labels, size).len());
    assert_ne!(rows[0], rows[1], "a model that ignores its images proves nothing");
    for (row, line) in rows.iter().zip(&lines) {
        for (&found, expected) in row.iter().zip(expected(line, &labels, size)) {
            assert!((f64::from(found) - expected).abs() < 1e-5 * scale, "{row:?} for {line}");
        }
    }
}

#[test]
fn labels_come_out_as_probabilities() {
    assert_matches_predict(Sandbox::with_colours(16), "--set model.head=book", 1.0);
    assert_matches_predict(Sandbox::with_classes(16), "--set model.head=linear", 1.0);
}

#[test]
fn points_come_out_between_the_edges() {
    for head in ["book --set task.y_range=[-1.5,1.25]", "soft-argmax", "heat-map"] {
        assert_matches_predict(Sandbox::with_corners(16), &format!("--set model.head={head}"), 1.0);
    }
}

#[test]
fn values_come_out_in_their_own_units() {
    for settings in ["--set model.head=book", "--set model.head=linear --set task.y_range=[0,6e5]"]
    {
        assert_matches_predict(Sandbox::with_prices(16), settings, 5e5);
    }
}

#[test]
fn a_transformer_comes_out_under_each_head() {
    // Its images must be whole patches.
    let settings = "--set model={arch='dinov2-small',weights='none',layers=1} --set images.size=[28,42] \
                    --set train.lr=1e-3 --set model.head";
    let fit = |sandbox: Sandbox| {
        for file in walkdir::WalkDir::new(sandbox.path("data")) {
            let path = file.unwrap().into_path();
            if let Ok(image) = image::open(&path) {
                image.crop_imm(0, 0, 42, 28).save(path).unwrap();
            }
        }
        sandbox
    };
    assert_matches_predict(fit(Sandbox::with_classes(16)), &format!("{settings}=linear"), 3.0);
    assert_matches_predict(fit(Sandbox::with_colours(16)), &format!("{settings}=book"), 3.0);
    let points = fit(Sandbox::with_points(16));
    points.write(
        "data/train.csv",
        points.read("data/train.csv").replace("42", "36").replace("35", "25"),
    );
    assert_matches_predict(points, &format!("{settings}=soft-argmax"), 3.0);
}

#[test]
fn an_export_describes_its_model_and_replaces_only_an_export() {
    let sandbox = Sandbox::with_colours(16);
    let settings = "--set images.resize=random-crop --set task.threshold=0.25";
    sandbox.ok(&format!("{TRAIN} {settings}"));
    let printed = sandbox.json("export --run run --onnx model.onnx");
    let (_, metadata) = read(&sandbox);
    let mut labels = LABELS;
    labels.sort_unstable();
    assert_eq!([&metadata["task"], &metadata["resize"]], ["multi-label", "random-crop"]);
    for (key, value) in [
        ("labels", json!(labels)),
        ("thresholds", json!([0.25, 0.25, 0.25])),
        ("size", json!([40, 48])),
    ] {
        assert_eq!((&metadata[key], &printed[key]), (&value.to_string(), &value));
    }
    // The image is squished to 8 pixels more than the size, and the size is cut from the middle.
    let keep: [f64; 2] = serde_json::from_str(&metadata["keep"]).unwrap();
    assert!((keep[0] - 40.0 / 48.0).abs() + (keep[1] - 48.0 / 56.0).abs() < 1e-9);

    sandbox.ok("export --run run --onnx model.onnx").says(&["replaced the earlier model.onnx"]);
    let before = (sandbox.model("run"), sandbox.list("run"));
    for taken in ["run/model.safetensors", "run/config.toml"] {
        sandbox.run(&format!("export --run run --onnx {taken}")).exits(2).says(&[".onnx"]);
    }
    sandbox.write("theirs.onnx", "another program's");
    sandbox.fails("export run --out theirs.onnx", &["not an earlier export"]);
    assert_eq!(sandbox.read("theirs.onnx"), "another program's");
    assert!((sandbox.model("run"), sandbox.list("run")) == before);
}
