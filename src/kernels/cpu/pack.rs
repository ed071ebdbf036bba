//! Turning rows of values into the operands of [`super::multiply`].
//!
//! In fixed point, each vector that takes part in a dot product is scaled to a length just under
//! 2^15. No dot product of two such vectors can overflow an i32, whatever their values, and of 64
//! values each keeps about 13 bits. A few direct convolutions in a row then differ from the
//! reference by 2e-4 of their norm, and with Winograd by 1.6e-3; `verify.rs` allows 4e-3.

use pulp::Simd;

use super::isa::{Isa, Wide, vectorised};
use super::memory::{Buffer, scratch};
use super::planes::{PLANE, Row};

/// Returns the value that the integer 1 stands for, in a vector with this sum of squares.
#[inline(always)]
pub fn scale(squares: f32) -> f32 {
    const LENGTH: f32 = 32_000.0;
    /// Keeps a vector of zeros, or of values whose squares underflow, from a division by zero.
    const LEAST: f32 = 1e-36;
    (squares + LEAST).sqrt() * (1.0 / LENGTH)
}

/// Stores one row of a left operand, and returns its scale.
#[inline(always)]
pub fn row<I: Isa>(isa: I, values: &Row<f32>, out: &mut Row<I::Element>) -> f32 {
    let mut squares: Wide<I> = isa.splat(0.0);
    for part in 0..I::PARTS {
        let values = isa.float().load(values, part);
        squares = values.mul_add(values, squares);
    }
    let scale = if I::FIXED_POINT { scale(squares.sum()) } else { 1.0 };
    for part in 0..I::PARTS {
        isa.store(isa.float().load::<4>(values, part) * scale.recip(), out, part);
    }
    scale
}

/// Applies [`row`] to each of `values`, and returns the rows with their scales.
pub fn rows<I: Isa>(isa: I, values: &[Row<f32>]) -> (Buffer<Row<I::Element>>, Buffer<f32>) {
    let mut rows = scratch(values.len());
    let mut scales = scratch(values.len());
    let all = values.iter().zip(&mut *rows).zip(&mut *scales);
    vectorised!(isa, move || {
        for ((values, out), scale) in all {
            *scale = row(isa, values, out);
        }
    });
    (rows, scales)
}

/// Packs rows of 64 values as the terms of 64 sums, and returns each column's scale. The rows lie
/// at `offsets` in `data`, in the format of `from`. An odd row out is paired with zeros.
pub fn columns<I: Isa, From: Isa<Simd = I::Simd>>(
    isa: I,
    from: From,
    data: &[From::Element],
    offsets: &[usize],
    words: &mut [Row<f32>],
) -> Row<f32> {
    let zero = Row::<From::Element>::zero();
    let term = |index: usize| match offsets.get(index) {
        Some(&offset) => data[offset..].first_chunk().expect("a whole row"),
        None => &*zero,
    };
    let float = isa.float();
    let mut scales = Row::<f32>::zero();
    let mut factors = Row::<f32>::zero();
    vectorised!(isa, || {
        if I::FIXED_POINT {
            for part in 0..I::PARTS {
                let mut squares: Wide<I> = isa.splat(0.0);
                for index in 0..offsets.len() {
                    let values = from.load(term(index), part);
                    squares = values.mul_add(values, squares);
                }
                float.store(squares, &mut scales, part);
            }
            for column in 0..PLANE {
                scales[column] = scale(scales[column]);
                factors[column] = scales[column].recip();
            }
        }
        for (index, words) in words.iter_mut().enumerate() {
            let first = index * I::PER_WORD;
            let pair = [term(first), term(first + I::PER_WORD - 1)];
            for part in 0..PLANE / I::Simd::F32_LANES {
                let mut low = from.load::<1>(pair[0], part);
                let mut high = from.load(pair[1], part);
                if I::FIXED_POINT {
                    let factor = float.load(&factors, part);
                    (low, high) = (low * factor, high * factor);
                }
                low.registers = [isa.words([low.registers[0], high.registers[0]])];
                float.store(low, words, part);
            }
        }
    });
    scales
}

/// Returns the offsets of `rows` that lie one after another.
pub fn consecutive(rows: usize) -> Vec<usize> {
    (0..rows).map(|row| row * PLANE).collect()
}

#[cfg(test)]
mod tests {
    use super::super::ahead::Ahead;
    use super::super::isa::software::I16;
    use super::super::multiply::{Along, Product, multiply};
    use super::*;

    /// The dot product of `values` with themselves: the largest that their length allows.
    fn square(values: &[f32]) -> f32 {
        let mut left = Row::zero();
        let scale = row(I16, &Row::padded(values), &mut left);
        let terms: Vec<_> = values.iter().map(|&value| Row::padded(&[value])).collect();
        let mut right = [Row::zero(); PLANE / 2];
        let mut out = [Row::zero()];
        let offsets = consecutive(terms.len());
        let scales = columns(I16, I16.float(), bytemuck::cast_slice(&terms), &offsets, &mut right);
        let left = Along { data: &left[..], rows: &[0], segments: &[0], steps: PLANE / 2 };
        let product = Product { rows: &mut out, add: false, scales: Some((&[scale], &scales)) };
        multiply(I16, left, &right, product, &mut Ahead::default());
        out[0][0]
    }

    #[test]
    fn fixed_point_neither_overflows_nor_loses_small_values() {
        for magnitude in [1e-12, 1.0, -1e12] {
            for count in [1, 2, 63, 64] {
                let ratio =
                    square(&vec![magnitude; count]) / (magnitude * magnitude * count as f32);
                assert!((ratio - 1.0).abs() < 1e-3, "{count} of {magnitude}: {ratio}");
            }
        }
        assert_eq!(square(&[0.0; 5]), 0.0);
        assert!(square(&[1.0, f32::NAN]).is_nan());
    }
}
