//! The data, task and settings of a run, and one step of learning from them.

use anyhow::Result;

use super::schedule::Hyperparameters;
use super::{Stage, TrainConfig, Validation, memory};
use crate::data::{Batch, Dataset, Loader, Pass, Transforms};
use crate::kernels::{Compute, Size};
use crate::memory::Memory;
use crate::model::Model;
use crate::optim::AdamW;
use crate::task::{Sample, Task};

pub struct Learner<'a> {
    pub dataset: &'a Dataset,
    pub task: &'a dyn Task,
    pub transforms: &'a Transforms,
    pub config: &'a TrainConfig,
    pub compute: &'a Compute,
    pub seed: u64,
}

impl<'a> Learner<'a> {
    /// An epoch drops its incomplete batch, so a small data set needs a smaller one.
    pub fn batch_size(&self) -> usize {
        self.config.batch_size.min(self.dataset.train.len())
    }

    /// The steps of one epoch.
    pub fn batches(&self) -> usize {
        self.dataset.train.len() / self.batch_size()
    }

    /// Refuses a run that cannot make a batch, or cannot hold one in any of its stages.
    pub fn require_feasible(&self, model: &Model) -> Result<()> {
        anyhow::ensure!(
            self.batch_size() >= 2,
            "training needs at least two images: a batch of one cannot be normalised"
        );
        let available = Memory::now().available;
        self.config.stages(None).iter().try_for_each(|stage| {
            let size = self.size(stage);
            memory::require_room(
                self.batch_size(),
                size,
                available,
                "--set train.batch_size=",
                |batch| model.training_bytes(batch, size),
            )
        })
    }

    pub fn size(&self, stage: &Stage) -> Size {
        stage.size.unwrap_or(self.transforms.images.size)
    }

    pub fn loader(&self, stage: &Stage) -> Loader<'a> {
        Loader::new(&self.dataset.store, self.transforms.at(self.size(stage)), self.seed)
    }

    /// Adds the batch of `items` to `validation`.
    pub(super) fn validate(
        &self,
        model: &mut Model,
        stage: &Stage,
        items: &[usize],
        validation: &mut Validation,
    ) -> Result<()> {
        let batch = self.loader(stage).batch(items, Pass::Valid)?;
        let outputs = model.infer(batch.images())?.flatten_all()?.to_vec1()?;
        validation.extend(
            items.iter().map(|&item| &self.dataset.items[item]),
            batch.views,
            &outputs,
        );
        Ok(())
    }

    /// Gives the batch's loss. `step` counts through the whole run, and seeds dropout.
    pub(super) fn step(
        &self,
        model: &mut Model,
        optimiser: &mut AdamW,
        stage: &Stage,
        batch: &Batch,
        step: u64,
        settings: Hyperparameters,
    ) -> Result<f32> {
        let samples: Vec<_> = (batch.items.iter().zip(&batch.views))
            .map(|(&item, view)| Sample { annotation: &self.dataset.items[item].annotation, view })
            .collect();
        let targets = self.task.targets(&samples, self.compute.device())?;
        let loss = model.learn(batch.images(), stage.frozen, step, |outputs| {
            self.task.loss(outputs, &targets)
        })?;
        optimiser.step(model, settings.rates, settings.beta1)?;
        Ok(loss)
    }
}
