//! The data, task and settings of a run, and one step of learning from them.

use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;

use super::ahead::ahead;
use super::features::Features;
use super::plan::Lesson;
use super::{KeptFeatures, Stage, TrainConfig, Validation};
use crate::data::{Batch, Dataset, Loader, Pass, Transforms, View};
use crate::kernels::{Backlog, Compute, Input, Pending, Size};
use crate::model::{Adjustment, Labelled, Model};
use crate::optim::AdamW;
use crate::task::{Sample, Task};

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
    Images { loader: Loader<'a>, plain: bool },
    Kept(Arc<Features>),
}

/// A batch, as far as it is made without the device.
pub(super) enum Loaded<'a> {
    Images(Batch),
    Kept(&'a Features, Vec<usize>),
}

impl Loaded<'_> {
    fn items(&self) -> &[usize] {
        match self {
            Self::Images(batch) => &batch.items,
            Self::Kept(_, items) => items,
        }
    }

    fn open(&self) -> Result<(Input<'_>, Vec<View>)> {
        match self {
            Self::Images(batch) => Ok((Input::Images(batch.images()), batch.views.clone())),
            Self::Kept(features, items) => {
                features.of(items).map(|(rows, views)| (Input::Numbers(rows), views))
            }
        }
    }
}

impl Inputs<'_> {
    fn load(&self, items: &[usize], pass: Pass) -> Result<Loaded<'_>> {
        match self {
            Self::Images { loader, plain } => {
                loader.batch(items, if *plain { Pass::Valid } else { pass }).map(Loaded::Images)
            }
            Self::Kept(features) => Ok(Loaded::Kept(features, items.to_vec())),
        }
    }

    pub(super) fn lesson(&self, Lesson { items, pass }: Lesson) -> Result<Loaded<'_>> {
        self.load(&items, Pass::Train { epoch: pass })
    }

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
        Inputs::Images { loader: self.loader(stage), plain: stage.plain }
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
        let (mut validation, mut unread) = (Validation::default(), Backlog::default());
        let batches = self.dataset.valid.chunks(self.batch_size());
        ahead(self.compute, batches.map(|items| inputs.load(items, Pass::Valid)), |batches| {
            let mut seen = 0;
            for batch in batches {
                let batch = batch?;
                let (input, views) = batch.open()?;
                let outputs = match input {
                    Input::Images(images) => model.infer(images)?,
                    Input::Numbers(features) => model.answer(features)?,
                };
                seen += views.len();
                unread.push((batch.items().to_vec(), views), outputs);
                let is_last = seen == self.dataset.valid.len();
                while let Some(((items, views), outputs)) = unread.pop(is_last)? {
                    let items = items.iter().map(|&item| &self.dataset.items[item]);
                    validation.extend(items, views, &outputs);
                }
                report(model, seen)?;
            }
            Ok(validation)
        })
    }

    /// Takes one step, and gives its loss. `step` counts through the whole run.
    pub(super) fn learn(
        &self,
        model: &mut Model,
        lesson: &Loaded,
        step: u64,
        adjustment: Adjustment,
    ) -> Result<Pending> {
        let (batch, views) = lesson.open()?;
        let samples: Vec<_> = (lesson.items().iter().zip(&views))
            .map(|(&item, view)| Sample { annotation: &self.dataset.items[item].annotation, view })
            .collect();
        let targets = self.task.targets(&samples)?.cells;
        let loss = &|outputs: &Tensor, cells: &Tensor| self.task.loss(outputs, cells);
        model.learn(Labelled { batch, targets, loss, step }, adjustment)
    }
}
