//! A transformer's layers. Each has a file with both of its passes.

mod attention;
mod branch;
mod embedding;
mod gelu;
mod layer_norm;
mod linear;
mod matrix;
mod operand;
mod short_sums;
mod stream;

use anyhow::{Context, Result, bail};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

pub use linear::{AT_ONCE, Packed};
pub use matrix::View;
pub use operand::Left;
pub use stream::Stream;

use super::activation::Activation;
use super::isa::Isa;
use super::memory::Pool;
use super::planes::{Element, Row};
use crate::kernels::{Branch, Embedding, Gradient, LayerNorm, Map, Parameter, Phase};
use layer_norm::ScaleShift;
use linear::Weights;
use matrix::Matrix;

/// What a [`Map`] holds after a transformer's layer. A [`Gradient`] holds a bare [`Stream`].
pub struct Tokens<E> {
    pub stream: Stream<E>,
    /// While training, the layer's input and what a branch keeps of each span.
    tape: Option<(Map, Vec<branch::Kept<E>>)>,
}

impl<E: Element> Tokens<E> {
    /// Begins a pass at `stream`. It has no tape, since no layer before it learns.
    pub fn start(stream: Stream<E>) -> Map {
        Map::new(Self { stream, tape: None })
    }

    fn after(input: &Map, stream: Stream<E>, kept: Vec<branch::Kept<E>>, phase: Phase) -> Map {
        Map::new(Self { stream, tape: (phase != Phase::Infer).then(|| (input.clone(), kept)) })
    }

    fn tape(output: &Map) -> Result<&(Map, Vec<branch::Kept<E>>)> {
        output.open::<Self>().tape.as_ref().context("this map was not made for training")
    }

    fn of(map: &Map) -> &Stream<E> {
        &map.open::<Self>().stream
    }
}

/// The packed weights of a transformer. Its blocks multiply in `Q` while they only infer.
pub struct Transformer<I: Isa, Q> {
    isa: I,
    pool: Pool,
    weights: Weights<I::Multiplier>,
    quantised: Weights<Q>,
}

impl<I: Isa, Q: Isa<Simd = I::Simd>> Transformer<I, Q> {
    pub fn new(isa: I, quantiser: Q, pool: Pool) -> Self {
        let weights = Weights::new(isa.multiplier(), pool.clone());
        Self { isa, weights, quantised: Weights::new(quantiser, pool.clone()), pool }
    }

    pub fn embed(&mut self, embedding: &Embedding, input: &Map, phase: Phase) -> Result<Map> {
        let stream =
            embedding::forward(self.isa, &self.pool, &mut self.weights, embedding, images(input)?)?;
        Ok(Tokens::after(input, stream, Vec::new(), phase))
    }

    pub fn embed_backward(
        &mut self,
        embedding: &mut Embedding,
        output: &Map,
        gradient: Gradient,
        phase: Phase,
    ) -> Result<()> {
        if phase != Phase::Unfrozen {
            return Ok(());
        }
        let (input, _) = Tokens::<I::Element>::tape(output)?;
        embedding::backward(self.isa, &self.pool, embedding, images(input)?, gradient.open())
    }

    pub fn branch(&mut self, branch: &Branch, input: &Map, phase: Phase) -> Result<Map> {
        let Self { isa, pool, weights, quantised } = self;
        let (stream, kept) = match phase {
            Phase::Infer => {
                branch::forward(*isa, pool, quantised, branch, Tokens::of(input), phase)?
            }
            _ => branch::forward(*isa, pool, weights, branch, Tokens::of(input), phase)?,
        };
        Ok(Tokens::after(input, stream, kept, phase))
    }

    pub fn branch_backward(
        &mut self,
        branch: &mut Branch,
        output: &Map,
        gradient: Gradient,
        phase: Phase,
    ) -> Result<Stream<I::Element>> {
        let (input, kept) = Tokens::tape(output)?;
        let mut gradient = gradient.open();
        branch::backward(
            self.isa,
            &self.pool,
            &mut self.weights,
            branch,
            branch::Saved { input: Tokens::of(input), kept },
            &mut gradient,
            phase,
        )?;
        Ok(gradient)
    }

    pub fn normalise(&self, norm: &LayerNorm, input: &Map, phase: Phase) -> Result<Map> {
        let isa = self.isa;
        let affine = ScaleShift::of(norm)?;
        let tokens = Tokens::of(input);
        let mut output = tokens.like(&self.pool);
        let length = tokens.rows_per_image();
        output.rows.par_chunks_mut(length).zip(tokens.rows.par_chunks(length)).for_each(
            |(out, tokens)| {
                affine.forward(isa, tokens).scatter(out);
            },
        );
        Ok(Tokens::after(input, output, Vec::new(), phase))
    }

    pub fn normalise_backward(
        &self,
        norm: &mut LayerNorm,
        output: &Map,
        gradient: Gradient,
    ) -> Result<Stream<I::Element>> {
        let isa = self.isa;
        let affine = ScaleShift::of(norm)?;
        let input = Tokens::of(&Tokens::<I::Element>::tape(output)?.0);
        let mut gradient: Stream<I::Element> = gradient.open();
        let length = input.rows_per_image();
        let runs =
            gradient.runs(length).into_par_iter().with_max_len(1).map(|(images, gradient)| {
                let mut sums = affine.zeros_like();
                for (image, gradient) in images.zip(gradient.chunks_mut(length)) {
                    let of_output = Matrix::gather(gradient, input.planes);
                    gradient.fill(Row::zero());
                    affine.backward(
                        isa,
                        &input.rows[image * length..][..length],
                        &of_output,
                        gradient,
                        &mut sums,
                    );
                }
                sums
            });
        let sums: Vec<_> = runs.collect();
        ScaleShift::finish(&Vec::from_iter(&sums), norm)?;
        Ok(gradient)
    }
}

fn images<E: Element>(map: &Map) -> Result<embedding::Pixels<'_, E>> {
    match map.open::<Activation<E>>() {
        Activation::Images(shape, values) => {
            Ok(embedding::Pixels { shape: *shape, values: bytemuck::cast_slice(values) })
        }
        Activation::Maps(_) => bail!("patches are cut from the images"),
    }
}

/// Cuts a parameter that has a value for each channel into a row for each plane.
fn rows_of(parameter: &Parameter) -> Result<Vec<Row<f32>>> {
    Ok(Row::split(parameter.value.to_vec1::<f32>()?.into_iter()))
}

fn set_gradient(parameter: &mut Parameter, values: impl IntoIterator<Item = f32>) -> Result<()> {
    parameter.gradient = Some(Tensor::from_iter(values, &Device::Cpu)?);
    Ok(())
}
