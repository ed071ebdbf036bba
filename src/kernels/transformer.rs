//! A vision transformer's layers. Between them an image is a list of tokens: the class token, the
//! registers, and then the patches row by row.

use anyhow::Result;
use candle_core::{Device, Tensor};

use super::Parameter;
use crate::size::Size;

/// `input` times the transpose of `weight`, plus `bias`.
pub struct Linear {
    pub weight: Parameter,
    pub bias: Parameter,
}

impl Linear {
    pub fn outputs(&self) -> usize {
        self.bias.value.elem_count()
    }

    pub fn inputs(&self) -> usize {
        self.weight.value.elem_count() / self.outputs()
    }

    /// The floating-point operations that it spends on so many tokens.
    pub(super) fn flops(&self, tokens: usize) -> f64 {
        2.0 * self.weight.value.elem_count() as f64 * tokens as f64
    }
}

/// Normalises each token over its channels.
pub struct LayerNorm {
    pub scale: Parameter,
    pub shift: Parameter,
}

impl LayerNorm {
    pub const EPSILON: f64 = 1e-6;

    pub fn channels(&self) -> usize {
        self.scale.value.elem_count()
    }
}

/// Half of a block: `x + gain * project(mixer(expand(norm(x))))`.
pub struct Branch {
    pub norm: LayerNorm,
    pub expand: Linear,
    pub mixer: Mixer,
    pub project: Linear,
    /// LayerScale, with a value for each channel.
    pub gain: Parameter,
}

/// What stands between a branch's two linear layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mixer {
    /// Self-attention. It reads all heads' queries, then their keys, then their values.
    Attention,
    /// The exact GELU, by the error function.
    Gelu,
}

impl Mixer {
    /// The channels of an attention head.
    pub const HEAD: usize = 64;
}

/// The patch embedding, which turns images into tokens.
pub struct Embedding {
    /// Reads a patch's pixels row by row.
    pub patches: Linear,
    /// 1 x 1 x channels.
    pub class: Parameter,
    /// 1 x [`Self::REGISTERS`] x channels.
    pub registers: Parameter,
    /// 1 x cells x channels, over the square grid that the weights were trained on.
    pub positions: Parameter,
}

impl Embedding {
    /// A patch's side, in pixels.
    pub const PATCH: usize = 14;
    pub const REGISTERS: usize = 4;
    /// The tokens before the first patch.
    pub const PREFIX: usize = 1 + Self::REGISTERS;

    /// Returns the grid of an image's patches. Pixels beyond the last whole one are not read.
    pub fn grid(image: Size) -> Size {
        Size::new(image.height / Self::PATCH, image.width / Self::PATCH)
    }

    pub fn tokens(grid: Size) -> usize {
        Self::PREFIX + grid.area()
    }

    /// The part of the tokens that is the same for every image, as tokens x channels.
    pub fn constant(&self, grid: Size) -> Result<Tensor> {
        Self::constant_of([&self.class, &self.registers, &self.positions].map(|it| &it.value), grid)
    }

    /// Computes [`Self::constant`] from tensors that autograd may follow.
    pub(super) fn constant_of(
        [class, registers, positions]: [&Tensor; 3],
        grid: Size,
    ) -> Result<Tensor> {
        let (_, cells, channels) = positions.dims3()?;
        let side = cells.isqrt();
        let resize = |to: usize| bicubic(side, to, positions.device());
        let rows = resize(grid.height)?.matmul(&positions.reshape((side, side * channels))?)?;
        let columns = resize(grid.width)?.broadcast_left(grid.height)?.contiguous()?;
        let positions = columns.matmul(&rows.reshape((grid.height, side, channels))?)?;
        Ok(Tensor::cat(&[class.squeeze(0)?, registers.squeeze(0)?, positions.flatten_to(1)?], 0)?)
    }
}

/// The `to` x `from` weights of PyTorch's antialiased bicubic resizing, which timm moves the
/// positions to another grid with.
fn bicubic(from: usize, to: usize, device: &Device) -> Result<Tensor> {
    let keys = |distance: f64| match distance.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
        _ => 0.0,
    };
    let step = from as f64 / to as f64;
    let weights = (0..to).flat_map(|target| {
        let centre = (target as f64 + 0.5) * step;
        let row = (0..from).map(move |source| keys((source as f64 + 0.5 - centre) / step.max(1.0)));
        let total: f64 = row.clone().sum();
        row.map(move |weight| (weight / total) as f32)
    });
    Ok(Tensor::from_vec(weights.collect(), (to, from), device)?)
}
