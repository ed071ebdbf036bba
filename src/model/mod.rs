//! The network: a ResNet body and a head.

mod arch;
mod body;
mod head;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};

pub use arch::{Arch, Topology};
pub use weights::{ModelConfig, Tensors, WeightSource};

use crate::kernels::{Compute, Conv, Images, Kernels, Parameter, Phase, Size, Unit};
use crate::random::{Purpose, generator};
use body::Body;
use head::Head;

/// The layer groups, each with its own rate: the body's early half, its late half, and the head.
pub const GROUPS: usize = 3;

/// All that is needed to lay out a model's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSpec {
    pub arch: Arch,
    pub outputs: usize,
}

pub struct Model {
    spec: ModelSpec,
    compute: Compute,
    kernels: Box<dyn Kernels>,
    body: Body,
    head: Head,
    /// Of the dropout.
    seed: u64,
}

impl Model {
    /// A model with a fresh head, and a body from the `pretrained` safetensors file or fresh too.
    pub fn new(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        pretrained: Option<&Path>,
    ) -> Result<Self> {
        let fresh = weights::seeded(seed);
        let Some(path) = pretrained else {
            return Self::load(spec, compute, seed, &fresh, &fresh);
        };
        Self::load(spec, compute, seed, &weights::pretrained(path, spec.arch)?, &fresh)
            .with_context(|| format!("the weights {} are not a {}'s", path.display(), spec.arch))
    }

    /// A stored model, to predict with. Training goes on through [`Self::set_tensors`].
    pub fn from_tensors(spec: ModelSpec, compute: &Compute, tensors: &Tensors) -> Result<Self> {
        let stored = weights::stored(tensors);
        Self::load(spec, compute, 0, &stored, &stored)
    }

    fn load(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        body: &VarBuilder,
        head: &VarBuilder,
    ) -> Result<Self> {
        let body = Body::new(spec.arch.topology(), body, compute.device())?;
        let head = Head::new(body.features(), spec.outputs, head, compute.device())?;
        Ok(Self { spec, compute: compute.clone(), kernels: compute.kernels(), body, head, seed })
    }

    pub fn spec(&self) -> ModelSpec {
        self.spec
    }

    pub fn kernels(&mut self) -> &mut dyn Kernels {
        &mut *self.kernels
    }

    /// The body's convolutions, each with the size of its output for images of `size`.
    pub fn convolutions(&self, size: Size) -> impl Iterator<Item = (Conv, Size)> {
        self.body.sizes(size).into_iter().map(|(unit, size)| (unit.conv, size))
    }

    /// Leads maps of any kind through the body. `apply` takes a unit, its input and its skip.
    pub fn walk_body<M: Clone>(
        &self,
        images: &M,
        apply: impl FnMut(&Unit, &M, Option<&M>) -> Result<M>,
    ) -> Result<M> {
        self.body.walk(images, apply)
    }

    /// A copy of every parameter and running statistic.
    pub fn tensors(&self) -> Result<Tensors> {
        let values = self.parameters(false).map(|p| (p.name.clone(), &p.value));
        let norms = self.body.units().map(|unit| &unit.norm);
        let statistics = norms.chain(self.head.norms()).flat_map(weights::statistics);
        (values.chain(statistics))
            .map(|(name, tensor)| Ok((name, weights::to_stored(tensor)?)))
            .collect()
    }

    pub fn set_tensors(&mut self, tensors: &Tensors) -> Result<()> {
        let stored = weights::stored(tensors);
        *self = Self::load(self.spec, &self.compute, self.seed, &stored, &stored)?;
        Ok(())
    }

    /// The parameters that learn. Freezing holds only the body's convolutions.
    pub fn parameters(&self, frozen: bool) -> impl Iterator<Item = &Parameter> {
        let body = self.body.units().flat_map(move |Unit { weight, norm, .. }| {
            [&norm.scale, &norm.shift].into_iter().chain((!frozen).then_some(weight))
        });
        body.chain(self.head.parameters())
    }

    /// The back end that updates the parameters, and all of them with their layer groups.
    pub fn for_update(&mut self) -> (&mut dyn Kernels, Vec<(usize, &mut Parameter)>) {
        let body = self.body.grouped_units().flat_map(|(group, Unit { weight, norm, .. })| {
            [&mut norm.scale, &mut norm.shift, weight].map(|parameter| (group, parameter))
        });
        let head = self.head.parameters_mut().map(|parameter| (GROUPS - 1, parameter));
        (&mut *self.kernels, body.chain(head).collect())
    }

    /// The N x outputs of any number of images, with running statistics and no dropout.
    pub fn infer(&mut self, images: Images) -> Result<Tensor> {
        on_pool(|| {
            let (map, _) = self.body.forward(&mut *self.kernels, images, Phase::Infer)?;
            self.head.infer(&map)
        })
    }

    /// Runs forward and backward, and returns the loss. The gradients stay with the parameters.
    /// Each `step` has its own dropout.
    pub fn learn(
        &mut self,
        images: Images,
        frozen: bool,
        step: u64,
        loss: impl FnOnce(&Tensor) -> Result<Tensor> + Send,
    ) -> Result<f32> {
        on_pool(|| {
            let phase = if frozen { Phase::Frozen } else { Phase::Unfrozen };
            let (map, tape) = self.body.forward(&mut *self.kernels, images, phase)?;
            let mut dropout = generator(self.seed, Purpose::Dropout, [step, 0]);
            let (loss, gradient) = self.head.learn(map, &mut dropout, loss)?;
            self.body.backward(&mut *self.kernels, tape, &gradient)?;
            Ok(loss.to_scalar()?)
        })
    }

    /// The floating-point operations that direct convolution spends on one image.
    pub fn flops(&self, size: Size, phase: Phase) -> f64 {
        let units = self.body.sizes(size).into_iter().map(|(unit, size)| {
            let passes = match phase {
                Phase::Infer => 1,
                // The stem owes no gradient to the images.
                Phase::Frozen => 2 - usize::from(unit.pool),
                Phase::Unfrozen => 3 - usize::from(unit.pool),
            };
            unit.conv.flops(passes * size.area())
        });
        units.sum()
    }

    /// About the memory that unfrozen training takes: activations, weights and their optimiser.
    pub fn training_bytes(&self, batch: usize, size: Size) -> u64 {
        /// The value, its gradient, two moments, packed copies, and a checkpoint being written.
        const BYTES_PER_WEIGHT: u64 = 40;
        let units = self.body.sizes(size).into_iter();
        let activations: u64 =
            units.map(|(unit, size)| (size.area() * unit.conv.outputs) as u64).sum();
        let weights: u64 = self.parameters(false).map(|p| p.value.elem_count() as u64).sum();
        let per_image = activations * self.compute.bytes_per_activation() as u64;
        per_image.saturating_mul(batch as u64).saturating_add(weights * BYTES_PER_WEIGHT)
    }
}

/// Runs `work` on a thread of the pool. From outside, each of a pass's hundreds of parallel
/// regions would put the caller to sleep and wake it again.
pub(crate) fn on_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::scope(|_| work())
}
