//! Half of a block, and a LayerNorm by itself, in both directions. The kernels are in `layers.cu`.

use anyhow::Result;
use candle_core::Tensor;

use super::Transformer;
use super::attention::Attention;
use super::matrix::{Matrix, or_null};
use crate::kernels::cuda::memory::{address, blank};
use crate::kernels::cuda::program::launch;
use crate::kernels::{Branch, LayerNorm, Linear, Mixer, Phase};

/// What a branch's backward pass needs, beside its input.
pub struct Kept {
    normalised: Matrix,
    mixing: Mixing,
    mixed: Matrix,
    /// The second linear layer's output, before its bias is added.
    update: Matrix,
}

enum Mixing {
    Attention(Attention),
    /// GELU keeps its input, before the bias is added.
    Gelu(Matrix),
}

/// Where a LayerNorm writes. Either has the shape of its input.
enum Output<'a> {
    Rounded(&'a Matrix),
    Exact(&'a Tensor),
}

impl Transformer {
    pub(super) fn branch(&mut self, branch: &Branch, input: &Tensor) -> Result<(Tensor, Kept)> {
        let Branch { norm, expand, mixer, project, gain } = branch;
        let gpu = &*self.gpu.clone();
        let stream = Matrix::of(input)?;
        let normalised = stream.blank_like(gpu)?;
        self.layer_norm(norm, &stream, Output::Rounded(&normalised))?;
        let expanded = normalised.times(gpu, &self.weights(expand)?.t())?;
        let bias = &expand.bias.value;
        let (mixed, mixing) = match mixer {
            Mixer::Attention => {
                let (mixed, attention) = Attention::forward(gpu, input.dim(0)?, &expanded, bias)?;
                (mixed, Mixing::Attention(attention))
            }
            Mixer::Gelu => {
                let mixed = expanded.blank_like(gpu)?;
                let (grid, width, packs) = expanded.by_packs()?;
                let bias = expanded.per_column(Some(bias))?;
                // SAFETY: both matrices have one shape, and the bias has a value for each column.
                unsafe {
                    launch!(gpu, "gelu", grid, expanded.address, bias, mixed.address, width, packs)
                }?;
                (mixed, Mixing::Gelu(expanded))
            }
        };
        let update = mixed.times(gpu, &self.weights(project)?.t())?;
        let terms = [Some(&gain.value), Some(&project.bias.value)];
        let output = self.add_update(&stream, &update, terms)?.reshape(input.shape())?;
        Ok((output, Kept { normalised, mixing, mixed, update }))
    }

    /// Returns the input's gradient, given the output's. It also sets those of the parameters that
    /// learn.
    pub(super) fn branch_backward(
        &mut self,
        Branch { norm, expand, project, gain, .. }: &mut Branch,
        input: &Tensor,
        Kept { normalised, mixing, mixed, update }: &Kept,
        gradient: &Tensor,
        phase: Phase,
    ) -> Result<Tensor> {
        let gpu = &*self.gpu.clone();
        let learns = phase == Phase::Unfrozen;
        let of_update = update.blank_like(gpu)?;
        let (grid, width, packs) = update.by_packs()?;
        let of_gain = learns.then(|| update.blank_like(gpu)).transpose()?;
        // SAFETY: each operand was made to the shape of `update`, or is checked against it.
        unsafe {
            launch!(
                gpu,
                "update_gradient",
                grid,
                update.per_value(Some(gradient))?,
                update.address,
                update.per_column(Some(&gain.value))?,
                update.per_column(Some(&project.bias.value))?,
                of_update.address,
                or_null(of_gain.as_ref()),
                width,
                packs
            )
        }?;
        gain.gradient = of_gain.map(|shares| self.column_sums(&shares)).transpose()?;
        let of_mixed = self.linear_backward(project, learns.then_some(mixed), &of_update)?;
        let of_expanded = match mixing {
            Mixing::Attention(attention) => attention.backward(gpu, &of_mixed)?,
            Mixing::Gelu(input) => {
                let (grid, width, packs) = input.by_packs()?;
                let bias = input.per_column(Some(&expand.bias.value))?;
                // SAFETY: `of_mixed` is the gradient of a matrix that was made to the input's
                // shape.
                unsafe {
                    launch!(
                        gpu,
                        "gelu_gradient",
                        grid,
                        input.address,
                        bias,
                        of_mixed.address,
                        width,
                        packs
                    )
                }?;
                of_mixed
            }
        };
        let of_normalised =
            self.linear_backward(expand, learns.then_some(normalised), &of_expanded)?;
        self.layer_norm_backward(norm, input, &of_normalised, Some(gradient))
    }

    /// Returns `base + gain * (update + bias)`, with `base` repeated as needed. The gain and the
    /// bias are optional.
    pub(super) fn add_update(
        &self,
        base: &Matrix,
        update: &Matrix,
        [gain, bias]: [Option<&Tensor>; 2],
    ) -> Result<Tensor> {
        let sums = blank(&self.gpu, &[update.rows, update.columns])?;
        let (grid, width, packs) = update.by_packs()?;
        let (.., period) = base.by_packs()?;
        let gain = update.per_column(gain)?;
        let bias = update.per_column(bias)?;
        let [base, update, out] = [base.address, update.address, address(&sums)?];
        // SAFETY: `base` is read within its `period`, and the others follow the shape of `update`.
        unsafe {
            launch!(
                self.gpu,
                "add_update",
                grid,
                base,
                period,
                update,
                gain,
                bias,
                out,
                width,
                packs
            )
        }?;
        Ok(sums)
    }

    /// Returns the input's gradient. Given the `input`, it also sets those of the weights and the
    /// bias.
    fn linear_backward(
        &mut self,
        linear: &mut Linear,
        input: Option<&Matrix>,
        gradient: &Matrix,
    ) -> Result<Matrix> {
        if let Some(input) = input {
            linear.weight.gradient = Some(gradient.t().times_exactly(&self.gpu, input)?);
            linear.bias.gradient = Some(self.column_sums(gradient)?);
        }
        let weights = self.weights(linear)?;
        gradient.times(&self.gpu, &weights)
    }

    pub(super) fn normalise(&self, norm: &LayerNorm, input: &Tensor) -> Result<Tensor> {
        let output = blank(&self.gpu, input.dims())?;
        self.layer_norm(norm, &Matrix::of(input)?, Output::Exact(&output))?;
        Ok(output)
    }

    pub(super) fn normalise_backward(
        &mut self,
        norm: &mut LayerNorm,
        input: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        self.layer_norm_backward(norm, input, &Matrix::rounded(&self.gpu, gradient)?, None)
    }

    fn layer_norm(
        &self,
        LayerNorm { scale, shift }: &LayerNorm,
        input: &Matrix,
        output: Output,
    ) -> Result<()> {
        let (grid, width, rows) = input.by_rows()?;
        let scale = input.per_column(Some(&scale.value))?;
        let shift = input.per_column(Some(&shift.value))?;
        let [rounded, exact] = match output {
            Output::Rounded(matrix) => [matrix.address, 0],
            Output::Exact(tensor) => [0, input.per_value(Some(tensor))?],
        };
        // SAFETY: the output has the input's shape, and the parameters have its width.
        unsafe {
            launch!(
                self.gpu,
                "layer_norm",
                grid,
                input.address,
                scale,
                shift,
                rounded,
                exact,
                width,
                rows
            )
        }
    }

    /// Returns the input's gradient, plus any that goes round the layer.
    fn layer_norm_backward(
        &mut self,
        LayerNorm { scale, shift }: &mut LayerNorm,
        input: &Tensor,
        gradient: &Matrix,
        bypass: Option<&Tensor>,
    ) -> Result<Tensor> {
        let of_input = blank(&self.gpu, input.dims())?;
        let of_scale = gradient.blank_like(&self.gpu)?;
        let (grid, width, rows) = gradient.by_rows()?;
        // SAFETY: each operand was made to the gradient's shape, or is checked against it.
        unsafe {
            launch!(
                self.gpu,
                "layer_norm_gradient",
                grid,
                gradient.per_value(Some(input))?,
                gradient.per_column(Some(&scale.value))?,
                gradient.address,
                gradient.per_value(bypass)?,
                address(&of_input)?,
                of_scale.address,
                width,
                rows
            )
        }?;
        scale.gradient = Some(self.column_sums(&of_scale)?);
        shift.gradient = Some(self.column_sums(gradient)?);
        Ok(of_input)
    }
}
