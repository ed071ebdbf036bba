//! The epoch table.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::run::sheet;
use crate::task::Metrics;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub stage: usize,
    /// "probe", "frozen" or "unfrozen". A probe is one row, however many epochs it has.
    pub phase: String,
    /// Counted from 0 in each stage.
    pub epoch: u32,
    /// Smoothed over the stage's recent steps.
    pub train_loss: f64,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub seconds: f64,
    /// Evenly spaced steps of the epoch, the last among them.
    pub curve: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Counted from 1 through the whole run.
    pub step: u64,
    /// The head's.
    pub lr: f32,
    /// Smoothed.
    pub loss: f32,
}

impl Epoch {
    pub fn valid_loss(&self) -> f64 {
        self.metrics.get("valid_loss").unwrap_or(f64::INFINITY)
    }

    /// `train_loss`, `valid_loss` and the task's metrics.
    pub fn figures(&self) -> impl Iterator<Item = (&str, f64)> {
        [("train_loss", self.train_loss)].into_iter().chain(self.metrics.iter())
    }

    pub fn save_all(path: &Path, history: &[Self]) -> Result<()> {
        let header = history.first().map(|first| {
            let figures = first.figures().map(|(name, _)| name);
            let names = ["stage", "phase", "epoch"].into_iter().chain(figures).chain(["seconds"]);
            names.map(str::to_owned).collect()
        });
        let rows = history.iter().map(|row| {
            let place = [row.stage.to_string(), row.phase.clone(), row.epoch.to_string()];
            let figures = row.figures().map(|(_, value)| value.to_string());
            place.into_iter().chain(figures).chain([format!("{:.2}", row.seconds)]).collect()
        });
        sheet::save(path, header.into_iter().chain(rows))
    }
}
