//! What a model does with a batch. Each pass is one [`Job`], which a GPU may replay as a whole.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::body::Midway;
use super::{Activations, Batch, Learning, Loss, Model, parameters_mut};
use crate::kernels::{Images, Input, Job, JobKind, Layer, Pending, Phase, Work, on_pool};
use crate::random::{Purpose, generator};

/// What one step learns from.
pub struct Labelled<'a> {
    /// Where only the head learns, this must be features.
    pub batch: Batch<'a>,
    pub targets: Tensor,
    pub loss: &'a Loss<'a>,
    /// Counts through the whole run, and seeds dropout.
    pub step: u64,
}

/// The optimiser's part in a step.
pub struct Adjustment<'a> {
    pub learning: Learning,
    /// Adam's two moments for each parameter that learns, by its name.
    pub moments: &'a BTreeMap<String, [Tensor; 2]>,
    /// An [`Update::table`](crate::kernels::Update::table) with a row for each such parameter.
    pub updates: Tensor,
    /// Disconnects once another thread has read the weights and the moments where they lie. On a
    /// CPU the update waits for that, but the forward and the backward pass do not.
    pub reader: Option<Receiver<()>>,
}

impl Model {
    /// Computes the N x outputs of any number of images, with running statistics and no dropout.
    pub fn infer(&mut self, images: Images) -> Result<Pending> {
        self.outputs(&Batch::Images(images))
    }

    /// Does what [`Self::infer`] does, from wherever the batch enters the network.
    pub fn outputs(&mut self, batch: &Batch) -> Result<Pending> {
        let kind = if matches!(batch, Batch::Features(_)) { JobKind::Head } else { JobKind::Infer };
        self.run(batch, kind)
    }

    /// Runs the first half of [`Self::outputs`], which gives what the head reads of each image.
    pub fn features(&mut self, batch: &Batch) -> Result<Tensor> {
        Ok(self.run(batch, JobKind::Features)?.tensor)
    }

    /// Whether a GPU may record and replay this model's jobs. A transformer's job may read kept
    /// summaries, which are not among its inputs, and its few large kernels keep a GPU busy anyway.
    fn repeats(&self) -> bool {
        !self.body.is_transformer()
    }

    fn run(&mut self, batch: &Batch, kind: JobKind) -> Result<Pending> {
        let norm = self.pixel_norm;
        let repeats = self.repeats();
        let Self { kernels, body, head, .. } = self;
        let work: &mut Work = &mut |kernels, inputs| {
            let features = if kind == JobKind::Head {
                inputs[0].clone()
            } else {
                let (pass, size) = batch.enter(kernels, &inputs[0], norm, Phase::Infer)?;
                let (output, _) = body.finish(kernels, pass, size, Phase::Infer)?;
                head.features(kernels, &output)?
            };
            if kind == JobKind::Features {
                Ok(features)
            } else {
                head.forward(kernels, &features, None)
            }
        };
        kernels.run(Job { kind, repeats, inputs: vec![batch.input()], work })
    }

    /// Runs a transformer's first `blocks`, the embedding among them.
    pub fn activations(&mut self, images: Images, blocks: usize) -> Result<Activations> {
        let norm = self.pixel_norm;
        let batch = Batch::Images(images);
        let kernels = &mut *self.kernels;
        on_pool(|| {
            let input = batch.input().to_tensor(self.compute.device())?;
            let (pass, size) = batch.enter(kernels, &input, norm, Phase::Infer)?;
            let (Midway { map, block, summaries }, _) =
                self.body.forward(kernels, pass, blocks, Phase::Infer)?;
            Ok(Activations { tokens: kernels.keep(&map)?, summaries, block, size })
        })
    }

    /// Shows where the network looked, as N x H x W over the body's map. It is Grad-CAM for the
    /// outputs that `direction` (N x outputs) weighs, or a point head's own heat. Each image's peak
    /// is 1.
    pub fn saliency(&mut self, images: Images, direction: &Tensor) -> Result<Tensor> {
        let norm = self.pixel_norm;
        let batch = Batch::Images(images);
        let kernels = &mut *self.kernels;
        let device = self.compute.device();
        on_pool(|| {
            let (pass, size) =
                batch.enter(kernels, &batch.input().to_tensor(device)?, norm, Phase::Infer)?;
            let (output, _) = self.body.finish(kernels, pass, size, Phase::Infer)?;
            let saliency = self.head.saliency(kernels, &output, &direction.to_device(device)?)?;
            let peaks = saliency.max_keepdim(2)?.max_keepdim(1)?.maximum(f32::MIN_POSITIVE)?;
            Ok(saliency.broadcast_div(&peaks)?)
        })
    }

    /// Runs forward, backward and the update, and gives the loss.
    pub fn learn(
        &mut self,
        Labelled { batch, targets, loss, step }: Labelled,
        Adjustment { learning, moments, updates, mut reader }: Adjustment,
    ) -> Result<Pending> {
        let batch = match batch {
            Batch::Images(images) if learning.fixed_blocks > 0 => {
                Batch::Activations(self.activations(images, learning.fixed_blocks)?)
            }
            batch => batch,
        };
        let norm = self.pixel_norm;
        let repeats = self.repeats();
        let Self { kernels, body, head, seed, .. } = self;
        let dropout = &mut generator(*seed, Purpose::Dropout, [step, 0]);
        let masks = head.masks(batch.input().shape()[0], dropout)?;
        let numbers = [targets, updates].into_iter().chain(masks).map(Input::Numbers);
        let inputs = std::iter::once(batch.input()).chain(numbers).collect();
        let kind = JobKind::Learn {
            optimiser: moments.values().next().map(|[mean, _]| mean.id()),
            pinned: body.layers(body.whole()).filter_map(Layer::batch_norm).all(|norm| norm.pinned),
        };

        let work: &mut Work = &mut move |kernels, inputs| {
            let ([input, targets, updates], masks) =
                inputs.split_first_chunk().context("an input is missing")?;
            let loss = if learning.phase == Phase::Infer {
                head.learn(kernels, input, masks, loss, targets)?.0
            } else {
                let (pass, size) = batch.enter(kernels, input, norm, learning.phase)?;
                let (output, tape) = body.finish(kernels, pass, size, learning.phase)?;
                let (loss, gradient) = head.learn_through(kernels, output, masks, loss, targets)?;
                body.backward(kernels, learning.fixed_blocks, tape, gradient)?;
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
        kernels.run(Job { kind, repeats, inputs, work })
    }
}
