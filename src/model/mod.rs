//! The network: a ResNet body and a head.

mod arch;
mod body;
mod cost;
mod head;
mod pass;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::Tensor;
use candle_nn::VarBuilder;

pub use arch::{Arch, Layers, Topology};
pub use head::{HeadKind, cell_centres};
pub use pass::{Adjustment, Loss};
pub use weights::{ModelConfig, Tensors, WeightSource, to_stored};

use crate::kernels::{Compute, Kernels, Parameter, Unit};
use body::Body;
use head::Head;

/// The layer groups, each with its own rate: the body's early half, its late half, and the head.
pub const GROUPS: usize = 3;

/// All that is needed to lay out a model's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelSpec {
    pub arch: Arch,
    pub layers: Layers,
    pub head: HeadKind,
    pub outputs: usize,
}

/// Which parameters learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    Head,
    /// What fastai calls frozen: only the body's convolutions are held.
    HeadAndNorms,
    Everything,
}

impl Learning {
    pub fn with_body(frozen: bool) -> Self {
        if frozen { Self::HeadAndNorms } else { Self::Everything }
    }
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

    /// A stored model. `seed` decides the dropout, if it goes on training.
    pub fn from_tensors(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        tensors: &Tensors,
    ) -> Result<Self> {
        let stored = weights::stored(tensors);
        Self::load(spec, compute, seed, &stored, &stored)
    }

    fn load(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        body: &VarBuilder,
        head: &VarBuilder,
    ) -> Result<Self> {
        let body = Body::new(spec.arch.topology().cut(spec.layers), body, compute.device())?;
        let head = Head::new(spec.head, (body.features(), spec.outputs), head, compute.device())?;
        Ok(Self { spec, compute: compute.clone(), kernels: compute.kernels(), body, head, seed })
    }

    /// Makes a fresh linear head answer `prior` to every image. The others start as they are.
    pub fn start_at(&mut self, prior: &[f32]) -> Result<()> {
        self.head.start_at(prior)
    }

    /// Whether the body keeps its running statistics while it trains, instead of using the batch's.
    pub fn pin_statistics(&mut self, pinned: bool) {
        self.body.grouped_units().for_each(|(_, unit)| unit.norm.pinned = pinned);
    }

    /// Frees the gradients and the back end's buffers, which are most of training's memory.
    pub fn release_buffers(&mut self) {
        self.kernels = self.compute.kernels();
        let parameters = grouped(&mut self.body, &mut self.head, Learning::Everything);
        parameters.for_each(|(_, parameter)| parameter.gradient = None);
    }

    pub fn kernels(&mut self) -> &mut dyn Kernels {
        &mut *self.kernels
    }

    /// A copy of every parameter and running statistic, as a model file has them.
    pub fn tensors(&self) -> Result<Tensors> {
        let live = self.live_tensors()?.into_iter();
        live.map(|(name, tensor)| Ok((name, to_stored(&tensor)?))).collect()
    }

    /// Leads maps of any kind through the body. `apply` takes a unit, its input and its skip.
    pub fn walk_body<M: Clone>(
        &self,
        images: &M,
        apply: impl FnMut(&Unit, &M, Option<&M>) -> Result<M>,
    ) -> Result<M> {
        self.body.walk(images, apply)
    }

    /// The parameters themselves, which the optimiser's next step changes, and a copy of the
    /// running statistics, on the device. A convolution's weights are kernel x kernel x inputs x
    /// outputs.
    pub fn live_tensors(&self) -> Result<Tensors> {
        let parameters = self.parameters(Learning::Everything);
        let values = parameters.map(|p| Ok((p.name.clone(), p.value.detach())));
        let norms = self.body.units().map(|unit| &unit.norm).chain(self.head.norms());
        let statistics = norms.flat_map(weights::statistics);
        values.chain(statistics.map(|(name, tensor)| Ok((name, tensor.detach().copy()?)))).collect()
    }

    pub fn set_tensors(&mut self, tensors: &Tensors) -> Result<()> {
        *self = Self::from_tensors(self.spec, &self.compute, self.seed, tensors)?;
        Ok(())
    }

    /// All that the body's output depends on, as it lies in memory.
    pub fn body_tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.body.units().flat_map(|Unit { weight, norm, .. }| {
            let [weight, scale, shift] = [weight, &norm.scale, &norm.shift].map(|p| &p.value);
            [weight, scale, shift, &norm.running_mean, &norm.running_variance]
        })
    }

    pub fn parameters(&self, learning: Learning) -> impl Iterator<Item = &Parameter> {
        let units = self.body.units().filter(move |_| learning != Learning::Head);
        let body = units.flat_map(move |Unit { weight, norm, .. }| {
            let weight = (learning == Learning::Everything).then_some(weight);
            [&norm.scale, &norm.shift].into_iter().chain(weight)
        });
        body.chain(self.head.parameters())
    }
}

/// The parameters that learn, each with its layer group.
fn grouped<'a>(
    body: &'a mut Body,
    head: &'a mut Head,
    learning: Learning,
) -> impl Iterator<Item = (usize, &'a mut Parameter)> {
    let units = body.grouped_units().filter(move |_| learning != Learning::Head);
    let body = units.flat_map(move |(group, Unit { weight, norm, .. })| {
        let weight = (learning == Learning::Everything).then_some(weight);
        [&mut norm.scale, &mut norm.shift].into_iter().chain(weight).map(move |it| (group, it))
    });
    body.chain(head.parameters_mut().map(|parameter| (GROUPS - 1, parameter)))
}
