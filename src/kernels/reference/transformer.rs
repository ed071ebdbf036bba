//! A transformer's layers, in candle's operations. Maps are N x tokens x channels.
//!
//! Candle's own `LayerNorm` and `softmax_last_dim` have no backward pass, and would cut the graph
//! without an error.

use anyhow::Result;
use candle_core::{D, Tensor};

use super::Values;
use crate::kernels::{Branch, Embedding, LayerNorm, Linear, Mixer};
use crate::size::Size;

pub fn embed(embedding: &Embedding, values: &Values, images: &Tensor) -> Result<Tensor> {
    const PATCH: usize = Embedding::PATCH;
    let (count, height, width, colours) = images.dims4()?;
    let grid = Embedding::grid(Size::new(height, width));
    let patches = (images.narrow(1, 0, grid.height * PATCH)?.narrow(2, 0, grid.width * PATCH)?)
        .reshape((count * grid.height, PATCH, grid.width, PATCH * colours))?
        .transpose(1, 2)?
        .reshape((count, grid.area(), ()))?;
    let tokens = linear(&embedding.patches, values, &patches)?;
    let Embedding { class, registers, positions, .. } = embedding;
    let constant =
        Embedding::constant_of([class, registers, positions].map(|it| values.of(it)), grid)?;
    Ok(tokens.pad_with_zeros(1, Embedding::PREFIX, 0)?.broadcast_add(&constant)?)
}

pub fn branch(branch: &Branch, values: &Values, input: &Tensor) -> Result<Tensor> {
    let expanded = linear(&branch.expand, values, &normalise(&branch.norm, values, input)?)?;
    let mixed = match branch.mixer {
        Mixer::Attention => attend(&expanded)?,
        Mixer::Gelu => expanded.gelu_erf()?,
    };
    let projected = linear(&branch.project, values, &mixed)?;
    Ok((projected.broadcast_mul(values.of(&branch.gain))? + input)?)
}

pub fn normalise(norm: &LayerNorm, values: &Values, input: &Tensor) -> Result<Tensor> {
    let centred = input.broadcast_sub(&input.mean_keepdim(D::Minus1)?)?;
    let deviation = (centred.sqr()?.mean_keepdim(D::Minus1)? + LayerNorm::EPSILON)?.sqrt()?;
    let scaled = centred.broadcast_div(&deviation)?.broadcast_mul(values.of(&norm.scale))?;
    Ok(scaled.broadcast_add(values.of(&norm.shift))?)
}

fn linear(linear: &Linear, values: &Values, input: &Tensor) -> Result<Tensor> {
    let (count, tokens, _) = input.dims3()?;
    let products = input.flatten_to(1)?.matmul(&values.of(&linear.weight).t()?)?;
    Ok(products.broadcast_add(values.of(&linear.bias))?.reshape((count, tokens, ()))?)
}

fn attend(expanded: &Tensor) -> Result<Tensor> {
    let (count, tokens, width) = expanded.dims3()?;
    let heads = width / 3 / Mixer::HEAD;
    let by_head = expanded.reshape((count, tokens, 3 * heads, Mixer::HEAD))?.transpose(1, 2)?;
    let part = |index: usize| by_head.narrow(1, index * heads, heads)?.contiguous();
    let scores = (part(0)? / (Mixer::HEAD as f64).sqrt())?.matmul(&part(1)?.t()?)?;
    let attended = candle_nn::ops::softmax(&scores, D::Minus1)?.matmul(&part(2)?)?;
    Ok(attended.transpose(1, 2)?.reshape((count, tokens, ()))?)
}
