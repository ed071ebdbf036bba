//! What is learned: targets, loss, metrics and predictions.
//!
//! The training loop knows only [`Task`]. A [`TaskSpec`] is what a model file keeps of one.

mod bad_key;
mod bootstrap;
mod config;
mod counts;
mod distances;
mod ensemble;
mod evidence;
mod figures;
mod groups;
mod intervals;
mod loss;
mod metric;
mod multi_label;
mod need;
mod paired;
mod points;
mod prediction;
mod provenance;
mod ranking;
mod review;
mod scores;
mod single_label;
mod spec;
mod statistics;
mod sweep;
mod tta;
mod tuning;
mod values;
mod verdict;
mod vocabulary;

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use crate::data::{Annotation, View};

pub use bad_key::BadKey;
pub use config::{Loss, Smoothing, TaskConfig, Threshold, YRange};
pub use counts::{Counts, accuracy_multi, f1_macro};
pub use distances::CONFIDENT;
pub use evidence::Evidence;
pub use figures::Metrics;
pub use groups::Groups;
pub use intervals::Intervals;
pub use loss::{UNBOUNDED_GAIN, binary_cross_entropy};
pub use metric::Metric;
pub use need::{Effect, Need, NeedSweep, NeedThreshold, Share, Shortfall};
pub use paired::{Lead, ScoredRun};
pub use prediction::Prediction;
pub use provenance::Provenance;
pub use review::{Review, Suspect, threshold_at};
pub use scores::{Baseline, Breakdown, Confusion, Scores, Unseen};
pub use spec::TaskSpec;
pub use sweep::{LabelThreshold, PerLabel, RecallCost, Sweep, SweepPoint};
pub use tuning::{FEW_POSITIVES, SweepMetric, Tuning};
pub use values::Column;
pub use verdict::headline;

/// One image's annotation, and the geometry with which the network sees the image.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub annotation: &'a Annotation,
    pub view: &'a View,
}

/// What a batch is trained towards.
pub struct Targets {
    /// 2 x N x outputs: each cell's value, then its share of the loss, which is 0 where it is
    /// masked and equal everywhere else.
    pub cells: Tensor,
    /// How many cells are not masked.
    counted: usize,
}

/// One kind of problem. `outputs` are always the head's raw numbers, a row per image.
pub trait Task: Send + Sync {
    /// How many numbers the head gives for an image.
    fn outputs(&self) -> usize;

    /// A number for each output, or `None` for an output that is masked.
    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>>;

    /// The terms whose mean is the loss. All three tensors are N x outputs.
    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor>;

    /// Everything in [`Task::score_with`] but the losses, from outputs that it has checked.
    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores>;

    /// What one image's outputs mean.
    fn predict(&self, outputs: &[f32], view: &View) -> Prediction;

    /// The names of [`Prediction::cells`].
    fn csv_header(&self) -> Vec<String>;

    /// Test-time augmentation: the outputs that stand for one plain and several augmented passes.
    fn blend(&self, plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>>;

    /// The outputs that do best on the `training` images without a look at them. Points and
    /// values are learned about zero.
    fn prior(&self, _training: &[&Annotation]) -> Vec<f32> {
        vec![0.0; self.outputs()]
    }

    /// The loss of perfect outputs.
    fn least_loss(&self) -> f64 {
        0.0
    }

    /// Gives the error that [`Task::blend`] would, before any pass is spent.
    fn check_tta(&self) -> Result<()> {
        Ok(())
    }

    fn targets(&self, samples: &[Sample]) -> Result<Targets> {
        let shape = (2, samples.len(), self.outputs());
        let mut cells = Vec::with_capacity(shape.1 * shape.2);
        for &sample in samples {
            cells.extend(self.target(sample)?);
        }
        let counted = cells.iter().flatten().count();
        let share = 1.0 / counted.max(1) as f32;
        let values = cells.iter().map(|cell| cell.unwrap_or(0.0));
        let weights = cells.iter().map(|cell| cell.map_or(0.0, |_| share));
        let cells = Tensor::from_vec(values.chain(weights).collect(), shape, &Device::Cpu)?;
        Ok(Targets { cells, counted })
    }

    /// The mean over all of [`Targets::cells`] that are not masked, or 0 if there is none.
    fn loss(&self, outputs: &Tensor, cells: &Tensor) -> Result<Tensor> {
        let terms = self.loss_terms(outputs, &cells.get(0)?)?;
        Ok((terms * cells.get(1)?)?.sum_all()?)
    }

    /// The loss and metrics of a whole validation set.
    fn score(&self, outputs: &[f32], samples: &[Sample]) -> Result<Scores> {
        self.score_with(outputs, samples, None)
    }

    /// Scores as [`Task::score`] does, and adds intervals if there are `groups` to resample.
    fn score_with(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        check_outputs(outputs, samples.len(), self.outputs())?;
        let mut scores = self.measure(outputs, samples, groups)?;
        let images: Vec<ImageLoss> = (outputs.par_chunks(self.outputs()).zip(samples))
            .map(|(row, &sample)| ImageLoss::new(self, row, sample))
            .collect::<Result<_>>()?;
        let total: f64 = images.iter().map(ImageLoss::total).sum();
        let cells: usize = images.iter().map(|image| image.cells).sum();
        scores.metrics.prepend("valid_loss", total / cells.max(1) as f64);
        scores.losses =
            (images.iter()).map(|image| (image.cells > 0).then_some(image.mean)).collect();
        Ok(scores)
    }
}

/// The loss of one image, over its `cells` that are not masked.
struct ImageLoss {
    mean: f32,
    cells: usize,
}

impl ImageLoss {
    fn new(task: &(impl Task + ?Sized), row: &[f32], sample: Sample) -> Result<Self> {
        let outputs = Tensor::from_slice(row, (1, row.len()), &Device::Cpu)?;
        let targets = task.targets(&[sample])?;
        Ok(Self { mean: task.loss(&outputs, &targets.cells)?.to_scalar()?, cells: targets.counted })
    }

    fn total(&self) -> f64 {
        f64::from(self.mean) * self.cells as f64
    }
}

fn check_outputs(outputs: &[f32], images: usize, width: usize) -> Result<()> {
    ensure!(images > 0, "there is no validation image to score");
    ensure!(
        outputs.len() == images * width,
        "there are {} outputs, where {images} images with {width} each were expected",
        outputs.len()
    );
    ensure!(
        outputs.iter().all(|output| output.is_finite()),
        "the model's outputs are not finite, so training has diverged: try a lower rate"
    );
    Ok(())
}
