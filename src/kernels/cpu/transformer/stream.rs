//! The residual stream: a batch's tokens between two layers.

use std::ops::Range;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::matrix::Matrix;
use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::memory::{Buffer, Pool};
use crate::kernels::cpu::planes::{Element, PLANE, Row};
use crate::kernels::cpu::share::piece;
use crate::kernels::host;

/// The stream lies token by token, so any span of tokens is one run of memory.
pub struct Stream<E> {
    /// The tokens of each image.
    pub tokens: usize,
    pub planes: usize,
    pub rows: Buffer<Row<E>>,
}

impl<E: Element> Stream<E> {
    /// The stream holds stale values until it is written.
    pub fn new(pool: &Pool, images: usize, tokens: usize, planes: usize) -> Self {
        Self { tokens, planes, rows: pool.take(images * tokens * planes) }
    }

    pub fn like(&self, pool: &Pool) -> Self {
        Self::new(pool, self.images(), self.tokens, self.planes)
    }

    pub fn images(&self) -> usize {
        self.rows.len() / self.rows_per_image()
    }

    pub fn rows_per_image(&self) -> usize {
        self.tokens * self.planes
    }

    /// Shares spans of `length` rows among as many runs as there are threads. A run takes its spans
    /// in order, so sums over them repeat bit for bit.
    pub fn runs(&mut self, length: usize) -> Vec<(Range<usize>, &mut [Row<E>])> {
        let spans = 0..self.rows.len().div_ceil(length);
        let count = rayon::current_num_threads().min(spans.end);
        let mut rest = &mut *self.rows;
        let run = |index| {
            let spans = piece(&spans, count, index);
            let rows = (spans.len() * length).min(rest.len());
            (spans, rest.split_off_mut(..rows).expect("no more than are left"))
        };
        (0..count).map(run).collect()
    }

    /// `other` must have the same shape.
    pub fn add<I: Isa<Element = E>>(&mut self, isa: I, other: &Self) {
        let length = self.rows_per_image();
        self.rows.par_chunks_mut(length).zip(other.rows.par_chunks(length)).for_each(
            |(rows, others)| {
                vectorised!(isa, move || {
                    for (row, other) in rows.iter_mut().zip(others) {
                        for part in 0..I::PARTS {
                            isa.store(isa.load::<4>(row, part) + isa.load(other, part), row, part);
                        }
                    }
                });
            },
        );
    }

    /// Copies the stream into an f32 tensor of N x tokens x channels.
    pub fn export<I: Isa<Element = E>>(&self, isa: I) -> Result<Tensor> {
        let mut values = vec![0f32; self.rows.len() * PLANE];
        let images = values.as_chunks_mut::<PLANE>().0.par_chunks_mut(self.rows_per_image());
        images.zip(self.rows.par_chunks(self.rows_per_image())).for_each(|(values, rows)| {
            vectorised!(isa, move || {
                let mut wide = Row::zero();
                for (values, row) in values.iter_mut().zip(rows) {
                    for part in 0..I::PARTS {
                        isa.float().store(isa.load::<4>(row, part), &mut wide, part);
                    }
                    *values = *wide;
                }
            });
        });
        Ok(Tensor::from_vec(
            values,
            (self.images(), self.tokens, self.planes * PLANE),
            &Device::Cpu,
        )?)
    }

    /// Undoes [`Self::export`].
    pub fn import<I: Isa<Element = E>>(isa: I, pool: &Pool, tensor: &Tensor) -> Result<Self> {
        let (images, tokens, channels) = tensor.dims3()?;
        let mut stream = Self::new(pool, images, tokens, channels / PLANE);
        let length = stream.rows_per_image();
        host::read(tensor, |values: &[f32]| {
            let images =
                stream.rows.par_chunks_mut(length).zip(values.as_chunks().0.par_chunks(length));
            images.for_each(|(rows, values)| {
                vectorised!(isa, move || {
                    for (row, values) in rows.iter_mut().zip(values) {
                        for part in 0..I::PARTS {
                            isa.store(isa.float().load::<4>(values, part), row, part);
                        }
                    }
                });
            });
        })?;
        Ok(stream)
    }

    /// Copies the stream's bits unchanged into a tensor of N x tokens x 32-bit words.
    pub fn to_words(&self) -> Result<Tensor> {
        let words: &[u32] = cast_slice(&self.rows);
        Ok(Tensor::from_slice(words, (self.images(), self.tokens, ()), &Device::Cpu)?)
    }

    /// Undoes [`Self::to_words`].
    pub fn from_words(pool: &Pool, tensor: &Tensor) -> Result<Self> {
        let (images, tokens, words) = tensor.dims3()?;
        let mut stream =
            Self::new(pool, images, tokens, words * size_of::<u32>() / size_of::<Row<E>>());
        host::read(tensor, |words: &[u32]| {
            cast_slice_mut(&mut stream.rows).copy_from_slice(words)
        })?;
        Ok(stream)
    }
}

/// Writes the sum of `update` and of `base`, which is stored as `from` stores it, to some `tokens`.
pub fn add<I: Isa, From: Isa<Simd = I::Simd>>(
    isa: I,
    from: From,
    base: &[Row<From::Element>],
    update: &Matrix<I::Element>,
    tokens: &mut [Row<I::Element>],
) {
    let update = update.view();
    vectorised!(isa, move || {
        for (index, (out, base)) in
            tokens.chunks_mut(update.planes).zip(base.chunks(update.planes)).enumerate()
        {
            for (plane, (out, base)) in out.iter_mut().zip(base).enumerate() {
                for part in 0..I::PARTS {
                    isa.store(
                        from.load::<4>(base, part) + isa.load(update.row(index, plane), part),
                        out,
                        part,
                    );
                }
            }
        }
    });
}
