//! The three places at which a batch can enter the network.

use anyhow::{Context, Result, bail};
use candle_core::Tensor;

use super::body::Midway;
use crate::kernels::{Images, Input, Kernels, Phase, PixelNorm};
use crate::size::Size;

#[derive(Clone)]
pub enum Batch<'a> {
    Images(Images<'a>),
    Activations(Activations),
    /// The result of [`Model::features`](super::Model::features).
    Features(Tensor),
}

/// Images as a transformer's first blocks left them.
#[derive(Clone)]
pub struct Activations {
    /// These are in the back end's own form, which [`Kernels::keep`] gives.
    pub(super) tokens: Tensor,
    pub(super) summaries: Vec<Tensor>,
    /// The blocks that they have been through.
    pub(super) block: usize,
    /// The size of the images.
    pub(super) size: Size,
}

impl Activations {
    /// Takes one image out of the batch, without copying.
    pub fn image(&self, index: usize) -> Result<Self> {
        self.map(|tensor| tensor.narrow(0, index, 1))
    }

    /// Copies the values, so that one image no longer keeps its whole batch in memory.
    pub fn copy(&self) -> Result<Self> {
        self.map(Tensor::force_contiguous)
    }

    fn map(&self, change: impl Fn(&Tensor) -> candle_core::Result<Tensor>) -> Result<Self> {
        let summaries = self.summaries.iter().map(&change).collect::<Result<_, _>>()?;
        Ok(Self { tokens: change(&self.tokens)?, summaries, ..*self })
    }

    /// Concatenates `parts` into one batch.
    pub fn join(parts: &[Self]) -> Result<Self> {
        let first = parts.first().context("a batch has no images")?;
        let join =
            |of: &dyn Fn(&Self) -> &Tensor| Tensor::cat(&Vec::from_iter(parts.iter().map(of)), 0);
        let summaries =
            (0..first.summaries.len()).map(|index| join(&|part| &part.summaries[index]));
        Ok(Self {
            tokens: join(&|part| &part.tokens)?,
            summaries: summaries.collect::<Result<_, _>>()?,
            ..*first
        })
    }
}

impl<'a> Batch<'a> {
    /// The batch as a job's input.
    pub(super) fn input(&self) -> Input<'a> {
        match self {
            Self::Images(images) => Input::Images(*images),
            Self::Activations(Activations { tokens: numbers, .. }) | Self::Features(numbers) => {
                Input::Numbers(numbers.clone())
            }
        }
    }

    /// Begins a pass through the body, given [`Self::input`] on the device. It also returns the
    /// images' size.
    pub(super) fn enter(
        &self,
        kernels: &mut dyn Kernels,
        input: &Tensor,
        norm: PixelNorm,
        phase: Phase,
    ) -> Result<(Midway, Size)> {
        match self {
            Self::Images(images) => {
                let map = kernels.input(input, norm, phase)?;
                Ok((Midway { map, block: 0, summaries: Vec::new() }, images.size))
            }
            Self::Activations(Activations { summaries, block, size, .. }) => {
                let map = kernels.resume(input, phase)?;
                Ok((Midway { map, block: *block, summaries: summaries.clone() }, *size))
            }
            Self::Features(_) => bail!("features are past the body"),
        }
    }
}
