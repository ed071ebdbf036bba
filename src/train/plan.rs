//! What a run's stages come to on its data: their steps, their cost, and words for both.

use super::{Learner, Stage};
use crate::data::shuffled;

/// A step costs about this many forward passes. Only the time estimate depends on these.
const FROZEN_COST: f64 = 2.4;
const UNFROZEN_COST: f64 = 3.6;

/// The images of one step, and the pass through the data that they are part of.
pub(super) struct Lesson {
    pub items: Vec<usize>,
    /// No two passes of a run have the same.
    pub pass: u64,
}

impl Learner<'_> {
    /// An epoch drops its incomplete batch, so a small data set needs a smaller one.
    pub fn batch_size(&self) -> usize {
        self.config.batch_size.min(self.dataset.train.len())
    }

    /// The steps between two validations.
    pub(super) fn steps_per_row(&self, stage: &Stage) -> usize {
        let epoch = (self.dataset.train.len() / self.batch_size()).max(stage.min_steps as usize);
        let epoch = stage.max_steps.map_or(epoch, |most| epoch.min(most.get() as usize));
        epoch.saturating_mul((stage.epochs / stage.rows()) as usize)
    }

    /// The length of a stage's cycle.
    pub(super) fn steps_of(&self, stage: &Stage) -> usize {
        self.steps_per_row(stage).saturating_mul(stage.rows() as usize)
    }

    /// The steps of the whole run, if no stage is skipped.
    pub fn steps(&self) -> usize {
        let steps = |stage: &Stage| self.steps_of(stage);
        self.config.stages(None).iter().map(steps).fold(0, usize::saturating_add)
    }

    /// The steps behind the history's `row`, for as long as they are asked for.
    pub(super) fn lessons(&self, row: usize) -> impl Iterator<Item = Lesson> {
        (0..).flat_map(move |repeat: u64| {
            let pass = row as u64 + (repeat << 32);
            let order = shuffled(&self.dataset.train, self.seed, pass);
            let batches = order.chunks_exact(self.batch_size());
            batches.map(|items| Lesson { items: items.to_vec(), pass }).collect::<Vec<_>>()
        })
    }

    /// The work of so many training steps and forward passes of an image, counted in pixels.
    pub(super) fn work(&self, stage: &Stage, steps: usize, forward: usize) -> f64 {
        let cost = match stage {
            Stage { probe: true, .. } => 0.0,
            Stage { frozen: true, .. } => FROZEN_COST,
            _ => UNFROZEN_COST,
        };
        let passes = cost * steps as f64 * self.batch_size() as f64 + forward as f64;
        passes * self.size(stage).area() as f64
    }

    pub(super) fn work_per_row(&self, stage: &Stage) -> f64 {
        let probed = if stage.probe { self.dataset.train.len() } else { 0 };
        self.work(stage, self.steps_per_row(stage), probed + self.dataset.valid.len())
    }

    pub(super) fn whole_work(&self, stages: &[Stage]) -> f64 {
        stages.iter().map(|stage| f64::from(stage.rows()) * self.work_per_row(stage)).sum()
    }

    /// Such as "a probe at 192x192, then 1 unfrozen epoch at 192x192".
    pub fn describe(&self) -> String {
        let describe = |stage: &Stage| {
            let (phase, size) = (stage.phase(), self.size(stage));
            let condition = if stage.after_gain.is_some() { "if that pays " } else { "" };
            match stage.epochs {
                _ if stage.probe => format!("{condition}a probe at {size}"),
                1 => format!("{condition}1 {phase} epoch at {size}"),
                epochs => format!("{condition}{epochs} {phase} epochs at {size}"),
            }
        };
        self.config.stages(None).iter().map(describe).collect::<Vec<_>>().join(", then ")
    }
}
