//! The patch embedding, which turns pixels into tokens, in both directions.

use anyhow::{Context, Result};
use bytemuck::cast_slice_mut;
use candle_core::Var;
use rayon::prelude::*;

use super::linear::{GradientSums, Weights};
use super::matrix::Matrix;
use super::stream::{Stream, add};
use crate::kernels::Embedding;
use crate::kernels::cpu::filter::Direction;
use crate::kernels::cpu::isa::Isa;
use crate::kernels::cpu::memory::{Pool, scratch};
use crate::kernels::cpu::planes::{Element, PLANE, Row, Shape};

/// A batch's normalised pixels.
#[derive(Clone, Copy)]
pub struct Pixels<'a, E> {
    pub shape: Shape,
    pub values: &'a [E],
}

/// Returns a vector for each patch of one image, padded with zeros to whole planes.
fn patches<E: Element>(Pixels { shape, values: pixels }: Pixels<E>, image: usize) -> Matrix<E> {
    const PATCH: usize = Embedding::PATCH;
    let grid = Embedding::grid(shape.size);
    let line = shape.size.width * shape.channels;
    let run = PATCH * shape.channels;
    let planes = (PATCH * run).div_ceil(PLANE);
    let mut vectors = scratch::<Row<E>>(grid.area() * planes);
    for (patch, vector) in vectors.chunks_mut(planes).enumerate() {
        vector[planes - 1] = Row::zero();
        let corner = (image * shape.size.height + patch / grid.width * PATCH) * line
            + patch % grid.width * run;
        for (y, values) in (0..PATCH).zip(cast_slice_mut::<_, E>(vector).chunks_mut(run)) {
            values.copy_from_slice(&pixels[corner + y * line..][..run]);
        }
    }
    Matrix::gather(&vectors, planes)
}

pub fn forward<I: Isa>(
    isa: I,
    pool: &Pool,
    weights: &mut Weights<I::Multiplier>,
    embedding: &Embedding,
    images: Pixels<I::Element>,
) -> Result<Stream<I::Element>> {
    let [project] = weights.get([(&embedding.patches, None)], Direction::Forward)?;
    let grid = Embedding::grid(images.shape.size);
    let planes = embedding.patches.outputs() / PLANE;
    let constant =
        Row::split(embedding.constant(grid)?.flatten_all()?.to_vec1::<f32>()?.into_iter());
    let (prefix, positions) = constant.split_at(Embedding::PREFIX * planes);
    let mut nothing = Matrix::new(None, Embedding::PREFIX, planes);
    nothing.rows.fill(Row::zero());

    let mut output = Stream::new(pool, images.shape.count, Embedding::tokens(grid), planes);
    output.rows.par_chunks_mut(constant.len()).enumerate().for_each(|(image, tokens)| {
        let (first, rest) = tokens.split_at_mut(prefix.len());
        add(isa, isa.float(), prefix, &nothing, first);
        add(isa, isa.float(), positions, &project.apply(isa, &patches(images, image), None), rest);
    });
    Ok(output)
}

/// Sets the gradients of all its parameters.
pub fn backward<I: Isa>(
    isa: I,
    pool: &Pool,
    embedding: &mut Embedding,
    images: Pixels<I::Element>,
    mut gradient: Stream<I::Element>,
) -> Result<()> {
    let Embedding { patches: linear, class, registers, positions } = embedding;
    let tracked = [&class, &registers, &positions].map(|it| Var::from_tensor(&it.value));
    let tracked = tracked.into_iter().collect::<Result<Vec<_>, _>>()?;
    let constant = Embedding::constant_of(
        [0, 1, 2].map(|it| &*tracked[it]),
        Embedding::grid(images.shape.size),
    )?;
    let mut found = (constant * gradient.export(isa)?.sum(0)?)?.sum_all()?.backward()?;
    for (parameter, tracked) in [class, registers, positions].into_iter().zip(&tracked) {
        parameter.gradient =
            Some(found.remove(tracked).context("a token has no gradient")?.detach());
    }

    let length = gradient.rows_per_image();
    let planes = gradient.planes;
    let runs = gradient.runs(length).into_par_iter().with_max_len(1).map(|(spans, gradient)| {
        let mut sums = GradientSums::new(pool, linear);
        for (image, gradient) in spans.zip(gradient.chunks(length)) {
            sums.add(
                isa,
                &patches(images, image),
                &Matrix::gather(&gradient[Embedding::PREFIX * planes..], planes),
            );
        }
        sums
    });
    let sums: Vec<_> = runs.collect();
    GradientSums::finish(isa, &Vec::from_iter(&sums), linear, None)
}
