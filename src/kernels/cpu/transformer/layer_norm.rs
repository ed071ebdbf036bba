//! LayerNorm, in both directions. The backward pass works out each token's statistics again.

use anyhow::Result;

use super::matrix::Matrix;
use super::{rows_of, set_gradient};
use crate::kernels::LayerNorm;
use crate::kernels::cpu::isa::{Isa, Wide, vectorised};
use crate::kernels::cpu::planes::{PLANE, Row};

/// A scale and a shift, or the sums for their gradients, with a row for each plane.
pub struct ScaleShift {
    scale: Vec<Row<f32>>,
    shift: Vec<Row<f32>>,
}

/// A token's mean and the reciprocal of its deviation, in every lane.
#[inline(always)]
fn statistics<I: Isa>(isa: I, token: &[Row<I::Element>]) -> [Wide<I>; 2] {
    let share = 1.0 / (token.len() * PLANE) as f32;
    let mut sum: Wide<I> = isa.splat(0.0);
    for row in token {
        for part in 0..I::PARTS {
            sum = sum + isa.load(row, part);
        }
    }
    let mean = isa.splat(sum.sum() * share);
    let mut squares: Wide<I> = isa.splat(0.0);
    for row in token {
        for part in 0..I::PARTS {
            let centred = isa.load(row, part) - mean;
            squares = centred.mul_add(centred, squares);
        }
    }
    [mean, isa.splat((squares.sum() * share + LayerNorm::EPSILON as f32).sqrt().recip())]
}

impl ScaleShift {
    pub fn of(norm: &LayerNorm) -> Result<Self> {
        Ok(Self { scale: rows_of(&norm.scale)?, shift: rows_of(&norm.shift)? })
    }

    pub fn zeros_like(&self) -> Self {
        let zeros = vec![Row::zero(); self.scale.len()];
        Self { scale: zeros.clone(), shift: zeros }
    }

    pub fn forward<I: Isa>(&self, isa: I, tokens: &[Row<I::Element>]) -> Matrix<I::Element> {
        let float = isa.float();
        let planes = self.scale.len();
        let count = tokens.len() / planes;
        let mut output = Matrix::new(None, count, planes);
        let out = &mut *output.rows;
        vectorised!(isa, move || {
            for (index, token) in tokens.chunks(planes).enumerate() {
                let [mean, rstd] = statistics(isa, token);
                for (plane, row) in token.iter().enumerate() {
                    for part in 0..I::PARTS {
                        let normalised = (isa.load(row, part) - mean) * rstd;
                        let scale = float.load(&self.scale[plane], part);
                        let value = normalised.mul_add(scale, float.load(&self.shift[plane], part));
                        isa.store(value, &mut out[plane * count + index], part);
                    }
                }
            }
        });
        output
    }

    /// Adds the gradient of `tokens` to `of_tokens`, and those of the scale and shift to `sums`.
    pub fn backward<I: Isa>(
        &self,
        isa: I,
        tokens: &[Row<I::Element>],
        of_output: &Matrix<I::Element>,
        of_tokens: &mut [Row<I::Element>],
        sums: &mut Self,
    ) {
        let float = isa.float();
        let planes = self.scale.len();
        let of_output = of_output.view();
        let share = 1.0 / (planes * PLANE) as f32;
        vectorised!(isa, move || {
            for (index, (token, out)) in
                tokens.chunks(planes).zip(of_tokens.chunks_mut(planes)).enumerate()
            {
                let [mean, rstd] = statistics(isa, token);
                let [mut total, mut along] = [isa.splat::<4>(0.0); 2];
                for (plane, row) in token.iter().enumerate() {
                    for part in 0..I::PARTS {
                        let normalised = (isa.load(row, part) - mean) * rstd;
                        let gradient = isa.load(of_output.row(index, plane), part);
                        let of_scale = &mut sums.scale[plane];
                        let of_shift = &mut sums.shift[plane];
                        float.store(
                            gradient.mul_add(normalised, float.load(of_scale, part)),
                            of_scale,
                            part,
                        );
                        float.store(gradient + float.load(of_shift, part), of_shift, part);
                        let scaled = gradient * float.load(&self.scale[plane], part);
                        total = total + scaled;
                        along = scaled.mul_add(normalised, along);
                    }
                }
                // Normalising removes what points along a constant, and along the token itself.
                let total = isa.splat(total.sum() * share);
                let along = isa.splat::<4>(along.sum() * share);
                for (plane, (row, out)) in token.iter().zip(out).enumerate() {
                    for part in 0..I::PARTS {
                        let normalised = (isa.load(row, part) - mean) * rstd;
                        let scaled = isa.load(of_output.row(index, plane), part)
                            * float.load(&self.scale[plane], part);
                        let rest = scaled - normalised.mul_add(along, total);
                        isa.store(rest.mul_add(rstd, isa.load(out, part)), out, part);
                    }
                }
            }
        });
    }

    /// Sets the gradients of `norm` from all threads' sums.
    pub fn finish(all: &[&Self], norm: &mut LayerNorm) -> Result<()> {
        let channels = norm.channels();
        let total = |of: fn(&Self) -> &[Row<f32>]| {
            (0..channels).map(move |channel| {
                all.iter().map(|sums| of(sums)[channel / PLANE][channel % PLANE]).sum()
            })
        };
        set_gradient(&mut norm.scale, total(|sums| &sums.scale))?;
        set_gradient(&mut norm.shift, total(|sums| &sums.shift))
    }
}
