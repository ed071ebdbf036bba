//! Timing the real step, and checking its results against the reference.

mod verify;

use std::time::Instant;

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use rand::RngExt;

pub use verify::Check;

use crate::kernels::{Backlog, Compute, Images, Phase, Timing};
use crate::model::{
    Arch, Batch, HeadKind, Labelled, Layers, Learning, Model, ModelSpec, require_room,
};
use crate::optim::{AdamW, Constants, Hyperparameters};
use crate::random::{Purpose, generator};
use crate::size::Size;
use crate::task::binary_cross_entropy;

/// The head has as many outputs as PASCAL VOC has labels.
const LABELS: usize = 20;
/// The first steps allocate memory and pack weights.
const WARM_UP_STEPS: usize = 2;
const LEAST_STEPS: usize = 5;
const LEAST_SECONDS: f64 = 2.0;

/// A model with random weights, on a batch of random images.
pub struct Bench {
    model: Model,
    arch: Arch,
    size: Size,
    count: usize,
    phase: Phase,
}

/// The step whose time was the median.
pub struct Speed {
    pub seconds: f64,
    /// The step's floating-point operations, with every convolution counted as a direct one.
    pub flops: f64,
    pub timings: Vec<Timing>,
}

impl Bench {
    pub fn new(
        compute: &Compute,
        arch: Arch,
        count: usize,
        size: Size,
        phase: Phase,
    ) -> Result<Self> {
        let spec =
            ModelSpec { arch, layers: Layers::default(), head: HeadKind::Book, outputs: LABELS };
        let model = Model::new(spec, compute, 0, None)?;
        Ok(Self { model, arch, size, count, phase })
    }

    /// Refuses a batch that would not fit in memory.
    pub fn require_room(&self) -> Result<()> {
        let bytes = |count| self.model.bytes(count, self.size, Learning::of(self.phase));
        let compute = self.model.compute();
        require_room(self.count, self.size, compute.free_memory()?, compute, "--batch-size ", bytes)
    }

    /// Times the forward pass and, when training, the loss, the backward pass and AdamW. A step
    /// lasts from one result to the next, so on a GPU it includes whatever the uploads fail to
    /// hide.
    pub fn speed(&mut self, profile: bool) -> Result<Speed> {
        let Self { size, count, phase, ref mut model, .. } = *self;
        let mut pixels = vec![0; count * size.area() * 3];
        generator(0, Purpose::Augment, [0, 0]).fill(&mut pixels[..]);
        let images = Images { pixels: &pixels, count, size };
        let mut optimiser = AdamW::new(model, Learning::of(phase), Constants::default())?;
        let targets = Tensor::zeros((count, LABELS), DType::F32, &Device::Cpu)?;
        let loss = &|logits: &Tensor, targets: &Tensor| {
            Ok(binary_cross_entropy(logits, targets)?.mean_all()?)
        };
        let flops = model.flops(size, phase) * count as f64;

        let mut steps: Vec<Speed> = Vec::new();
        let enough = |timed: &[Speed]| {
            timed.len() >= LEAST_STEPS
                && timed.iter().map(|step| step.seconds).sum::<f64>() >= LEAST_SECONDS
        };
        let mut unread = Backlog::default();
        let mut clock = Instant::now();
        while !steps.get(WARM_UP_STEPS..).is_some_and(enough) {
            if profile {
                model.kernels().profile().start();
            }
            let result = if phase == Phase::Infer {
                model.infer(images)?
            } else {
                let batch = Batch::Images(images);
                let step = steps.len() as u64;
                let adjustment =
                    optimiser.next_step(Hyperparameters { rates: [1e-4; 3], beta1: 0.9 })?;
                model.learn(Labelled { batch, targets: targets.clone(), loss, step }, adjustment)?
            };
            unread.push(model.kernels().profile().stop(), result);
            if let Some((timings, _)) = unread.pop(false)? {
                let started = std::mem::replace(&mut clock, Instant::now());
                steps.push(Speed { seconds: (clock - started).as_secs_f64(), flops, timings });
            }
        }
        let mut timed = steps.split_off(WARM_UP_STEPS);
        timed.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(timed.swap_remove(timed.len() / 2))
    }

    /// The most floating-point operations per second that the kernels can reach here.
    pub fn peak(&mut self) -> Option<f64> {
        self.model.kernels().peak()
    }

    /// Compares each of the model's kernels with the reference, and then whole steps.
    pub fn verify(&self) -> impl Iterator<Item = Result<Check>> {
        let kernels = verify::kernels(&self.model, self.size, self.phase);
        kernels.chain(verify::steps(self.arch, self.model.compute(), self.phase))
    }
}
