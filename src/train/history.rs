//! The epoch table.

use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::run::tensorboard::{self, Scalar};
use crate::run::{Run, sheet};
use crate::task::Metrics;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub stage: usize,
    /// "probe", "frozen" or "unfrozen". A probe is one row, however many epochs it has.
    pub phase: String,
    /// Epochs are counted from 0 in each stage.
    pub epoch: u32,
    /// The loss is smoothed over the stage's recent steps.
    pub train_loss: f64,
    #[serde(flatten)]
    pub metrics: Metrics,
    pub seconds: f64,
    /// Evenly spaced steps of the epoch, the last among them.
    pub curve: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Steps are counted from 1 through the whole run.
    pub step: u64,
    /// This is the head's learning rate.
    pub lr: f32,
    /// The loss is smoothed.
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

    /// Writes `history` to the run's table, and to its file for TensorBoard.
    pub fn save_all(run: &Run, history: &[Self]) -> Result<()> {
        Self::save_table(&run.history(), history)?;
        let started = run.record()?.started.duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut time = started.as_secs_f64();
        let scalars = (1..).zip(history).flat_map(|(row, epoch)| {
            time += epoch.seconds;
            epoch.scalars(row, time)
        });
        tensorboard::save(&run.events(), scalars)
    }

    /// The epoch's curve is placed by step, and its figures at `row`. It ended at the time `end`.
    fn scalars(&self, row: u64, end: f64) -> impl Iterator<Item = Scalar> {
        let interval = self.seconds / self.curve.len() as f64;
        let curve = (1..).zip(&self.curve).flat_map(move |(count, &Step { step, lr, loss })| {
            let time = end - self.seconds + f64::from(count) * interval;
            [("step/lr", lr), ("step/train_loss", loss)].map(|(tag, value)| Scalar {
                tag: tag.into(),
                step,
                time,
                value: value.into(),
            })
        });
        curve.chain(self.figures().map(move |(name, value)| Scalar {
            tag: format!("epoch/{name}"),
            step: row,
            time: end,
            value,
        }))
    }

    fn save_table(path: &Path, history: &[Self]) -> Result<()> {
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
