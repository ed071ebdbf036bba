//! What a head is given of a body.

use anyhow::Result;
use candle_core::Tensor;

use crate::kernels::Embedding;
use crate::size::Size;

/// A body's output, or its gradient.
pub struct Output {
    /// N x H x W x C.
    pub map: Tensor,
    /// A transformer's descriptions of the whole image, each N x C: the mean of the patches after
    /// each tapped block, and then the class token.
    pub summaries: Vec<Tensor>,
}

impl Output {
    /// Splits a transformer's last `tokens` into the class token and a map over the `grid` of
    /// patches.
    pub(super) fn of_tokens(
        tokens: &Tensor,
        grid: Size,
        mut summaries: Vec<Tensor>,
    ) -> Result<Self> {
        let (count, _, channels) = tokens.dims3()?;
        summaries.push(tokens.narrow(1, 0, 1)?.contiguous()?.squeeze(1)?);
        let patches = tokens.narrow(1, Embedding::PREFIX, grid.area())?.contiguous()?;
        Ok(Self { map: patches.reshape((count, grid.height, grid.width, channels))?, summaries })
    }

    /// Takes the gradient of [`Self::of_tokens`] back to the tokens. What is left of `summaries`
    /// belongs to the tapped blocks.
    pub(super) fn take_tokens(&mut self) -> Result<Tensor> {
        let patches = self.map.flatten(1, 2)?;
        let prefix = match self.summaries.pop() {
            Some(class) => class.unsqueeze(1)?.pad_with_zeros(1, 0, Embedding::REGISTERS)?,
            None => return Ok(patches.pad_with_zeros(1, Embedding::PREFIX, 0)?),
        };
        Ok(Tensor::cat(&[prefix.contiguous()?, patches], 1)?)
    }
}

/// Each token's share in the mean of the patches.
pub fn patch_shares(tokens: usize) -> Vec<f32> {
    let share = 1.0 / (tokens - Embedding::PREFIX) as f32;
    (0..tokens).map(|token| if token < Embedding::PREFIX { 0.0 } else { share }).collect()
}

fn shares_like(tokens: &Tensor) -> Result<Tensor> {
    let count = tokens.dim(1)?;
    Ok(Tensor::from_vec(patch_shares(count), (1, count), tokens.device())?)
}

/// Averages the patches of N x tokens x C into N x C.
pub(super) fn mean_patch(tokens: &Tensor) -> Result<Tensor> {
    Ok(shares_like(tokens)?.broadcast_matmul(tokens)?.squeeze(1)?)
}

/// Returns the gradient of tokens that have the shape of `like`, given that of their
/// [`mean_patch`].
pub(super) fn mean_patch_backward(like: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    Ok(shares_like(like)?.t()?.broadcast_mul(&gradient.unsqueeze(1)?)?)
}
