//! The data, task and settings of a run, and one step of learning from them.

use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;

use super::activations::KeptActivations;
use super::ahead::ahead;
use super::inputs::{Inputs, Loaded};
use super::probe::{Calibration, offsets};
use super::{Aside, KeptFeatures, Stage, TrainConfig, Validation};
use crate::data::{Dataset, Loader, Pass, Transforms, View};
use crate::kernels::{Backlog, Compute, Pending, Size};
use crate::model::{Adjustment, Labelled, Learning, Model, ModelSpec};
use crate::optim::AdamW;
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

    pub(super) fn images(
        &self,
        stage: &Stage,
        activations: Option<Arc<KeptActivations>>,
    ) -> Inputs<'a> {
        // Images that nothing varies can be kept as activations.
        let plain = stage.plain || (activations.is_some() && !self.transforms.vary());
        Inputs::Images { loader: self.loader(stage).into(), plain, activations }
    }

    /// Readies the model for the first of `stages`. For a probe this runs the body, and after each
    /// batch tells `report` how many images it has seen.
    ///
    /// `activations` are those of the stage before, and become this one's.
    pub(super) fn inputs(
        &self,
        model: &mut Model,
        stages: &[Stage],
        activations: &mut Option<Arc<KeptActivations>>,
        report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Inputs<'a>> {
        let stage = &stages[0];
        model.pin_statistics(stage.keep_statistics);
        // A probe's pass leaves behind what the next stage starts from.
        let reader =
            stages.iter().find(|later| !later.probe).filter(|it| self.size(it) == self.size(stage));
        let cut = reader.and_then(|reader| self.cut(reader));
        activations.take_if(|kept| Some(kept.cut) != cut);
        if let Some(cut) = cut {
            activations.get_or_insert_with(|| Arc::new(self.keep_activations(model, cut)));
        }
        let images = self.images(stage, activations.clone());
        Ok(match stage.probe {
            true => Inputs::Features(self.features(model, stage, &images, report)?),
            false => images,
        })
    }

    /// The model's outputs on `items`. After each batch, `report` is told how many it has seen.
    pub(super) fn outputs(
        &self,
        model: &mut Model,
        inputs: &Inputs,
        items: &[usize],
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Validation> {
        let (mut validation, mut unread) = (Validation::default(), Backlog::default());
        let batches = items.chunks(self.batch_size());
        ahead(self.compute, batches.map(|items| inputs.load(items, Pass::Valid)), |batches| {
            let mut seen = 0;
            for loaded in batches {
                let loaded = loaded?;
                let (batch, views) = loaded.open(model)?;
                seen += views.len();
                unread.push((loaded.items.clone(), views), model.outputs(&batch)?);
                while let Some(((items, views), outputs)) = unread.pop(seen == items.len())? {
                    let items = items.iter().map(|&item| &self.dataset.items[item]);
                    validation.extend(items, views, &outputs);
                }
                report(model, seen)?;
            }
            Ok(validation)
        })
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

    /// Takes one step, and gives the task's loss. `step` counts through the whole run.
    ///
    /// With a probe's `calibration`, it descends that probe's squared error instead. A solved probe
    /// is so sure of its training images that the cross-entropy has a gradient on only a few, and
    /// Adam's steps on those undo the rest. The squared error hears from every image, and holds the
    /// outputs to the scale that was calibrated.
    ///
    /// What the whole batch is off by does not count, and is left to [`Self::centre`]. Every weight
    /// moves that offset, so Adam would spend its steps on swinging it to and fro.
    pub(super) fn learn(
        &self,
        model: &mut Model,
        loaded: &Loaded,
        calibration: Option<&Calibration>,
        step: u64,
        adjustment: Adjustment,
    ) -> Result<Pending> {
        let (batch, views) = loaded.open(model)?;
        let mut targets = self.targets(&loaded.items, &views)?;
        if let Some(calibration) = calibration {
            targets = Tensor::cat(&[&targets, &calibration.squared_cells(&targets)?], 0)?;
        }
        let loss = &|outputs: &Tensor, cells: &Tensor| {
            if calibration.is_none() {
                return self.task.loss(outputs, cells);
            }
            let (wanted, weights) = (cells.get(2)?, cells.get(3)?);
            let outputs = outputs.broadcast_sub(&offsets(outputs, &wanted, &weights)?)?;
            let squared = ((&outputs - wanted)?.sqr()? * weights)?.sum_all()?;
            // This has the value of the task's loss, and the gradient of the squared error.
            Ok(((&squared - squared.detach())? + self.task.loss(&outputs.detach(), cells)?)?)
        };
        model.learn(Labelled { batch, targets, loss, step }, adjustment)
    }
}
