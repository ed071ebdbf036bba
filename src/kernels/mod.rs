//! The body's arithmetic, behind one trait: `reference` in candle's own operations, and the
//! tuned `cpu` and `cuda` back ends.

mod choice;
mod compute;
mod conv_bn;
mod cpu;
#[cfg_attr(not(feature = "cuda"), path = "no_cuda.rs")]
#[cfg_attr(feature = "cuda", expect(unsafe_code, reason = "NVIDIA's libraries are C"))]
mod cuda;
mod host;
mod job;
mod layer;
mod parameter;
mod pixels;
mod profile;
mod reference;
mod starting;
mod threads;
mod transformer;
mod update;
pub mod verify;

use std::any::Any;
use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;

pub use choice::{ComputeOptions, DeviceChoice, Format, KernelChoice, Precision};
pub use compute::Compute;
use compute::Faults;
pub use conv_bn::{BatchNorm, Conv, ConvBn};
pub(crate) use cpu::VECTORS;
pub use host::{keep_freed_memory, read as read_values, transpose};
pub(crate) use job::on_pool;
pub use job::{Backlog, Images, Input, Job, JobKind, Pending, Work};
pub use layer::Layer;
pub use parameter::{Parameter, Role};
pub use pixels::PixelNorm;
pub use profile::{Pass, Profile, Timing};
pub use starting::Starting;
pub use threads::{confine_candle, use_threads};
pub use transformer::{Branch, Embedding, LayerNorm, Linear, Mixer};
pub use update::{Tracked, Update};

/// What a pass through the body is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Phase {
    /// Training in which only the normalisation learns.
    Frozen,
    /// Training every weight.
    Unfrozen,
    /// Forward only, with the running statistics.
    Infer,
}

/// A batch of feature maps in a back end's own form. While training, it also holds what the
/// backward pass of the layer that made it needs.
#[derive(Clone)]
pub struct Map(Arc<dyn Any + Send + Sync>);

/// The loss's gradient with respect to a [`Map`], in a back end's own form.
pub struct Gradient(Box<dyn Any + Send + Sync>);

const FOREIGN: &str = "a value goes back to the back end that made it";

impl Map {
    fn new(map: impl Any + Send + Sync) -> Self {
        Self(Arc::new(map))
    }

    fn open<T: Any>(&self) -> &T {
        self.get().expect(FOREIGN)
    }

    fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl Gradient {
    fn new(gradient: impl Any + Send + Sync) -> Self {
        Self(Box::new(gradient))
    }

    fn open<T: Any>(self) -> T {
        *self.0.downcast().expect(FOREIGN)
    }
}

/// What a layer's backward pass owes to the layer's input.
pub enum Upstream {
    /// It owes nothing, since nothing before this layer learns.
    Nothing,
    /// It owes its own share of the gradient, which another layer will complete.
    Share,
    /// It owes the whole gradient: its own share, plus that of the input's other reader if it has
    /// one.
    Whole(Option<Gradient>),
}

/// The gradients of a layer's two inputs.
pub struct Gradients {
    pub input: Option<Gradient>,
    /// This goes to the shortcut's layer. Where the skip is the block's own input, it is one share
    /// of that input's gradient.
    pub skip: Option<Gradient>,
}

/// A back end. It owns its packed weights and its buffers, so it is free to fuse and transform.
pub trait Kernels: Send {
    /// Does a job, or queues it.
    fn run(&mut self, job: Job) -> Result<Pending>;

    /// Normalises N x H x W x 3 bytes, and begins a pass.
    fn input(&mut self, images: &Tensor, norm: PixelNorm, phase: Phase) -> Result<Map>;

    /// Applies a layer. A [`ConvBn`] adds `skip` before its ReLU, and in training also moves its
    /// running statistics, unless they are pinned.
    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map>;

    /// Hands a map over to candle, in f32: as N x H x W x C or, for a transformer, N x tokens x C.
    fn output(&mut self, map: &Map) -> Result<Tensor>;

    /// Copies a transformer's map into the smallest tensor that loses nothing. Only its first
    /// dimension, the images, means anything to the caller.
    fn keep(&mut self, map: &Map) -> Result<Tensor> {
        self.output(map)
    }

    /// Begins a pass from a map that [`Self::keep`] returned.
    fn resume(&mut self, kept: &Tensor, phase: Phase) -> Result<Map>;

    /// Takes the gradient of [`Self::output`] back from candle.
    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient>;

    /// Sets the gradients of the parameters of `layer`, which made `output`.
    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients>;

    /// Pools N x H x W x C into N x 2C, as two of the heads do first: each channel's largest value,
    /// then its mean.
    fn concat_pool(&self, map: &Tensor) -> Result<Tensor>;

    /// Turns `map` into its gradient, given what [`Self::concat_pool`] made of it and the gradient
    /// of that. The first of several equal values takes the maximum's gradient, as in PyTorch;
    /// candle's `max` would hand it to each of them.
    fn concat_pool_gradient(
        &self,
        map: Tensor,
        pooled: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor>;

    /// Applies a head's BatchNorm to features x N, in a way that autograd can follow.
    fn normalise_features(
        &self,
        norm: &BatchNorm,
        input: &Tensor,
        training: bool,
    ) -> Result<Tensor> {
        reference::normalise_features(norm, input, training)
    }

    /// Returns the latest backward pass's gradient of `parameter`, in f32 and in the value's
    /// layout.
    fn gradient(&self, parameter: &Parameter) -> Result<Tensor> {
        parameter.gradient().cloned()
    }

    /// Applies AdamW in place. `updates` is an [`Update::table`] with a row for each parameter.
    fn update(&mut self, parameters: &mut [Tracked], updates: &Tensor) -> Result<()>;

    /// The back end's record of where its time goes.
    fn profile(&mut self) -> &mut Profile;

    /// Measures the most floating-point operations per second that this back end can reach.
    fn peak(&self) -> Option<f64> {
        None
    }
}
