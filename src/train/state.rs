//! Where a run stands. With the weights and the optimiser, this is all that resuming needs:
//! every random draw follows from the seed and the position.

use serde::{Deserialize, Serialize};

use super::probe::{Calibration, Doubt};
use super::{Epoch, Stage, Step};
use crate::task::Metrics;

/// An epoch's curve has at most so many steps.
const CURVE_STEPS: usize = 40;
/// The gain of a trial that was undone, or never ran.
pub(super) const UNDONE: f64 = -1.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The rate finder's answer to `lr = "auto"`.
    pub found_rate: Option<f64>,
    pub history: Vec<Epoch>,
    pub stage: usize,
    /// Finished epochs of this stage.
    pub epoch: u32,
    /// Finished steps of this epoch.
    pub batch: usize,
    /// Finished steps of the whole run.
    pub steps: u64,
    /// The plotted steps of this epoch so far.
    curve: Vec<Step>,
    /// The time that this epoch has taken so far.
    pub seconds: f64,
    pub loss: SmoothedLoss,
    /// Whether the latest solved probe found that teaching the body is unlikely to pay.
    #[serde(default)]
    pub probe_suffices: bool,
    #[serde(default)]
    pub calibration: Option<Calibration>,
    /// The doubts of the first solved probe, whose body had not learnt from the images.
    #[serde(default)]
    pub doubts: Option<Vec<Doubt>>,
    /// The stages whose trials were undone.
    #[serde(default)]
    undone: Vec<usize>,
    /// During a trial, the errors that the images held aside had before it.
    #[serde(default)]
    pub errors_before: Option<Vec<f64>>,
    /// What the latest trial gained, at least 0 if it was kept, or [`UNDONE`].
    #[serde(default)]
    pub trial_gain: Option<f64>,
    /// The row of `history` that the weights went back to, until another row follows.
    #[serde(default)]
    pub restored: Option<usize>,
    /// The row that the latest trial began from.
    #[serde(default)]
    row_before_trial: Option<usize>,
    #[serde(default)]
    calibration_before_trial: Option<Calibration>,
}

/// A step whose loss is yet to be added.
pub(super) struct Taken {
    /// The step's place in its epoch, counted from 0.
    pub batch: usize,
    steps: u64,
    pub lr: f32,
    is_plotted: bool,
}

impl State {
    pub(super) fn new(found_rate: Option<f64>) -> Self {
        Self { found_rate, ..Self::default() }
    }

    /// Finished steps of this stage, where an epoch has `batches`.
    pub(super) fn stage_steps(&self, batches: usize) -> usize {
        self.epoch as usize * batches + self.batch
    }

    /// Counts a step at the rate `lr`, in an epoch of `batches`.
    pub(super) fn next_step(&mut self, lr: f32, batches: usize) -> Taken {
        let batch = self.batch;
        (self.batch, self.steps) = (batch + 1, self.steps + 1);
        let is_plotted = (batches - self.batch).is_multiple_of(batches.div_ceil(CURVE_STEPS));
        Taken { batch, steps: self.steps, lr, is_plotted }
    }

    pub(super) fn add_loss(&mut self, taken: Taken, loss: f32) {
        self.loss.add(loss);
        if taken.is_plotted {
            self.curve.push(Step { step: taken.steps, lr: taken.lr, loss: self.loss.get() as f32 });
        }
    }

    /// Gives the row that the finished epoch adds to the history.
    pub(super) fn next_epoch(&mut self, stage: &Stage, metrics: Metrics) -> &Epoch {
        self.history.push(Epoch {
            stage: self.stage,
            phase: stage.phase().to_owned(),
            epoch: self.epoch,
            train_loss: self.loss.get(),
            metrics,
            seconds: self.seconds,
            curve: std::mem::take(&mut self.curve),
        });
        (self.epoch, self.batch, self.seconds) = (self.epoch + 1, 0, 0.0);
        self.restored = None;
        &self.history[self.history.len() - 1]
    }

    pub(super) fn next_stage(&mut self) {
        (self.stage, self.epoch, self.loss) = (self.stage + 1, 0, SmoothedLoss::default());
        // A trial that was undone may have left no row.
        (self.batch, self.seconds, self.errors_before) = (0, 0.0, None);
        self.curve.clear();
    }

    /// Notes what [`Self::undo_stage`] goes back to.
    pub(super) fn begin_trial(&mut self) {
        self.row_before_trial = self.current_row();
        self.calibration_before_trial = self.calibration.clone();
    }

    /// Notes that the weights are again those from before this stage.
    pub(super) fn undo_stage(&mut self) {
        self.trial_gain = Some(UNDONE);
        self.undone.push(self.stage);
        self.restored = self.row_before_trial;
        self.calibration = self.calibration_before_trial.take();
    }

    /// The stages that ran and were not undone.
    pub(super) fn kept_stages(&self) -> Vec<usize> {
        let mut stages: Vec<_> = self.history.iter().map(|row| row.stage).collect();
        stages.dedup();
        stages.retain(|stage| !self.undone.contains(stage));
        stages
    }

    /// The row of `history` whose weights the model has, between two stages.
    pub(super) fn current_row(&self) -> Option<usize> {
        self.restored.or(self.history.len().checked_sub(1))
    }

    /// Epochs since the one with the lowest validation loss.
    pub(super) fn epochs_since_best(&self) -> usize {
        let losses = self.history.iter().map(Epoch::valid_loss).enumerate();
        let best = losses.min_by(|a, b| a.1.total_cmp(&b.1));
        best.map_or(0, |(index, _)| self.history.len() - 1 - index)
    }

    /// Whether this stage's last `patience` epochs all failed to improve on the run's best.
    pub(super) fn is_stalled(&self, patience: u32) -> bool {
        self.epoch >= patience && self.epochs_since_best() >= patience as usize
    }
}

/// An exponential average, corrected for starting from zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct SmoothedLoss {
    sum: f64,
    steps: u64,
}

impl SmoothedLoss {
    const DECAY: f64 = 0.98;

    pub(super) fn add(&mut self, loss: f32) {
        self.sum = Self::DECAY * self.sum + (1.0 - Self::DECAY) * f64::from(loss);
        self.steps += 1;
    }

    pub(super) fn get(self) -> f64 {
        self.sum / (1.0 - Self::DECAY.powf(self.steps as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smoothed_loss_is_unbiased_from_its_first_step() {
        let mut loss = SmoothedLoss::default();
        loss.add(2.0);
        assert!((loss.get() - 2.0).abs() < 1e-12);
        loss.add(1.0);
        assert!((loss.get() - (0.98 * 2.0 + 1.0) / 1.98).abs() < 1e-12);
    }
}
