//! What a program needs to know of an exported model, beside its graph.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::proto::Entry;
use crate::data::{Range, Resize, TaskKind};
use crate::task::{NeedThreshold, TaskSpec};
use crate::train::ModelFile;

/// An export's metadata. Every pair but the range is a height and a width.
#[derive(Clone, Debug, Serialize)]
pub struct Metadata {
    /// The digest of the weights, as in the model file.
    pub id: String,
    pub task: TaskKind,
    /// The names of the output's columns.
    pub labels: Vec<String>,
    /// The names of the points, each of which has two of those columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<String>,
    /// A multi-label model predicts each label above this probability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<Vec<f64>>,
    /// The thresholds that were chosen for a need. A single-label model has at most one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<NeedThreshold>,
    /// The size of the graph's input.
    pub size: [usize; 2],
    /// Which window of an image is resized to `size`.
    pub resize: Resize,
    /// `crop` and `pad` take a window of this shape.
    pub frame: [usize; 2],
    /// The other rules take these shares of the image, around its centre.
    pub keep: [f64; 2],
    /// The levels of an image of more than 8 bits that are 0 and 1 in the input, where they are
    /// not its format's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

impl Metadata {
    pub(super) fn of(file: &ModelFile) -> Self {
        let card = file.card();
        let transforms = &card.transforms;
        let [size, frame] =
            [transforms.images.size, transforms.frame()].map(|size| [size.height, size.width]);
        Self {
            id: card.id.clone(),
            task: card.task.kind(),
            labels: match &card.task {
                TaskSpec::MultiLabel { labels, .. } | TaskSpec::SingleLabel { labels, .. } => {
                    labels.clone()
                }
                &TaskSpec::Points { count, .. } => {
                    file.task.csv_header()[..2 * usize::from(count)].into()
                }
                TaskSpec::Values { .. } => file.task.csv_header(),
            },
            points: match card.task.kind() {
                TaskKind::Points => card.task.answer_names(),
                _ => Vec::new(),
            },
            thresholds: card.task.thresholds(),
            needs: card.task.needs().to_vec(),
            size,
            resize: transforms.valid_resize(),
            frame,
            keep: transforms.valid_shares(),
            range: transforms.images.range,
        }
    }

    /// ONNX holds only text, so lists become JSON.
    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        let fields: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        let entries = fields.into_iter().map(|(key, value)| match value {
            Value::String(value) => Entry { key, value },
            list => Entry { key, value: list.to_string() },
        });
        Ok(entries.collect())
    }
}
