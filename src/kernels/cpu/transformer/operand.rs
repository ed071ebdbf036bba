//! Vectors as the operands of [`multiply`], in the format `M`.
//!
//! In fixed point a whole vector has one scale, so a product is converted to f32 only once for
//! each block of steps. Sixteen bits are scaled as [`pack`] describes. Eight bits are too few for a
//! transformer's outlying channels, so each plane of both operands is first turned by a Hadamard
//! matrix. That leaves their products as they are, spreads an outlier over 64 channels, and more
//! than halves the error of DINOv2's features.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::matrix::View;
use super::short_sums;
use crate::kernels::cpu::ahead::Ahead;
use crate::kernels::cpu::amx::Amx;
use crate::kernels::cpu::isa::{Isa, Wide, vectorised};
use crate::kernels::cpu::memory::{Buffer, Pool, scratch};
use crate::kernels::cpu::multiply::{Across, Along, Product, across, multiply};
use crate::kernels::cpu::pack;
use crate::kernels::cpu::planes::{PLANE, Row};
use crate::kernels::cpu::transpose::transpose;

/// Vectors that each give one row of a product.
pub struct Left<'a, M: Isa> {
    isa: M,
    data: Data<'a, M::Element>,
    /// Where each vector starts. They are evenly spaced, from 0 on.
    rows: Vec<usize>,
    segments: Vec<usize>,
    steps: usize,
    /// In fixed point, each vector has a scale.
    pub scales: Vec<f32>,
}

enum Data<'a, E> {
    InPlace(&'a [E]),
    Packed(Buffer<Row<E>>),
}

impl<'a, M: Isa> Left<'a, M> {
    /// Reads `vectors`, which are stored as `from` stores them, in place if it can.
    pub fn new<From: Isa<Simd = M::Simd>>(
        isa: M,
        from: From,
        vectors: View<'a, From::Element>,
    ) -> Self {
        let View { count, planes, .. } = vectors;
        let steps = PLANE / M::PER_WORD;
        if !M::FIXED_POINT && M::PER_WORD == From::PER_WORD {
            return Self {
                isa,
                data: Data::InPlace(cast_slice(vectors.rows)),
                rows: pack::consecutive(count),
                segments: (0..planes).map(|plane| plane * count * PLANE).collect(),
                steps,
                scales: Vec::new(),
            };
        }
        let mut packed = scratch(count * planes);
        let mut scales = vec![0.0; count];
        // Two buffers take turns, so that one vector's scale is found while the last is narrowed.
        let mut values = scratch::<Row<f32>>(2 * planes);
        let out = &mut *packed;
        let own_scales = &mut *scales;
        let (mut now, mut before) = values.split_at_mut(planes);
        vectorised!(isa, move || {
            for vector in 0..=count {
                if vector < count {
                    own_scales[vector] = widen(isa, from, vectors, vector, now);
                }
                if let Some(earlier) = vector.checked_sub(1) {
                    let factor = own_scales[earlier].recip();
                    for (values, out) in before.iter().zip(&mut out[earlier * planes..]) {
                        for part in 0..M::PARTS {
                            isa.store(isa.float().load::<4>(values, part) * factor, out, part);
                        }
                    }
                }
                (now, before) = (before, now);
            }
            if M::IS_BYTES {
                own_scales.iter_mut().for_each(|scale| *scale /= HADAMARD_GAIN);
            }
        });
        let rows = (0..count).map(|vector| vector * planes * PLANE).collect();
        Self {
            isa,
            data: Data::Packed(packed),
            rows,
            segments: vec![0],
            steps: planes * steps,
            scales,
        }
    }

    fn data(&self) -> &[M::Element] {
        match &self.data {
            Data::InPlace(data) => data,
            Data::Packed(rows) => cast_slice(rows),
        }
    }

    /// Multiplies some of the `vectors` by `right`, into `out` or with `add` on top of it.
    pub fn times(
        &self,
        vectors: Range<usize>,
        right: &Right,
        out: &mut [Row<f32>],
        add: bool,
        ahead: &mut Ahead,
    ) {
        if M::HAS_SHORT_SUMS {
            assert!(!add, "bytes serve only for whole products");
            let length = self.steps * M::PER_WORD;
            let left = &self.data()[vectors.start * length..vectors.end * length];
            return short_sums::multiply(self.isa, left, &right.words, &right.starts, out);
        }
        let scales = M::FIXED_POINT.then(|| (&self.scales[vectors.clone()], &right.scales));
        let rows = &self.rows[vectors];
        let left = Along { data: self.data(), rows, segments: &self.segments, steps: self.steps };
        multiply(self.isa, left, &right.words, Product { rows: out, add, scales }, ahead);
    }

    /// Makes up to 64 vectors the columns of a right operand. Any further columns are zero.
    pub fn transposed(&self, pool: Option<&Pool>) -> Right {
        let steps = self.segments.len() * self.steps;
        let mut words = pool.map_or_else(|| scratch(steps), |pool| pool.take(steps));
        if self.rows.len() < PLANE {
            words.fill(Row::zero());
        }
        let source: &[f32] = cast_slice(self.data());
        let pitch = self.rows.get(1).map_or(0, |second| second / M::PER_WORD);
        let isa = self.isa;
        let vectors = self.rows.len().min(PLANE);
        let columns = self.steps;
        let all = &mut *words;
        vectorised!(isa, move || {
            for (words, segment) in all.chunks_mut(self.steps).zip(&self.segments) {
                let from = &source[segment / M::PER_WORD..];
                transpose(isa, from, pitch, cast_slice_mut(words), PLANE, vectors, columns);
            }
        });
        if M::IS_BYTES {
            // Only a left operand's bytes are unsigned.
            for byte in cast_slice_mut::<_, u8>(&mut words) {
                *byte = byte.wrapping_sub(M::BYTE_OFFSET);
            }
        }
        let starts = if M::HAS_SHORT_SUMS { short_sums::starts(isa, &words) } else { Vec::new() };
        Right { words, starts, scales: Row::padded(&self.scales) }
    }
}

/// How much longer [`hadamard`] makes a vector.
const HADAMARD_GAIN: f32 = 8.0;

/// Multiplies a plane by the Hadamard matrix of 64.
#[inline(always)]
fn hadamard<M: Isa>(isa: M, row: &mut Row<f32>) {
    let float = isa.float();
    let registers = PLANE / M::Simd::F32_LANES;
    for part in 0..registers {
        let mut lanes = float.load::<1>(row, part);
        lanes.registers[0] = isa.hadamard(lanes.registers[0]);
        float.store(lanes, row, part);
    }
    for stage in 0..registers.ilog2() {
        for low in 0..registers {
            let high = low | 1 << stage;
            if high != low {
                let a = float.load::<1>(row, low);
                let b = float.load::<1>(row, high);
                float.store(a + b, row, low);
                float.store(a - b, row, high);
            }
        }
    }
}

/// Puts one of `vectors` into `values`, turned if it is to become bytes, and returns its scale.
#[inline(always)]
fn widen<M: Isa, From: Isa<Simd = M::Simd>>(
    isa: M,
    from: From,
    vectors: View<From::Element>,
    vector: usize,
    values: &mut [Row<f32>],
) -> f32 {
    let mut extent: Wide<M> = isa.splat(0.0);
    for (plane, out) in values.iter_mut().enumerate() {
        let mut row = Row::zero();
        for part in 0..M::PARTS {
            isa.float().store(from.load::<4>(vectors.row(vector, plane), part), &mut row, part);
        }
        if M::IS_BYTES {
            hadamard(isa, &mut row);
        }
        for part in 0..M::PARTS {
            let values = isa.float().load(&row, part);
            extent = if M::IS_BYTES {
                isa.extent(values).max(extent)
            } else {
                values.mul_add(values, extent)
            };
            isa.float().store(values, out, part);
        }
    }
    if M::IS_BYTES {
        // A maximum may drop a NaN, but after the turn the residual stream still carries it.
        (extent.largest() + f32::MIN_POSITIVE.sqrt()) * M::BYTE_LIMIT.recip()
    } else if M::FIXED_POINT {
        pack::scale(extent.sum())
    } else {
        1.0
    }
}

/// 64 columns, with a row of words for each step.
pub struct Right {
    pub words: Buffer<Row<f32>>,
    /// This is empty unless the format has [`short_sums`].
    starts: Vec<Row<f32>>,
    /// In fixed point, each column has a scale.
    pub scales: Row<f32>,
}

/// Returns the steps that hold so many `terms`, rounded up to whole tiles where AMX multiplies.
pub fn steps<M: Isa>(isa: M, terms: usize) -> usize {
    terms.div_ceil(M::PER_WORD).next_multiple_of(isa.amx().map_or(1, |_| Amx::STEPS))
}

impl Right {
    /// Packs `rows`, and pads them with zeros to `terms` rows.
    pub fn new<M: Isa, From: Isa<Simd = M::Simd>>(
        isa: M,
        from: From,
        rows: &[Row<From::Element>],
        terms: usize,
        pool: Option<&Pool>,
    ) -> Self {
        let steps = steps(isa, terms);
        let mut words = pool.map_or_else(|| scratch(steps), |pool| pool.take(steps));
        let offsets = pack::consecutive(rows.len());
        let scales = pack::columns(isa, from, cast_slice(rows), &offsets, &mut words);
        Self { words, starts: Vec::new(), scales }
    }

    /// Multiplies its first columns, one for each row of `out`, by `right`.
    pub fn transposed_times<M: Isa>(&self, isa: M, right: &Self, out: &mut [Row<f32>], add: bool) {
        let steps = self.words.len();
        let rows = across::<M>(1, 0, out.len());
        let left = Across { data: cast_slice(&self.words), rows: &rows, segments: &[0], steps };
        let product = Product { rows: out, add, scales: Some((&self.scales[..], &right.scales)) };
        multiply(isa, left, &right.words, product, &mut Ahead::default());
    }

    /// Makes its columns the vectors of a left operand.
    pub fn transposed<M: Isa>(&self, isa: M) -> Left<'static, M> {
        // Each vector takes whole rows, to be aligned. An odd number of rows keeps the vectors out
        // of each other's cache sets.
        let steps = self.words.len();
        let pitch = (self.words.len() * M::PER_WORD).div_ceil(PLANE) | 1;
        let mut vectors = scratch::<Row<M::Element>>(PLANE * pitch);
        let to = cast_slice_mut(&mut vectors);
        let to_pitch = pitch * PLANE / M::PER_WORD;
        vectorised!(isa, move || {
            transpose(isa, cast_slice(&self.words), PLANE, to, to_pitch, steps, PLANE)
        });
        Left {
            isa,
            data: Data::Packed(vectors),
            rows: (0..PLANE).map(|vector| vector * pitch * PLANE).collect(),
            segments: vec![0],
            steps,
            scales: self.scales.to_vec(),
        }
    }

    /// A left vector's bytes are stored with an offset. This returns what must be added to each
    /// column of the product to undo that, for a vector of scale 1.
    pub fn correction<M: Isa>(&self) -> Row<f32> {
        if !M::IS_BYTES || M::HAS_SHORT_SUMS {
            return Row::zero();
        }
        let mut sums = [0; PLANE];
        for words in self.words.iter() {
            for (sum, word) in sums.iter_mut().zip(cast_slice::<_, [i8; 4]>(&words[..])) {
                *sum += word.iter().map(|&byte| i32::from(byte)).sum::<i32>();
            }
        }
        let lack =
            |column: usize| -f32::from(M::BYTE_OFFSET) * sums[column] as f32 * self.scales[column];
        Row::padded(&std::array::from_fn::<_, PLANE, _>(lack))
    }
}
