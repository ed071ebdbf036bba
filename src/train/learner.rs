//! The data, task and settings of a run, which every part of training reads.

use anyhow::Result;
use candle_core::Tensor;

use super::{Aside, KeptFeatures, Stage, TrainConfig};
use crate::data::{Dataset, Loader, Pass, TaskKind, Transforms, View};
use crate::kernels::Compute;
use crate::model::{Learning, Model, ModelSpec};
use crate::optim::AdamW;
use crate::size::Size;
use crate::task::{Sample, Task, TaskSpec};

pub struct Learner<'a> {
    pub dataset: &'a Dataset,
    pub aside: &'a Aside,
    pub spec: &'a TaskSpec,
    pub task: &'a dyn Task,
    pub network: ModelSpec,
    pub transforms: &'a Transforms,
    pub config: &'a TrainConfig,
    pub compute: &'a Compute,
    pub features: &'a KeptFeatures,
    pub seed: u64,
}

impl<'a> Learner<'a> {
    /// An epoch drops its incomplete batch, so a small data set needs a smaller one.
    pub fn batch_size(&self) -> usize {
        self.config.batch_size.min(self.dataset.train.len())
    }

    pub(super) fn has_labels(&self) -> bool {
        matches!(self.spec.kind(), TaskKind::SingleLabel | TaskKind::MultiLabel)
    }

    pub fn size(&self, stage: &Stage) -> Size {
        stage.size.unwrap_or(self.transforms.images.size)
    }

    /// The size of the samples that `stage` takes its steps on.
    pub(super) fn step_size(&self, stage: &Stage) -> Size {
        let pass = if stage.plain { Pass::Valid } else { Pass::Train { epoch: 0 } };
        self.transforms.at(self.size(stage)).size(pass)
    }

    pub fn loader(&self, stage: &Stage) -> Loader<'a> {
        Loader::of(self.dataset, self.transforms.at(self.size(stage)), self.seed)
    }

    /// The raw outputs of the best constant answer on the training images.
    pub fn prior(&self) -> Vec<f32> {
        let items = self.dataset.train.iter().map(|&item| &self.dataset.items[item]);
        self.task.prior(&items.map(|item| &item.annotation).collect::<Vec<_>>())
    }

    /// How many of a transformer's blocks learn in `stage`, and how many it has, if that is set.
    pub(super) fn blocks(&self, stage: &Stage) -> Option<[usize; 2]> {
        let depth = self.network.arch.depth(self.network.layers)?;
        Some([depth.min(stage.blocks?.get() as usize), depth])
    }

    pub(super) fn learning(&self, stage: &Stage) -> Learning {
        // The embedding is a block of the body too.
        let fixed_blocks = self.blocks(stage).map_or(0, |[learning, depth]| 1 + depth - learning);
        Learning { phase: stage.body_phase(), fixed_blocks }
    }

    pub(super) fn optimiser(&self, model: &Model, stage: &Stage) -> Result<AdamW> {
        AdamW::new(model, self.learning(stage), self.config.optimiser())
    }

    pub(super) fn samples(&self, items: &[usize], views: &'a [View]) -> Vec<Sample<'a>> {
        let sample = |(&item, view): (&usize, _)| Sample {
            annotation: &self.dataset.items[item].annotation,
            view,
        };
        items.iter().zip(views).map(sample).collect()
    }

    /// The [cells](crate::task::Targets::cells) of `items`, each seen through its view.
    pub(super) fn targets(&self, items: &[usize], views: &[View]) -> Result<Tensor> {
        Ok(self.task.targets(&self.samples(items, views))?.cells)
    }
}
