//! From images to tokens. The kernel is in `layers.cu`.

use anyhow::Result;
use candle_core::Tensor;

use super::Transformer;
use super::matrix::Matrix;
use crate::kernels::cuda::exchange::Pixels;
use crate::kernels::cuda::program::launch;
use crate::kernels::reference::Reference;
use crate::kernels::{Embedding, Gradient, Kernels, Layer, Phase, Upstream};

#[repr(C)]
struct Cutting {
    image: [i32; 2],
    patch: u32,
    prefix: u32,
    tokens: u32,
    width: u32,
    gains: [f32; 3],
    offsets: [f32; 3],
}

impl Transformer {
    pub(super) fn embed(&mut self, embedding: &Embedding, pixels: &Pixels) -> Result<Tensor> {
        let (images, count, size) = pixels.locate()?;
        let grid = Embedding::grid(size);
        let weights = self.weights(&embedding.patches)?;
        let tokens = Embedding::tokens(grid);
        let patches = Matrix::blank(&self.gpu, [1, count * tokens, weights.columns])?;
        let (threads, packs_in_a_row, packs) = patches.by_packs()?;
        let cutting = Cutting {
            image: [size.height as i32, size.width as i32],
            patch: Embedding::PATCH as u32,
            prefix: Embedding::PREFIX as u32,
            tokens: tokens as u32,
            width: packs_in_a_row,
            gains: pixels.norm.scales(),
            offsets: pixels.norm.shifts(),
        };
        // SAFETY: every patch of the grid lies inside its image, and `packs` counts those of
        // `patches`.
        unsafe {
            launch!(self.gpu, "cut_patches", threads, cutting, images, patches.address, packs)
        }?;

        let constant = self.derived(&embedding.positions, Some(grid), |_| {
            let bias = embedding.patches.bias.value.broadcast_left(grid.area())?.contiguous()?;
            Matrix::of(
                &(embedding.constant(grid)? + bias.pad_with_zeros(0, Embedding::PREFIX, 0)?)?,
            )
        })?;
        let sums =
            self.add_update(&constant, &patches.times(&self.gpu, &weights.t())?, [None; 2])?;
        Ok(sums.reshape((count, tokens, ()))?)
    }

    /// This is left to the reference, since it is little work and no default recipe asks for it.
    pub(super) fn embed_backward(
        &self,
        embedding: &mut Layer,
        Pixels { images, norm }: &Pixels,
        gradient: Tensor,
    ) -> Result<()> {
        let mut reference = Reference::new(self.gpu.device().clone());
        let input = reference.input(images, *norm, Phase::Unfrozen)?;
        let output = reference.forward(embedding, &input, None)?;
        reference.backward(embedding, &output, Gradient::new(gradient), Upstream::Nothing)?;
        Ok(())
    }
}
