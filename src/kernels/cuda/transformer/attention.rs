//! Self-attention in both directions. The kernels are in `attention.cu`.

use anyhow::Result;
use candle_core::Tensor;

use super::matrix::{Matrix, PACK};
use crate::kernels::Mixer;
use crate::kernels::cuda::Gpu;
use crate::kernels::cuda::program::{TILE, launch};

const _: () = assert!(Mixer::HEAD == TILE);

/// The scores are scaled by 1 / sqrt([`Mixer::HEAD`]).
const SCALE: f32 = 0.125;

#[repr(C)]
struct Heads {
    images: u32,
    tokens: u32,
    padded: u32,
    heads: u32,
}

/// What the backward pass needs.
pub struct Attention {
    tokens: usize,
    images: usize,
    /// All queries, then all keys, then all values.
    operands: Matrix,
    weights: Matrix,
}

impl Heads {
    fn new(images: usize, tokens: usize, heads: usize) -> Self {
        let [images, tokens, padded, heads] =
            [images, tokens, tokens.next_multiple_of(PACK), heads].map(|it| it as u32);
        Self { images, tokens, padded, heads }
    }

    /// Adds any `bias` to a row for each token, and rearranges those into a matrix for each head
    /// and image.
    fn split(gpu: &Gpu, images: usize, rows: &Matrix, bias: Option<&Tensor>) -> Result<Matrix> {
        let heads = Self::new(images, rows.rows / images, rows.columns / TILE);
        let matrices =
            Matrix::blank(gpu, [images * heads.heads as usize, heads.padded as usize, TILE])?;
        let (grid, ..) = matrices.by_packs()?;
        let bias = rows.per_column(bias)?;
        // SAFETY: `heads` has the shape of `rows`, and `matrices` was made to it.
        unsafe { launch!(gpu, "split_heads", grid, heads, rows.address, bias, matrices.address) }?;
        Ok(matrices)
    }
}

impl Attention {
    /// `expanded` has a row for each token of so many `images`, and still lacks its `bias`.
    pub fn forward(
        gpu: &Gpu,
        images: usize,
        expanded: &Matrix,
        bias: &Tensor,
    ) -> Result<(Matrix, Self)> {
        let operands = Heads::split(gpu, images, expanded, Some(bias))?;
        let tokens = expanded.rows / images;
        let [queries, keys, values] = operands.split();
        let scores = Matrix::blank_f32(gpu, [keys.count, keys.rows, keys.rows])?;
        scores.set_product(gpu, SCALE, &queries, &keys.t())?;
        let weights = scores.blank_like(gpu)?;
        let (grid, width, rows) = scores.by_rows()?;
        // SAFETY: both have one shape, and the scores are f32.
        unsafe {
            launch!(
                gpu,
                "softmax",
                grid,
                scores.address,
                weights.address,
                tokens as u32,
                width,
                rows
            )
        }?;
        let attention = Self { tokens, images, operands, weights };
        Ok((attention.join(gpu, &attention.weights.times(gpu, &values)?)?, attention))
    }

    /// Returns the gradient of `expanded`, given that of the output.
    pub fn backward(&self, gpu: &Gpu, gradient: &Matrix) -> Result<Matrix> {
        let Self { images, operands, weights, .. } = self;
        let [queries, keys, values] = operands.split();
        let gradient = Heads::split(gpu, *images, gradient, None)?;
        let of_weights = Matrix::blank_f32(gpu, [keys.count, keys.rows, keys.rows])?;
        of_weights.set_product(gpu, 1.0, &gradient, &values.t())?;
        let of_scores = weights.blank_like(gpu)?;
        let (grid, width, rows) = weights.by_rows()?;
        let [from, slopes, to] = [weights, &of_weights, &of_scores].map(|it| it.address);
        // SAFETY: all three have one shape, and the slopes are f32.
        unsafe { launch!(gpu, "softmax_gradient", grid, from, slopes, to, width, rows) }?;

        let of_operands = operands.blank_like(gpu)?;
        let [of_queries, of_keys, of_values] = of_operands.split();
        of_queries.set_product(gpu, SCALE, &of_scores, &keys)?;
        of_keys.set_product(gpu, SCALE, &of_scores.t(), &queries)?;
        of_values.set_product(gpu, 1.0, &weights.t(), &gradient)?;
        self.join(gpu, &of_operands)
    }

    /// Undoes [`Heads::split`].
    fn join(&self, gpu: &Gpu, matrices: &Matrix) -> Result<Matrix> {
        let heads = Heads::new(self.images, self.tokens, matrices.count / self.images);
        let rows = Matrix::blank(gpu, [1, self.images * self.tokens, heads.heads as usize * TILE])?;
        // SAFETY: `matrices` has the layout that `split` gave these tokens, and `rows` was made to
        // it.
        unsafe {
            launch!(
                gpu,
                "join_heads",
                matrices.by_packs()?.0,
                heads,
                matrices.address,
                rows.address
            )
        }?;
        Ok(rows)
    }
}
