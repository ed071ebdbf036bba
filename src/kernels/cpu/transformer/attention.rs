//! Self-attention on one image, in both directions.
//!
//! A head takes its queries 64 at a time, so their scores never leave the cache. The scores have a
//! row for each key and a column for each query: the softmax then runs down the columns, and needs
//! neither a sum across lanes nor a mask. The backward pass works them out again.

use std::f32::consts::LOG2_E;

use pulp::Simd;
use rayon::prelude::*;

use super::matrix::{Matrix, View};
use super::operand::{Left, Right};
use crate::kernels::Mixer;
use crate::kernels::cpu::ahead::Ahead;
use crate::kernels::cpu::isa::{Isa, Wide, vectorised};
use crate::kernels::cpu::lanes::Lanes;
use crate::kernels::cpu::memory::{Pool, scratch};
use crate::kernels::cpu::planes::{PLANE, Row};

const _: () = assert!(Mixer::HEAD == PLANE);

/// The scores are scaled by 1 / sqrt([`Mixer::HEAD`]).
const SCALE: f32 = 0.125;

type Rows<'a, I> = &'a [Row<<I as Isa>::Element>];

/// The queries, keys and values of one head.
fn head<I: Isa>(expanded: &Matrix<I::Element>, head: usize) -> [Rows<'_, I>; 3] {
    [0, 1, 2].map(|part| expanded.plane(part * expanded.planes() / 3 + head))
}

fn left<I: Isa>(isa: I, rows: Rows<'_, I>) -> Left<'_, I::Multiplier> {
    Left::new(isa.multiplier(), isa, View::of(rows))
}

fn right<I: Isa<Simd = From::Simd>, From: Isa>(
    isa: I,
    from: From,
    rows: Rows<From>,
    terms: usize,
) -> Right {
    Right::new(isa.multiplier(), from, rows, terms, None)
}

/// Fills `out` with the product of each of `vectors` with each of up to 64 `others`.
fn products<I: Isa>(isa: I, vectors: &Left<I::Multiplier>, others: Rows<I>, out: &mut [Row<f32>]) {
    vectors.times(
        0..out.len(),
        &left(isa, others).transposed(None),
        out,
        false,
        &mut Ahead::default(),
    );
}

/// Returns minus each column's largest exponent. [`weigh`] adds that, so that no exponential
/// overflows.
#[inline(always)]
fn shift<I: Isa, const N: usize>(isa: I, scores: &[Row<f32>], part: usize) -> Lanes<I::Simd, N> {
    // Two running maxima keep each from waiting for the one before.
    let (pairs, rest) = scores.as_chunks();
    let mut largest = [isa.float().load(rest.first().unwrap_or(&scores[0]), part); 2];
    for [first, second] in pairs {
        largest = [
            largest[0].max(isa.float().load(first, part)),
            largest[1].max(isa.float().load(second, part)),
        ];
    }
    largest[0].max(largest[1]) * (-SCALE * LOG2_E)
}

/// The softmax's numerators.
#[inline(always)]
fn weigh<I: Isa, const N: usize>(
    isa: I,
    scores: &Row<f32>,
    part: usize,
    shift: Lanes<I::Simd, N>,
) -> Lanes<I::Simd, N> {
    isa.float().load(scores, part).scale_add(SCALE * LOG2_E, shift).exp2(I::IS_ROUGH)
}

/// Takes the softmax down each column of `scores`, but leaves out the division. It returns the
/// reciprocal of each column's sum.
fn exponentiate<I: Isa>(isa: I, scores: &mut [Row<f32>]) -> Row<f32> {
    let float = isa.float();
    let mut reciprocals = Row::zero();
    vectorised!(isa, || {
        for part in 0..I::PARTS {
            let (shift, mut total) = (shift::<I, 4>(isa, scores, part), isa.splat(0.0));
            for row in &mut *scores {
                let weight = weigh(isa, row, part, shift);
                total = total + weight;
                float.store(weight, row, part);
            }
            float.store(isa.splat(1.0) / total, &mut reciprocals, part);
        }
    });
    reciprocals
}

/// Does what [`exponentiate`] does on the first `columns`, and packs the result straight into
/// `weights`.
fn exponentiate_into<I: Isa>(
    isa: I,
    scores: &mut [Row<f32>],
    columns: usize,
    weights: &mut Right,
) -> Row<f32> {
    if I::Multiplier::FIXED_POINT {
        let reciprocals = exponentiate(isa, scores);
        *weights = right(isa, isa.float(), scores, scores.len());
        return reciprocals;
    }
    let mut reciprocals = Row::zero();
    let words = &mut *weights.words;
    let out = &mut reciprocals;
    vectorised!(isa, move || match columns <= I::Simd::F32_LANES {
        true => pack_weights::<I, 1>(isa, scores, 0, words, out),
        false => {
            for part in 0..columns.div_ceil(Wide::<I>::WIDTH) {
                pack_weights::<I, 4>(isa, scores, part, words, out);
            }
        }
    });
    reciprocals
}

#[inline(always)]
fn pack_weights<I: Isa, const N: usize>(
    isa: I,
    scores: &[Row<f32>],
    part: usize,
    words: &mut [Row<f32>],
    reciprocals: &mut Row<f32>,
) {
    let (shift, zero) = (shift::<I, N>(isa, scores, part), isa.splat::<N>(0.0));
    let mut total = zero;
    for (rows, words) in scores.chunks(I::Multiplier::PER_WORD).zip(words) {
        let mut first = weigh(isa, &rows[0], part, shift);
        total = total + first;
        let mut second = zero;
        if let Some(row) = rows.get(1) {
            second = weigh(isa, row, part, shift);
            total = total + second;
        }
        for i in 0..N {
            first.registers[i] = isa.multiplier().words([first.registers[i], second.registers[i]]);
        }
        isa.float().store(first, words, part);
    }
    isa.float().store(isa.splat::<N>(1.0) / total, reciprocals, part);
}

/// Stores each of `results` times its factor.
fn store<I: Isa>(
    isa: I,
    results: &[Row<f32>],
    factors: impl Iterator<Item = f32>,
    out: &mut [Row<I::Element>],
) {
    vectorised!(isa, move || {
        for ((result, factor), out) in results.iter().zip(factors).zip(out) {
            for part in 0..I::PARTS {
                isa.store(isa.float().load::<4>(result, part) * factor, out, part);
            }
        }
    });
}

/// The result lies in `pool` if there is one.
pub fn forward<I: Isa>(
    isa: I,
    expanded: &Matrix<I::Element>,
    pool: Option<&Pool>,
) -> Matrix<I::Element> {
    let count = expanded.count;
    let mut output = Matrix::new(pool, count, expanded.planes() / 3);
    output.rows.par_chunks_mut(count).enumerate().for_each(|(index, out)| {
        let [queries, keys, values] = head::<I>(expanded, index);
        let keys = left(isa, keys);
        let values = right(isa, isa, values, count);
        let mut scores = scratch::<Row<f32>>(count);
        let mut weights = right(isa, isa, &[], count);
        let mut results = scratch::<Row<f32>>(PLANE);
        for (queries, out) in queries.chunks(PLANE).zip(out.chunks_mut(PLANE)) {
            products(isa, &keys, queries, &mut scores);
            let reciprocals = exponentiate_into(isa, &mut scores, queries.len(), &mut weights);
            let results = &mut results[..out.len()];
            weights.transposed_times(isa.multiplier(), &values, results, false);
            store(isa, results, reciprocals.iter().copied(), out);
        }
    });
    output
}

/// Returns the gradient of `expanded`, given that of the output.
pub fn backward<I: Isa>(
    isa: I,
    expanded: &Matrix<I::Element>,
    gradient: &Matrix<I::Element>,
) -> Matrix<I::Element> {
    let count = expanded.count;
    let multiplier = isa.multiplier();
    let float = isa.float();
    let mut result = Matrix::new(None, count, expanded.planes());
    let (of_queries, rest) = result.rows.split_at_mut(gradient.rows.len());
    let (of_keys, of_values) = rest.split_at_mut(gradient.rows.len());
    let heads = (
        of_queries.par_chunks_mut(count),
        of_keys.par_chunks_mut(count),
        of_values.par_chunks_mut(count),
    );
    heads.into_par_iter().enumerate().for_each(|(index, (of_queries, of_keys, of_values))| {
        let [queries, keys, values] = head::<I>(expanded, index);
        let key_columns = right(isa, isa, keys, count);
        let keys = left(isa, keys);
        let values = left(isa, values);
        let [mut weights, mut of_scores, mut key_sums, mut value_sums] =
            [(); 4].map(|()| scratch::<Row<f32>>(count));
        let mut results = scratch::<Row<f32>>(PLANE);
        let blocks = queries.chunks(PLANE).zip(gradient.plane(index).chunks(PLANE));
        for (block, ((queries, of_output), out)) in
            blocks.zip(of_queries.chunks_mut(PLANE)).enumerate()
        {
            products(isa, &keys, queries, &mut weights);
            products(isa, &values, of_output, &mut of_scores);
            softmax_backward(isa, &mut weights, &mut of_scores);
            for (factors, rows, sums) in
                [(&weights, of_output, &mut value_sums), (&of_scores, queries, &mut key_sums)]
            {
                let rows = right(isa, isa, rows, PLANE);
                Left::new(multiplier, float, View::of(factors)).times(
                    0..count,
                    &rows,
                    sums,
                    block > 0,
                    &mut Ahead::default(),
                );
            }
            let results = &mut results[..out.len()];
            right(isa, float, &of_scores, count).transposed_times(
                multiplier,
                &key_columns,
                results,
                false,
            );
            store(isa, results, std::iter::repeat(SCALE), out);
        }
        store(isa, &key_sums, std::iter::repeat(SCALE), of_keys);
        store(isa, &value_sums, std::iter::repeat(1.0), of_values);
    });
    result
}

/// Turns `scores` into their softmax, and the softmax's `gradient` into that of the scores. The
/// caller must still multiply that by [`SCALE`].
fn softmax_backward<I: Isa>(isa: I, scores: &mut [Row<f32>], gradient: &mut [Row<f32>]) {
    let float = isa.float();
    let reciprocals = exponentiate(isa, scores);
    vectorised!(isa, move || {
        for part in 0..I::PARTS {
            let reciprocal = float.load::<4>(&reciprocals, part);
            let mut mean = isa.splat(0.0);
            for (row, gradient) in scores.iter_mut().zip(&*gradient) {
                let weight = float.load(row, part) * reciprocal;
                mean = weight.mul_add(float.load(gradient, part), mean);
                float.store(weight, row, part);
            }
            for (row, gradient) in scores.iter().zip(&mut *gradient) {
                float.store(
                    float.load(row, part) * (float.load(gradient, part) - mean),
                    gradient,
                    part,
                );
            }
        }
    });
}
