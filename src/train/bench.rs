//! Timing the real step, and holding each of a model's kernels to the reference.

use std::time::Instant;

use anyhow::Result;
use rand::Rng;

use super::memory;
use crate::kernels::verify::{Case, Difference};
use crate::kernels::{Compute, Images, Phase, Size, Timing};
use crate::memory::Memory;
use crate::model::{Arch, HeadKind, Layers, Learning, Model, ModelSpec};
use crate::optim::AdamW;
use crate::random::{Purpose, generator};
use crate::task::binary_cross_entropy;

/// As many as PASCAL VOC has.
const LABELS: usize = 20;
/// The first steps allocate memory and pack weights.
const WARM_UP_STEPS: usize = 2;
const LEAST_STEPS: usize = 5;
const LEAST_SECONDS: f64 = 2.0;

/// A model with random weights, on a batch of random images.
pub struct Bench<'a> {
    compute: &'a Compute,
    model: Model,
    size: Size,
    count: usize,
    phase: Phase,
}

/// The step whose time was the median.
pub struct Speed {
    pub seconds: f64,
    /// What direct convolution would spend on the step.
    pub flops: f64,
    pub timings: Vec<Timing>,
}

impl<'a> Bench<'a> {
    pub fn new(
        compute: &'a Compute,
        arch: Arch,
        (count, size): (usize, Size),
        phase: Phase,
    ) -> Result<Self> {
        let spec =
            ModelSpec { arch, layers: Layers::default(), head: HeadKind::Book, outputs: LABELS };
        let model = Model::new(spec, compute, 0, None)?;
        Ok(Self { compute, model, size, count, phase })
    }

    /// Refuses a batch that would not fit in memory.
    pub fn require_room(&self) -> Result<()> {
        let bytes = |count| self.model.training_bytes(count, self.size);
        memory::require_room(self.count, self.size, Memory::now().available, "--batch-size ", bytes)
    }

    /// Forward, and when training also the loss, backward and AdamW.
    pub fn speed(&mut self) -> Result<Speed> {
        let Self { size, count, phase, ref mut model, .. } = *self;
        let mut pixels = vec![0; count * size.area() * 3];
        generator(0, Purpose::Augment, [0, 0]).fill(&mut pixels[..]);
        let images = Images { pixels: &pixels, count, size };
        let frozen = phase != Phase::Unfrozen;
        let mut optimiser = AdamW::new(model, Learning::with_body(frozen), 0.01)?;

        let mut steps: Vec<Speed> = Vec::new();
        let enough = |timed: &[Speed]| {
            timed.len() >= LEAST_STEPS
                && timed.iter().map(|step| step.seconds).sum::<f64>() >= LEAST_SECONDS
        };
        while !steps.get(WARM_UP_STEPS..).is_some_and(enough) {
            model.kernels().profile().start();
            let started = Instant::now();
            if phase == Phase::Infer {
                model.infer(images)?;
            } else {
                model.learn(images, frozen, steps.len() as u64, |logits| {
                    Ok(binary_cross_entropy(logits, &logits.zeros_like()?)?.mean_all()?)
                })?;
                optimiser.step(model, [1e-4; 3], 0.9)?;
            }
            steps.push(Speed {
                seconds: started.elapsed().as_secs_f64(),
                flops: model.flops(size, phase) * count as f64,
                timings: model.kernels().profile().stop(),
            });
        }
        let mut timed = steps.split_off(WARM_UP_STEPS);
        timed.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(timed.swap_remove(timed.len() / 2))
    }

    /// The most floating-point operations per second that the kernels can reach here.
    pub fn peak(&mut self) -> Option<f64> {
        self.model.kernels().peak()
    }

    /// Each distinct convolution of the model at its real size, inside a [`Case`]'s small network:
    /// the stem's case with ReLUs and the pool, and the others strictly, without.
    pub fn verify(&self) -> impl Iterator<Item = Result<(Case, Difference)>> {
        /// Enough for the statistics to be steady and for every algorithm to be chosen.
        const PIXELS: usize = 4096;
        let mut layers = Vec::new();
        for layer in self.model.convolutions(self.size).skip(1) {
            if !layers.contains(&layer) {
                layers.push(layer);
            }
        }
        let with_stem = layers.first().map(|&layer| (layer, true));
        let layers = with_stem.into_iter().chain(layers.into_iter().map(|layer| (layer, false)));
        layers.zip(0..).map(|(((conv, output), with_stem), seed)| {
            let case = Case {
                conv,
                count: PIXELS.div_ceil(output.area() * conv.outputs.div_ceil(512)),
                size: Size::new(output.height * conv.stride, output.width * conv.stride),
                pool: with_stem,
                relu: with_stem,
                pinned: false,
                phase: self.phase,
                seed,
            };
            Ok((case, case.verify(self.compute)?))
        })
    }
}
