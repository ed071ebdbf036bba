//! The data, task and settings of a run, and one step of learning from them.

use std::sync::Arc;

use anyhow::Result;

use super::features::Features;
use super::plan::Lesson;
use super::{KeptFeatures, Stage, TrainConfig, Validation};
use crate::data::{Dataset, Loader, Pass, Transforms, View};
use crate::kernels::{Compute, Size};
use crate::model::Model;
use crate::optim::AdamW;
use crate::task::{Sample, Targets, Task};

pub struct Learner<'a> {
    pub dataset: &'a Dataset,
    pub task: &'a dyn Task,
    pub transforms: &'a Transforms,
    pub config: &'a TrainConfig,
    pub compute: &'a Compute,
    pub features: &'a KeptFeatures,
    pub seed: u64,
}

/// What a stage feeds the model.
pub(super) enum Inputs<'a> {
    Images { loader: Loader<'a>, frozen: bool, plain: bool },
    Kept(Arc<Features>),
}

impl Inputs<'_> {
    /// How many images the body has seen once and for all.
    pub(super) fn kept(&self) -> usize {
        match self {
            Self::Images { .. } => 0,
            Self::Kept(features) => features.len(),
        }
    }
}

impl<'a> Learner<'a> {
    pub fn size(&self, stage: &Stage) -> Size {
        stage.size.unwrap_or(self.transforms.images.size)
    }

    pub fn loader(&self, stage: &Stage) -> Loader<'a> {
        Loader::new(&self.dataset.store, self.transforms.at(self.size(stage)), self.seed)
    }

    /// The raw outputs of the best constant answer on the training images.
    pub fn prior(&self) -> Vec<f32> {
        let items = self.dataset.train.iter().map(|&item| &self.dataset.items[item]);
        self.task.prior(&items.map(|item| &item.annotation).collect::<Vec<_>>())
    }

    pub(super) fn optimiser(&self, model: &Model, stage: &Stage) -> Result<AdamW> {
        AdamW::new(model, stage.learning(), self.config.weight_decay as f32)
    }

    pub(super) fn images(&self, stage: &Stage) -> Inputs<'a> {
        Inputs::Images { loader: self.loader(stage), frozen: stage.frozen, plain: stage.plain }
    }

    /// Readies the model for `stage`. For a probe this runs the body, and after each batch tells
    /// `report` how many images it has seen.
    pub(super) fn inputs(
        &self,
        model: &mut Model,
        stage: &Stage,
        report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Inputs<'a>> {
        model.pin_statistics(stage.keep_statistics);
        Ok(match stage.probe {
            true => Inputs::Kept(self.features(model, stage, report)?),
            false => self.images(stage),
        })
    }

    /// After each batch, `report` is told how many images have been validated.
    pub(super) fn validate(
        &self,
        model: &mut Model,
        inputs: &Inputs,
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Validation> {
        let mut validation = Validation::default();
        for items in self.dataset.valid.chunks(self.batch_size()) {
            let (features, views) = match inputs {
                Inputs::Images { loader, .. } => {
                    let batch = loader.batch(items, Pass::Valid)?;
                    (model.features(batch.images())?, batch.views)
                }
                Inputs::Kept(features) => features.of(items)?,
            };
            let outputs = model.answer(&features)?.flatten_all()?.to_vec1()?;
            validation.extend(items.iter().map(|&item| &self.dataset.items[item]), views, &outputs);
            report(model, validation.images.len())?;
        }
        Ok(validation)
    }

    /// Gives the lesson's loss, and leaves its gradients in the model. `step` counts through the
    /// whole run, and seeds dropout.
    pub(super) fn learn(
        &self,
        model: &mut Model,
        inputs: &Inputs,
        Lesson { items, pass }: &Lesson,
        step: u64,
    ) -> Result<f32> {
        match inputs {
            Inputs::Images { loader, frozen, plain } => {
                let pass = if *plain { Pass::Valid } else { Pass::Train { epoch: *pass } };
                let batch = loader.batch(items, pass)?;
                let targets = self.targets(items, &batch.views)?;
                model.learn(batch.images(), *frozen, step, |y| self.task.loss(y, &targets))
            }
            Inputs::Kept(features) => {
                let (features, views) = features.of(items)?;
                let targets = self.targets(items, &views)?;
                model.learn_head(&features, step, |y| self.task.loss(y, &targets))
            }
        }
    }

    fn targets(&self, items: &[usize], views: &[View]) -> Result<Targets> {
        let samples: Vec<_> = (items.iter().zip(views))
            .map(|(&item, view)| Sample { annotation: &self.dataset.items[item].annotation, view })
            .collect();
        self.task.targets(&samples, self.compute.device())
    }
}
