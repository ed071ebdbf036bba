//! A model for other runtimes, as ONNX.
//!
//! The graph takes resized images and gives final answers. Its [`Metadata`] says how to resize
//! them, and what the answers are called.

mod graph;
mod metadata;
mod network;
mod points;
#[doc(hidden)]
pub mod proto;
mod transformer;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;

use crate::data::TaskKind;
use crate::kernels::{Compute, ComputeOptions, DeviceChoice};
use crate::run::atomic;
use crate::train::ModelFile;
use graph::Graph;
use proto::{OperatorSet, ValueInfo};

pub use metadata::Metadata;

/// The graph's input: N x 3 x height x width, RGB from 0 to 1.
pub const INPUT: &str = "images";

/// The second output of a model that has them: a column for each of [`Metadata::points`].
pub const CONFIDENCES: &str = "confidences";

/// The oldest operator set whose `Softmax` works along one axis, so that most runtimes read it.
const OPSET: i64 = 13;
/// The version of the file format that came with [`OPSET`].
const IR_VERSION: i64 = 7;

/// The graph's output: a row for each image, and a column for each of [`Metadata::labels`].
pub fn output_name(task: TaskKind) -> &'static str {
    match task {
        TaskKind::MultiLabel | TaskKind::SingleLabel => "probabilities",
        TaskKind::Points => "points",
        TaskKind::Values => "values",
    }
}

/// Writes `file` to `path`, which may hold an earlier export but nothing else.
pub fn onnx(file: &ModelFile, path: &Path) -> Result<Metadata> {
    let name = path.display();
    ensure!(
        is_replaceable(path).with_context(|| format!("cannot read {name}"))?,
        "{name} exists, and is not an earlier export; name a new file, such as model.onnx"
    );
    let metadata = Metadata::of(file);
    let model = proto::Model {
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(graph(file, &metadata)?),
        opset_import: vec![OperatorSet { domain: String::new(), version: OPSET }],
        metadata_props: metadata.entries()?,
        ..signature()
    };
    atomic::write(path, |out| Ok(out.write_all(&model.encode_to_vec())?))?;
    Ok(metadata)
}

fn graph(file: &ModelFile, metadata: &Metadata) -> Result<proto::Graph> {
    let cpu = Compute::new(ComputeOptions { device: DeviceChoice::Cpu, ..Default::default() })?;
    let card = file.card();
    let model = file.model(&cpu)?;
    let size = card.transforms.images.size;
    let mut graph = Graph::new(model.tensors()?);
    let outputs = graph.network(&model, file.spec(), size, INPUT)?;
    let results = graph.answers(&card.task, &outputs);
    let outputs = [
        ValueInfo::batch(output_name(card.task.kind()), &[metadata.labels.len()]),
        ValueInfo::batch(CONFIDENCES, &[metadata.points.len()]),
    ];
    Ok(graph.finish(
        card.network.arch.to_string(),
        ValueInfo::batch(INPUT, &[3, size.height, size.width]),
        results.into_iter().zip(outputs).collect(),
    ))
}

/// The fields that every export begins with.
fn signature() -> proto::Model {
    let producer_name = env!("CARGO_PKG_NAME").into();
    proto::Model { ir_version: IR_VERSION, producer_name, ..proto::Model::default() }
}

/// Whether `path` is free, an empty file, or an export.
fn is_replaceable(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(!path.exists());
    }
    let signature = signature().encode_to_vec();
    let mut start = Vec::new();
    File::open(path)?.take(signature.len() as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || start == signature)
}
