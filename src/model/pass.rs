//! What a model does with a batch. Each pass is one [`Job`], which a GPU replays as a whole.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::{Learning, Model, parameters_mut};
use crate::kernels::{Images, Input, Job, JobKind, Layer, Pending, Phase, Work, on_pool};
use crate::random::{Purpose, generator};

/// Takes outputs and targets to the loss. It must be the same in all of an optimiser's steps.
pub type Loss<'a> = dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Sync + 'a;

/// What one step learns from.
pub struct Labelled<'a> {
    /// Images or, where only the head learns, their features.
    pub batch: Input<'a>,
    pub targets: Tensor,
    pub loss: &'a Loss<'a>,
    /// Counts through the whole run, and seeds dropout.
    pub step: u64,
}

/// The optimiser's part in a step.
pub struct Adjustment<'a> {
    pub learning: Learning,
    /// Of each parameter that learns, by its name.
    pub moments: &'a BTreeMap<String, [Tensor; 2]>,
    /// An [`Update::table`](crate::kernels::Update::table) with a row for each such parameter.
    pub updates: Tensor,
    /// Disconnects once another thread has read the weights and the moments where they lie. On a
    /// CPU the update waits for that, but the forward and the backward pass do not.
    pub reader: Option<Receiver<()>>,
}

impl Model {
    /// The N x outputs of any number of images, with running statistics and no dropout.
    pub fn infer(&mut self, images: Images) -> Result<Pending> {
        self.run_body(images, true)
    }

    /// The first half of [`Self::infer`]: what the head reads of each image.
    pub fn features(&mut self, images: Images) -> Result<Tensor> {
        Ok(self.run_body(images, false)?.tensor)
    }

    fn run_body(&mut self, images: Images, answer: bool) -> Result<Pending> {
        let norm = self.pixel_norm();
        let Self { kernels, body, head, .. } = self;
        let work: &mut Work = &mut |kernels, inputs| {
            let images = kernels.input(&inputs[0], norm, Phase::Infer)?;
            let (map, _) = body.forward(kernels, body.whole(), images, Phase::Infer)?;
            let map = kernels.output(&map)?;
            let features = head.features(kernels, &map)?;
            if answer { head.forward(kernels, &features, None) } else { Ok(features) }
        };
        let kind = if answer { JobKind::Infer } else { JobKind::Features };
        kernels.run(Job { kind, inputs: vec![Input::Images(images)], work })
    }

    /// The second half of [`Self::infer`].
    pub fn answer(&mut self, features: Tensor) -> Result<Pending> {
        let work: &mut Work = &mut |kernels, inputs| self.head.forward(kernels, &inputs[0], None);
        self.kernels.run(Job {
            kind: JobKind::Answer,
            inputs: vec![Input::Numbers(features)],
            work,
        })
    }

    /// Where the network looked: N x H x W over the body's map, with 1 where an image speaks most
    /// for the outputs that `direction` (N x outputs) weighs.
    pub fn heat_maps(&mut self, images: Images, direction: &Tensor) -> Result<Tensor> {
        let norm = self.pixel_norm();
        let (kernels, device) = (&mut *self.kernels, self.compute.device());
        on_pool(|| {
            let images = Input::Images(images).to_tensor(device)?;
            let images = kernels.input(&images, norm, Phase::Infer)?;
            let (map, _) = self.body.forward(kernels, self.body.whole(), images, Phase::Infer)?;
            let map = kernels.output(&map)?;
            let evidence = self.head.evidence(kernels, &map, &direction.to_device(device)?)?;
            let peaks = evidence.max_keepdim(2)?.max_keepdim(1)?.maximum(f32::MIN_POSITIVE)?;
            Ok(evidence.broadcast_div(&peaks)?)
        })
    }

    /// Runs forward, backward and the update, and gives the loss.
    pub fn learn(
        &mut self,
        Labelled { batch, targets, loss, step }: Labelled,
        Adjustment { learning, moments, updates, mut reader }: Adjustment,
    ) -> Result<Pending> {
        let norm = self.pixel_norm();
        let Self { kernels, body, head, seed, .. } = self;
        let dropout = &mut generator(*seed, Purpose::Dropout, [step, 0]);
        let masks = head.masks(batch.shape()[0], dropout)?;
        let numbers = [targets, updates].into_iter().chain(masks).map(Input::Numbers);
        let inputs = std::iter::once(batch).chain(numbers).collect();
        let kind = JobKind::Learn {
            optimiser: moments.values().next().map(|[mean, _]| mean.id()),
            pinned: body.layers(body.whole()).filter_map(Layer::batch_norm).all(|norm| norm.pinned),
        };

        let work: &mut Work = &mut move |kernels, inputs| {
            let ([batch, targets, updates], masks) =
                inputs.split_first_chunk().context("an input is missing")?;
            let loss = |outputs: &Tensor| loss(outputs, targets);
            let loss = if learning.phase == Phase::Infer {
                head.learn(kernels, batch, masks, loss)?.0
            } else {
                let images = kernels.input(batch, norm, learning.phase)?;
                let (map, tape) = body.forward(kernels, body.whole(), images, learning.phase)?;
                let output = kernels.output(&map)?;
                drop(map);
                let (loss, gradient) = head.learn_through(kernels, output, masks, loss)?;
                body.backward(kernels, body.whole(), tape, &gradient)?;
                loss
            };
            if let Some(reader) = reader.take() {
                let _disconnected = reader.recv();
            }
            let tracked = parameters_mut(body, head, learning).map(|parameter| {
                let moments = moments.get(&parameter.name);
                Ok((parameter, moments.context("the optimiser is another model's")?))
            });
            kernels.update(&mut tracked.collect::<Result<Vec<_>>>()?, updates)?;
            Ok(loss)
        };
        kernels.run(Job { kind, inputs, work })
    }
}
