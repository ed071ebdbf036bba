//! The network: a body and a head.

mod arch;
mod batch;
mod body;
mod config;
mod cost;
mod head;
mod pass;
mod pretrained;
mod room;
mod state;
#[cfg(test)]
mod tests;
mod weights;

use anyhow::{Context, Result};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};

pub use arch::{Arch, Layers};
pub use batch::{Activations, Batch};
pub use body::{Placed, patch_shares};
pub use config::{ModelConfig, WeightSource};
pub use head::{
    FeatureGroup, HeadKind, Loss, REACH, SUMMARY_EPSILON, cell_centres, with_gradient_of,
};
pub use pass::{Adjustment, Labelled};
pub use pretrained::Pretrained;
pub(crate) use room::{largest_batch, memory_name, require_room};
pub use state::overwrite;
pub use weights::Tensors;

use crate::kernels::{Compute, Kernels, Layer, Parameter, Phase, PixelNorm, Role};
use body::Body;
use head::{Head, Widths};

/// The layer groups, each with its own rate: the body's early half, its late half, and the head.
pub const GROUPS: usize = 3;

/// All that is needed to lay out a model's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelSpec {
    pub arch: Arch,
    pub layers: Layers,
    pub head: HeadKind,
    /// A model file leaves this to its task.
    #[serde(skip)]
    pub outputs: usize,
}

/// Which parameters learn. The head's always do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Learning {
    /// In a probe this is [`Phase::Infer`], since only the head learns.
    pub phase: Phase,
    /// This many blocks at the body's start do not learn at all.
    pub fixed_blocks: usize,
}

impl Learning {
    pub const HEAD: Self = Self::of(Phase::Infer);
    pub const EVERYTHING: Self = Self::of(Phase::Unfrozen);

    /// Puts the whole body in `phase`.
    pub const fn of(phase: Phase) -> Self {
        Self { phase, fixed_blocks: 0 }
    }
}

pub struct Model {
    spec: ModelSpec,
    compute: Compute,
    kernels: Box<dyn Kernels>,
    body: Body,
    head: Head,
    pixel_norm: PixelNorm,
    /// Seeds the dropout.
    seed: u64,
}

impl Model {
    /// Makes a model with a fresh head. The body is fresh too, unless there are `pretrained`
    /// weights.
    pub fn new(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        pretrained: Option<&Pretrained>,
    ) -> Result<Self> {
        let fresh = weights::seeded(seed);
        let Some(pretrained) = pretrained else {
            return Self::load(spec, compute, seed, &fresh, &fresh);
        };
        let (body, pixel_norm) = pretrained.read(spec.arch)?;
        let model = Self::load(spec, compute, seed, &body, &fresh).with_context(|| {
            format!("the weights {} are not a {}'s", pretrained.weights.display(), spec.arch)
        })?;
        Ok(Self { pixel_norm, ..model })
    }

    /// Makes a model of zeros, which is enough to work out the memory and arithmetic that it needs.
    pub fn blank(spec: ModelSpec, compute: &Compute) -> Result<Self> {
        let zeros = VarBuilder::zeros(candle_core::DType::F32, &candle_core::Device::Cpu);
        Self::load(spec, compute, 0, &zeros, &zeros)
    }

    /// Loads a stored model. `seed` decides the dropout, if it goes on training.
    pub fn from_tensors(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        tensors: &Tensors,
    ) -> Result<Self> {
        let stored = weights::stored(tensors);
        let pixel_norm = state::stored_pixel_norm(tensors.get(state::PIXEL_NORM))?;
        Ok(Self { pixel_norm, ..Self::load(spec, compute, seed, &stored, &stored)? })
    }

    fn load(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        body: &VarBuilder,
        head: &VarBuilder,
    ) -> Result<Self> {
        let compute = &spec.arch.compute(compute);
        let body = Body::new(spec.arch.topology(spec.layers), body, compute.device())?;
        let head = Head::new(spec.head, Widths::of(&body, spec.outputs), head, compute.device())?;
        Ok(Self {
            spec,
            compute: compute.clone(),
            kernels: compute.kernels(),
            body,
            head,
            pixel_norm: PixelNorm::IMAGENET,
            seed,
        })
    }

    /// Makes a fresh linear head answer `prior` to every image. It leaves any other head as it is.
    pub fn start_at(&mut self, prior: &[f32]) -> Result<()> {
        self.head.start_at(prior)
    }

    /// The parts of a linear head's features that say different kinds of things.
    pub fn feature_groups(&self) -> Vec<FeatureGroup> {
        self.head.feature_groups()
    }

    /// Gives a linear head these weights, outputs x features, and this bias.
    pub fn set_head(&mut self, weight: &Tensor, bias: &[f32]) -> Result<()> {
        self.head.set(weight, bias)
    }

    /// Multiplies a linear head's outputs by `factor`.
    pub fn scale_outputs(&mut self, factor: f64) -> Result<()> {
        for Parameter { value, .. } in self.head.parameters() {
            value.slice_set(&(value.detach() * factor)?, 0, 0)?;
        }
        Ok(())
    }

    /// Turns [`Self::features`] into the unit vectors that images are compared by, as N x D on the
    /// CPU.
    pub fn embedding(&self, features: &Tensor) -> Result<Tensor> {
        self.head
            .embedding(&features.detach())?
            .to_device(&candle_core::Device::Cpu)
            .map_err(Into::into)
    }

    pub fn compute(&self) -> &Compute {
        &self.compute
    }

    /// While they are `pinned`, the body trains on its running statistics and leaves them as they
    /// are.
    pub fn pin_statistics(&mut self, pinned: bool) {
        for layer in self.body.layers_mut(self.body.whole()) {
            if let Layer::Conv(conv_bn) = layer {
                conv_bn.norm.pinned = pinned;
            }
        }
    }

    /// Frees the gradients and the back end's buffers, which are most of training's memory.
    pub fn release_buffers(&mut self) {
        self.kernels = self.compute.kernels();
        let parameters = parameters_mut(&mut self.body, &mut self.head, Learning::EVERYTHING);
        parameters.for_each(|parameter| parameter.gradient = None);
    }

    pub fn kernels(&mut self) -> &mut dyn Kernels {
        &mut *self.kernels
    }

    /// How the body expects its pixels.
    pub fn pixel_norm(&self) -> PixelNorm {
        self.pixel_norm
    }

    /// Leads maps of any kind through the body. `apply` takes a layer, its input and its skip. It
    /// returns the output of each tapped block, and then the last.
    pub fn walk_body<M: Clone>(
        &self,
        mut map: M,
        mut apply: impl FnMut(&Layer, &M, Option<&M>) -> Result<M>,
    ) -> Result<(Vec<M>, M)> {
        let mut tapped = Vec::new();
        for block in self.body.whole() {
            map = self.body.walk(block..block + 1, map, &mut apply)?;
            tapped.extend(self.body.is_tapped(block).then(|| map.clone()));
        }
        Ok((tapped, map))
    }

    /// The parameters that learn.
    pub fn parameters(&self, learning: Learning) -> impl Iterator<Item = &Parameter> {
        let layers = self.body.layers(learning.fixed_blocks..self.body.whole().end);
        let body = layers.flat_map(Layer::parameters);
        body.filter(move |it| it.role.learns_in(learning.phase)).chain(self.head.parameters())
    }

    /// The layer group of each of [`Self::parameters`], with its role.
    pub fn groups(&self, learning: Learning) -> Vec<(usize, Role)> {
        let group =
            |block| self.body.layers(block..block + 1).map(move |it| (self.body.group(block), it));
        let layers = (learning.fixed_blocks..self.body.whole().end).flat_map(group);
        let body = layers.flat_map(|(group, layer)| {
            layer.parameters().into_iter().map(move |it| (group, it.role))
        });
        let head = self.head.parameters().map(|it| (GROUPS - 1, it.role));
        body.filter(|(_, role)| role.learns_in(learning.phase)).chain(head).collect()
    }
}

/// Lists [`Model::parameters`] mutably. It is no method, so that a job can hold the kernels
/// meanwhile.
fn parameters_mut<'a>(
    body: &'a mut Body,
    head: &'a mut Head,
    learning: Learning,
) -> impl Iterator<Item = &'a mut Parameter> {
    let layers = body.layers_mut(learning.fixed_blocks..body.whole().end);
    let body = layers.flat_map(Layer::parameters_mut);
    body.filter(move |it| it.role.learns_in(learning.phase)).chain(head.parameters_mut())
}
