//! The body's arithmetic, behind one trait: `reference` in candle's own operations, and the
//! tuned `cpu` back end.
#![allow(unsafe_code)]

mod compute;
pub mod concat_pool;
mod cpu;
mod host;
mod profile;
mod reference;
mod size;
mod unit;
pub mod verify;

use std::any::Any;
use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;

pub use compute::{Compute, ComputeOptions, DeviceChoice, KernelChoice, Precision, use_threads};
pub(crate) use cpu::VECTORS;
pub use host::{keep_freed_memory, transpose};
pub use profile::{Pass, Profile, Timing};
pub use size::Size;
pub use unit::{Conv, Norm, Parameter, Unit};

/// ImageNet's mean of each colour, on a scale of 0 to 1.
pub const PIXEL_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
/// ImageNet's standard deviation of each colour.
pub const PIXEL_DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A batch as the loader makes it: `count` x height x width x RGB bytes.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub pixels: &'a [u8],
    pub count: usize,
    pub size: Size,
}

/// What a pass through the body is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Phase {
    /// Training with fixed convolution weights; the normalisation still learns.
    Frozen,
    /// Training every weight.
    Unfrozen,
    /// Forward only, with the running statistics.
    Infer,
}

/// A batch of feature maps in a back end's own form. While training, it also holds what the
/// backward pass of the unit that made it needs.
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
        self.0.downcast_ref().expect(FOREIGN)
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

/// What a unit's backward pass owes to the unit's input.
pub enum Upstream {
    /// Nothing: the input is the images.
    Nothing,
    /// This unit's share of the gradient, which another unit will complete.
    Share,
    /// The whole gradient: this unit's share, plus that of the input's other reader if it has one.
    Whole(Option<Gradient>),
}

/// The gradients of a unit's two inputs.
pub struct Gradients {
    pub input: Option<Gradient>,
    /// For the shortcut's unit or, where the skip is the block's own input, a share of its gradient.
    pub skip: Option<Gradient>,
}

/// One AdamW update of one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub rate: f32,
    pub weight_decay: f32,
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    /// Counted from 1.
    pub step: u64,
}

impl Update {
    /// What the two moments are divided by, to undo their start at zero.
    fn bias_corrections(&self) -> [f32; 2] {
        [self.beta1, self.beta2].map(|beta| (1.0 - f64::from(beta).powf(self.step as f64)) as f32)
    }
}

/// A back end. It owns its packed weights and its buffers, so it is free to fuse and transform.
pub trait Kernels: Send {
    /// Normalises a batch's bytes, and begins a pass.
    fn input(&mut self, images: Images, phase: Phase) -> Result<Map>;

    /// Convolves, normalises, adds `skip`, rectifies and pools, as far as the unit does each.
    /// Training also moves the unit's running statistics, unless they are pinned.
    fn forward(&mut self, unit: &Unit, input: &Map, skip: Option<&Map>) -> Result<Map>;

    /// Hands a map over to candle, as N x H x W x C in f32.
    fn output(&mut self, map: &Map) -> Result<Tensor>;

    /// Takes the gradient of [`Self::output`] back from candle.
    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient>;

    /// Sets the gradients of the parameters of `unit`, which made `output`.
    fn backward(
        &mut self,
        unit: &mut Unit,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients>;

    /// Applies AdamW to a parameter and its two moments, in place.
    fn update(
        &mut self,
        parameter: &mut Parameter,
        moments: &[Tensor; 2],
        update: Update,
    ) -> Result<()>;

    /// The back end's record of where its time goes.
    fn profile(&mut self) -> &mut Profile;

    /// Measures the most floating-point operations per second that this back end can reach.
    fn peak(&self) -> Option<f64> {
        None
    }
}
