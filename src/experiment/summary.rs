//! What a finished run says of itself.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::run::{Run, json};
use crate::task::{Intervals, Metrics, Unseen};
use crate::train::Epoch;

/// A run's `summary.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub run: String,
    /// This counts only the command that finished the run.
    pub seconds: f64,
    /// The saved model's metrics, which include those of `history[kept]`.
    pub metrics: Metrics,
    #[serde(default)]
    pub intervals: Intervals,
    /// This and the next two fields are those of [`Scores`](crate::task::Scores).
    #[serde(default)]
    pub verdicts: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Unseen>,
    /// Whether the scores are those of folds, since the model learnt from every image.
    #[serde(default)]
    pub cross_validated: bool,
    /// How it did against the run that it went on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// How many training labels are likely to be wrong, if that was looked into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubted: Option<usize>,
    pub history: Vec<Epoch>,
    pub kept: usize,
}

impl Summary {
    pub(super) fn load(run: &Run) -> Result<Self> {
        Ok(Self { run: run.folder().display().to_string(), ..json::load(&run.summary())? })
    }
}
