//! A damaged file is refused, and never gives an answer.

use std::fs;

use onecycle::run::tensor_file::{self, TensorFile};

use crate::photos::class;
use crate::sandbox::Sandbox;

const MODEL: &str = "runs/quick-1/model.safetensors";

/// Where a safetensors file's numbers begin.
pub fn data_start(file: &[u8]) -> usize {
    8 + u64::from_le_bytes(file[..8].try_into().unwrap()) as usize
}

/// With its second quarter of numbers zeroed.
pub fn holed(file: &[u8]) -> Vec<u8> {
    let start = data_start(file);
    let quarter = (file.len() - start) / 16 * 4;
    let mut file = file.to_vec();
    file[start + quarter..][..quarter].fill(0);
    file
}

/// With the first `from` made `to`.
pub fn edited(file: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = file.windows(from.len()).position(|bytes| bytes == from.as_bytes()).unwrap();
    [&file[..at], to.as_bytes(), &file[at + from.len()..]].concat()
}

#[test]
fn any_damage_to_a_model_is_refused_by_every_command() {
    let sandbox = Sandbox::with_photos(12, "labels", |at| ["cat", "dog"][at % 2].into());
    sandbox.train_quickly("--set data.task=multi-label");
    let model = sandbox.model("runs/quick-1");
    let mut flipped = model.clone();
    flipped[data_start(&model) + 400] ^= 1;
    for damaged in [
        flipped,
        holed(&model),
        edited(&model, "cat", "bat"),
        edited(&model, "threshold\\\":0.5", "threshold\\\":0.7"),
        edited(&holed(&model), "tensors_digest", "tensors_digesu"),
    ] {
        sandbox.write(MODEL, damaged);
        for command in [
            "predict data",
            "export --onnx a.onnx",
            "info",
            "validate",
            "report",
            "sweep-threshold",
        ] {
            assert_eq!(sandbox.run(command).exits(1).says(&["damaged"]).stdout, "");
        }
    }
}

#[test]
fn damaged_kept_outputs_are_refused() {
    const KEPT: &str = "runs/quick-1/validation.safetensors";
    let sandbox = Sandbox::with_photos(30, "label", class);
    sandbox.train_quickly("");
    sandbox.write(KEPT, holed(&fs::read(sandbox.path(KEPT)).unwrap()));
    sandbox.fails("validate", &["validation.safetensors", "damaged"]);
}

#[cfg(unix)]
#[test]
fn a_checkpoint_with_a_hole_does_not_resume() {
    use crate::resuming::{send, spawn_until};

    const CHECKPOINT: &str = "run/checkpoint.safetensors";
    let sandbox = Sandbox::with_photos(24, "label", class);
    let train = "train --config quick.toml --set train.freeze_epochs=2000 --out run";
    let mut child = spawn_until(&sandbox, train, "run/history.csv");
    send("INT", &child);
    child.wait().unwrap();
    sandbox.write(CHECKPOINT, holed(&fs::read(sandbox.path(CHECKPOINT)).unwrap()));
    sandbox.fails("train --resume run", &["checkpoint.safetensors", "damaged"]);
}

#[test]
fn an_answer_that_is_no_number_is_an_error() {
    let sandbox = Sandbox::with_photos(12, "label", class);
    sandbox.train_quickly("");
    // A whole file of finite weights, which overflow.
    let file = TensorFile::<serde_json::Value>::open(&sandbox.path(MODEL), "model").unwrap();
    let mut weights = file.tensors().unwrap();
    for weight in weights.values_mut().filter(|weight| weight.rank() == 2) {
        *weight = (&*weight * 1e36).unwrap();
    }
    tensor_file::write(&sandbox.path(MODEL), "model", &file.description, &weights).unwrap();
    for flags in ["", "--json", "--tta"] {
        let ran = sandbox.run(&format!("predict data/0.png {flags}")).exits(1);
        assert!(!ran.says(&["0.png", "not a finite number"]).stdout.contains("0.png"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_image_too_large_for_memory_is_refused_by_name_and_the_rest_go_on() {
    use crate::sandbox::Ran;

    let sandbox = Sandbox::with_photos(12, "label", class);
    sandbox.train_quickly("");
    let mut huge = Vec::new();
    let mut encoder = png::Encoder::new(&mut huge, 15_000, 15_000);
    encoder.set_depth(png::BitDepth::One);
    encoder.write_header().unwrap().write_image_data(&vec![0; 15_000 * 15_000 / 8]).unwrap();
    sandbox.write("data/5-huge.png", huge);

    let mut limited = sandbox.program("sh");
    limited.args(["-c", "ulimit -v 800000 && exec \"$0\" predict data --threads 1 --device cpu"]);
    limited.arg(env!("CARGO_BIN_EXE_onecycle"));
    let ran = Ran::from(limited.output().unwrap()).exits(1).says(&["5-huge.png", "15000 by 15000"]);
    assert_eq!(ran.stdout.lines().count(), 1 + 12);
}
