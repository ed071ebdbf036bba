//! What a model does with a batch. Each pass is one [`Job`], which a GPU replays as a whole.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::{Learning, Model, grouped};
use crate::kernels::{Images, Input, Job, Parameter, Pending, Phase, Update, Work, on_pool};
use crate::random::{Purpose, generator};

/// Takes outputs and targets to the loss. It must be the same in all of an optimiser's steps.
pub type Loss<'a> = dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Sync + 'a;

/// The optimiser's part in a step.
pub struct Adjustment<'a> {
    pub learning: Learning,
    /// Of each parameter that learns, by its name.
    pub moments: &'a BTreeMap<String, [Tensor; 2]>,
    /// Takes a parameter and its layer group.
    pub update: &'a dyn Fn(&Parameter, usize) -> Update,
    /// On a CPU, is called before the weights and the moments change.
    pub before: &'a mut (dyn FnMut() + Send),
}

impl Model {
    /// The N x outputs of any number of images, with running statistics and no dropout.
    pub fn infer(&mut self, images: Images) -> Result<Pending> {
        self.look(images, true)
    }

    /// The first half of [`Self::infer`]: what the head reads of each image.
    pub fn features(&mut self, images: Images) -> Result<Tensor> {
        Ok(self.look(images, false)?.tensor)
    }

    fn look(&mut self, images: Images, answer: bool) -> Result<Pending> {
        let Self { kernels, body, head, .. } = self;
        let work: &mut Work = &mut |kernels, inputs| {
            let (map, _) = body.forward(kernels, &inputs[0], Phase::Infer)?;
            let features = head.features(kernels, &map)?;
            if answer { head.forward(kernels, &features, None) } else { Ok(features) }
        };
        let name = if answer { "infer" } else { "features" }.into();
        kernels.run(Job { name, inputs: vec![Input::Images(images)], work })
    }

    /// The second half of [`Self::infer`].
    pub fn answer(&mut self, features: Tensor) -> Result<Pending> {
        let work: &mut Work = &mut |kernels, inputs| self.head.forward(kernels, &inputs[0], None);
        self.kernels.run(Job {
            name: "answer".into(),
            inputs: vec![Input::Numbers(features)],
            work,
        })
    }

    /// Where the network looked: N x H x W over the body's map, with 1 where an image speaks most
    /// for the outputs that `direction` (N x outputs) weighs.
    pub fn attention(&mut self, images: Images, direction: &Tensor) -> Result<Tensor> {
        let (kernels, device) = (&mut *self.kernels, self.compute.device());
        on_pool(|| {
            let images = Input::Images(images).to_tensor(device)?;
            let (map, _) = self.body.forward(kernels, &images, Phase::Infer)?;
            let evidence = self.head.evidence(kernels, &map, &direction.to_device(device)?)?;
            let peaks = evidence.max_keepdim(2)?.max_keepdim(1)?.maximum(f32::MIN_POSITIVE)?;
            Ok(evidence.broadcast_div(&peaks)?)
        })
    }

    /// Runs forward, backward and the update, and gives the loss. `batch` is images or, where only
    /// the head learns, their [`Self::features`]. Each `step` has its own dropout.
    pub fn learn(
        &mut self,
        (batch, targets): (Input, Tensor),
        loss: &Loss,
        step: u64,
        Adjustment { learning, moments, update, before }: Adjustment,
    ) -> Result<Pending> {
        let Self { kernels, body, head, seed, .. } = self;
        let updates = grouped(body, head, learning).map(|(group, it)| update(it, group));
        let updates = Update::table(&updates.collect::<Vec<_>>())?;
        let dropout = &mut generator(*seed, Purpose::Dropout, [step, 0]);
        let masks = head.masks(batch.shape()[0], dropout)?;
        let numbers = [targets, updates].into_iter().chain(masks).map(Input::Numbers);
        let inputs = std::iter::once(batch).chain(numbers).collect();
        // No two tensors ever have the same id, so this names the optimiser.
        let optimiser = moments.values().next().map(|[mean, _]| mean.id());
        let name = format!("learn {optimiser:?} {}", body.units().all(|unit| unit.norm.pinned));

        let work: &mut Work = &mut |kernels, inputs| {
            let ([batch, targets, updates], masks) =
                inputs.split_first_chunk().context("an input is missing")?;
            let loss = |outputs: &Tensor| loss(outputs, targets);
            let loss = if learning == Learning::Head {
                head.learn(kernels, batch, masks, loss)?.0
            } else {
                let phase =
                    if learning == Learning::Everything { Phase::Unfrozen } else { Phase::Frozen };
                let (map, tape) = body.forward(kernels, batch, phase)?;
                let (loss, gradient) = head.learn_through(kernels, map, masks, loss)?;
                body.backward(kernels, tape, &gradient)?;
                loss
            };
            before();
            let tracked = grouped(body, head, learning).map(|(_, parameter)| {
                let moments = moments.get(&parameter.name);
                Ok((parameter, moments.context("the optimiser is another model's")?))
            });
            kernels.update(&mut tracked.collect::<Result<Vec<_>>>()?, updates)?;
            Ok(loss)
        };
        kernels.run(Job { name, inputs, work })
    }
}
