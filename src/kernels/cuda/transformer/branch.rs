//! Half of a block, and a LayerNorm by itself, in both directions. The kernels are in `layers.cu`.

use anyhow::Result;
use candle_core::Tensor;

use super::Transformer;
use super::attention::Attention;
use super::matrix::{Matrix, or_null};
use crate::kernels::cuda::memory::{Address, address, blank};
use crate::kernels::cuda::program::launch;
use crate::kernels::{Branch, LayerNorm, Linear, Mixer, Phase};

const NULL: Address = 0;

/// What a branch's backward pass needs, beside its input.
pub struct Kept {
    normalised: Matrix,
    mixing: Mixing,
    mixed: Matrix,
    /// Without its bias.
    update: Matrix,
}

enum Mixing {
    Attention(Attention),
    /// Its input, without the bias.
    Gelu(Matrix),
}

impl Transformer {
    pub(super) fn branch(&mut self, branch: &Branch, input: &Tensor) -> Result<(Tensor, Kept)> {
        let Branch { norm, expand, mixer, project, gain } = branch;
        let (gpu, stream) = (&*self.gpu.clone(), Matrix::of(input)?);
        let normalised = stream.blank_like(gpu)?;
        self.layer_norm(norm, &stream, [normalised.address, NULL])?;
        let (expanded, bias) =
            (normalised.times(gpu, &self.weights(expand)?.t())?, address(&expand.bias.value)?);
        let (mixed, mixing) = match mixer {
            Mixer::Attention => {
                let (mixed, attention) = Attention::forward(gpu, input.dim(0)?, &expanded, bias)?;
                (mixed, Mixing::Attention(attention))
            }
            Mixer::Gelu => {
                let (mixed, (grid, width, packs)) =
                    (expanded.blank_like(gpu)?, expanded.by_packs()?);
                launch!(gpu, "gelu", grid, expanded.address, bias, mixed.address, width, packs)?;
                (mixed, Mixing::Gelu(expanded))
            }
        };
        let update = mixed.times(gpu, &self.weights(project)?.t())?;
        let terms = [address(&gain.value)?, address(&project.bias.value)?];
        let output = self.add_update(&stream, &update, terms)?.reshape(input.shape())?;
        Ok((output, Kept { normalised, mixing, mixed, update }))
    }

    /// The input's gradient, given the output's. It also sets those of the parameters that learn.
    pub(super) fn branch_backward(
        &mut self,
        Branch { norm, expand, project, gain, .. }: &mut Branch,
        (input, Kept { normalised, mixing, mixed, update }): (&Tensor, &Kept),
        gradient: &Tensor,
        phase: Phase,
    ) -> Result<Tensor> {
        let (gpu, learns) = (&*self.gpu.clone(), phase == Phase::Unfrozen);
        let (of_update, (grid, width, packs)) = (update.blank_like(gpu)?, update.by_packs()?);
        let of_gain = learns.then(|| update.blank_like(gpu)).transpose()?;
        launch!(
            gpu,
            "update_gradient",
            grid,
            address(gradient)?,
            update.address,
            address(&gain.value)?,
            address(&project.bias.value)?,
            of_update.address,
            or_null(of_gain.as_ref()),
            width,
            packs
        )?;
        gain.gradient = of_gain.map(|shares| self.column_sums(&shares)).transpose()?;
        let of_mixed = self.linear_backward(project, learns.then_some(mixed), &of_update)?;
        let of_expanded = match mixing {
            Mixing::Attention(attention) => attention.backward(gpu, &of_mixed)?,
            Mixing::Gelu(input) => {
                let ((grid, width, packs), bias) =
                    (input.by_packs()?, address(&expand.bias.value)?);
                launch!(
                    gpu,
                    "gelu_gradient",
                    grid,
                    input.address,
                    bias,
                    of_mixed.address,
                    width,
                    packs
                )?;
                of_mixed
            }
        };
        let of_normalised =
            self.linear_backward(expand, learns.then_some(normalised), &of_expanded)?;
        self.layer_norm_backward(norm, input, &of_normalised, address(gradient)?)
    }

    /// `base`, repeated as needed, plus gain times the sum of `update` and bias. Those may be null.
    pub(super) fn add_update(
        &self,
        base: &Matrix,
        update: &Matrix,
        [gain, bias]: [Address; 2],
    ) -> Result<Tensor> {
        let sums = blank(&self.gpu, &[update.rows, update.columns])?;
        let ((grid, width, packs), (.., period)) = (update.by_packs()?, base.by_packs()?);
        let [base, update, out] = [base.address, update.address, address(&sums)?];
        launch!(self.gpu, "add_update", grid, base, period, update, gain, bias, out, width, packs)?;
        Ok(sums)
    }

    /// The input's gradient. Given the `input`, it also sets those of the weights and the bias.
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
        self.layer_norm(norm, &Matrix::of(input)?, [NULL, address(&output)?])?;
        Ok(output)
    }

    pub(super) fn normalise_backward(
        &mut self,
        norm: &mut LayerNorm,
        input: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        self.layer_norm_backward(norm, input, &Matrix::rounded(&self.gpu, gradient)?, NULL)
    }

    fn layer_norm(
        &self,
        LayerNorm { scale, shift }: &LayerNorm,
        input: &Matrix,
        [rounded, exact]: [Address; 2],
    ) -> Result<()> {
        let (grid, width, rows) = input.by_rows()?;
        let [input, scale, shift] = [input.address, address(&scale.value)?, address(&shift.value)?];
        launch!(self.gpu, "layer_norm", grid, input, scale, shift, rounded, exact, width, rows)
    }

    /// The input's gradient, plus the one that goes round the layer if `bypass` is not null.
    fn layer_norm_backward(
        &mut self,
        LayerNorm { scale, shift }: &mut LayerNorm,
        input: &Tensor,
        gradient: &Matrix,
        bypass: Address,
    ) -> Result<Tensor> {
        let (of_input, of_scale) =
            (blank(&self.gpu, input.dims())?, gradient.blank_like(&self.gpu)?);
        let (grid, width, rows) = gradient.by_rows()?;
        launch!(
            self.gpu,
            "layer_norm_gradient",
            grid,
            address(input)?,
            address(&scale.value)?,
            gradient.address,
            bypass,
            address(&of_input)?,
            of_scale.address,
            width,
            rows
        )?;
        scale.gradient = Some(self.column_sums(&of_scale)?);
        shift.gradient = Some(self.column_sums(gradient)?);
        Ok(of_input)
    }
}
