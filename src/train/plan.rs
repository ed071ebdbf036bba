//! What a run's stages come to on its data: their images, steps and cost, and words for them.

use super::{Learner, Stage};
use crate::data::{Pass, shuffled};
use crate::format::counted;
use crate::kernels::Phase;
use crate::size::Size;

/// A step costs about this many forward passes. Only the time estimate depends on these.
const FROZEN_COST: f64 = 2.4;
const UNFROZEN_COST: f64 = 3.6;
/// Multiplying bytes brings a forward pass down to this share of its cost.
const QUANTISED_COST: f64 = 0.65;

/// A run's stages, worked out once.
pub struct Plan<'a>(pub(super) Vec<Planned<'a>>);

pub(super) struct Planned<'a> {
    pub stage: Stage,
    /// The images that it learns from.
    pub items: &'a [usize],
    batch_size: usize,
    /// The steps between two validations.
    pub steps_per_row: usize,
    size: Size,
    /// How many of a transformer's blocks learn, unless all of the body does.
    blocks: Option<usize>,
    /// The cost is counted in forward passes of one pixel through the whole body.
    cost_of_step: f64,
    cost_of_image: f64,
    /// The images of a row that only go forward.
    forward: usize,
}

impl<'a> Plan<'a> {
    /// `found_rate` is the rate finder's answer to `lr = "auto"`.
    pub fn new(learner: &Learner<'a>, found_rate: Option<f64>) -> Self {
        let mut stages = learner.config.stages(found_rate);
        if !learner.dataset.folds.is_empty() {
            // The folds' trials decide which stages run.
            stages.iter_mut().for_each(|stage| stage.trial = None);
        }
        let last_trial = stages.iter().rposition(|stage| stage.trial.is_some());
        let planned = stages.into_iter().enumerate().map(|(index, stage)| {
            // No step may learn from the images that are held aside to judge a later trial. A
            // solved probe may, since it is simply solved again without them.
            let spares =
                learner.aside.can_judge() && Some(index) <= last_trial && !stage.is_solved();
            Planned::new(
                learner,
                stage,
                if spares { &learner.aside.rest } else { &learner.dataset.train },
            )
        });
        Self(planned.collect())
    }

    /// The steps of the whole run, if no stage is skipped. A solved probe counts as any number.
    pub fn steps(&self) -> usize {
        let steps = |it: &Planned| if it.stage.is_solved() { usize::MAX } else { it.steps() };
        self.0.iter().map(steps).fold(0, usize::saturating_add)
    }

    /// Gives text such as "fit the head alone (a probe at 192x192); then train the head (1 epoch
    /// at 192x192)".
    pub fn describe(&self) -> String {
        self.0.iter().map(Planned::describe).collect::<Vec<_>>().join("; then ")
    }
}

impl<'a> Planned<'a> {
    fn new(learner: &Learner, stage: Stage, items: &'a [usize]) -> Self {
        let batch_size = learner.batch_size().min(items.len());
        let epoch = (items.len() / batch_size).max(stage.min_steps as usize);
        let epoch = stage.max_steps.map_or(epoch, |most| epoch.min(most.get() as usize));
        let epochs_per_row = if stage.is_solved() { 0 } else { stage.epochs() / stage.rows() };
        let size = learner.size(&stage);
        let blocks = learner.blocks(&stage);
        let pixels = size.area() as f64
            * blocks.map_or(1.0, |[learning, depth]| learning as f64 / depth as f64);
        let shown = learner.step_size(&stage).area() as f64 / size.area() as f64;
        let passes = match stage.body_phase() {
            Phase::Infer => 0.0,
            Phase::Frozen => FROZEN_COST,
            Phase::Unfrozen => UNFROZEN_COST,
        };
        Self {
            items,
            batch_size,
            steps_per_row: epoch.saturating_mul(epochs_per_row as usize),
            size,
            blocks: blocks.map(|[learning, _]| learning),
            cost_of_step: pixels * shown * passes * batch_size as f64,
            cost_of_image: pixels * if learner.compute.quantises() { QUANTISED_COST } else { 1.0 },
            forward: learner.dataset.valid.len()
                + if stage.probe { learner.dataset.train.len() } else { 0 },
            stage,
        }
    }

    /// The length of its cycle.
    pub(super) fn steps(&self) -> usize {
        self.steps_per_row.saturating_mul(self.stage.rows() as usize)
    }

    /// Yields each step's images and pass for the history's `row`. It never ends, but reshuffles
    /// whenever the images run out.
    pub(super) fn batches(
        &self,
        seed: u64,
        row: usize,
    ) -> impl Iterator<Item = (Vec<usize>, Pass)> {
        (0..).flat_map(move |repeat: u64| {
            let epoch = row as u64 + (repeat << 32);
            let order = shuffled(self.items, seed, epoch);
            let batches = order.chunks_exact(self.batch_size);
            batches.map(|items| (items.to_vec(), Pass::Train { epoch })).collect::<Vec<_>>()
        })
    }

    /// The work of `steps` training steps, and of `forward` images that only go forward.
    pub(super) fn work(&self, steps: usize, forward: usize) -> f64 {
        self.cost_of_step * steps as f64 + self.cost_of_image * forward as f64
    }

    pub(super) fn work_per_row(&self) -> f64 {
        self.work(self.steps_per_row, self.forward)
    }

    fn describe(&self) -> String {
        let Self { stage, size, .. } = self;
        let what = match stage {
            Stage { probe: true, .. } => "fit the head alone (a probe".into(),
            _ => {
                let part = match self.blocks {
                    Some(blocks) => format!("the last {}", counted(blocks, "block")),
                    None if stage.frozen => "the head".into(),
                    None => "the whole network".into(),
                };
                format!("train {part} ({}", counted(stage.epochs() as usize, "epoch"))
            }
        };
        let condition = match stage {
            Stage { after_gain: Some(_), .. } => "if that paid, ",
            Stage { if_needed: true, .. } => "if needed, ",
            _ => "",
        };
        let trial = if stage.trial.is_some() { ", and keep that only if it helps" } else { "" };
        format!("{condition}{what} at {size}){trial}")
    }
}
