//! Multiplying bytes where no instruction sums their products in 32 bits.
//!
//! Products are summed in 16 bits over a *run* of steps, and only then widened, which is nearly
//! twice as fast as 16-bit operands. The scales leave room for any run's sum: see [`Isa::extent`].
//! What the left operand's offset adds is far larger, but it is known. So each run starts from its
//! negative, and may wrap around on the way. That room leaves 7.5 bits, and DINOv2's features then
//! differ from f32's by 3.9%, where whole bytes make it 2.9%.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::multiply::steps_in_cache;
use crate::kernels::cpu::planes::Row;

/// The steps of a run.
const RUN: usize = 8;

/// Returns the sum that each run of the right operand's `words` starts from: minus what the left
/// operand's offset will add.
pub fn starts<M: Isa>(isa: M, words: &[Row<f32>]) -> Vec<Row<f32>> {
    let mut starts = vec![Row::zero(); words.len() / RUN];
    let rows = &mut *starts;
    vectorised!(isa, move || {
        let offsets = isa.simd().splat_f32s(cast([M::BYTE_OFFSET; 4]));
        for (start, run) in rows.iter_mut().zip(words.as_chunks::<RUN>().0) {
            for part in 0..M::PARTS {
                let mut sums = isa.splat::<4>(0.0);
                for row in run {
                    let columns = isa.float().load::<4>(row, part).registers;
                    for (sum, column) in sums.registers.iter_mut().zip(columns) {
                        *sum = isa.dot(*sum, offsets, column);
                    }
                }
                isa.float().store(sums, start, part);
            }
        }
        cast_slice_mut::<_, i16>(rows).iter_mut().for_each(|sum| *sum = sum.wrapping_neg());
    });
    starts
}

/// Sets `out` to the integer products of the `left` vectors, which follow each other, with the
/// `right` operand's words and their [`starts`].
pub fn multiply<M: Isa>(
    isa: M,
    left: &[M::Element],
    right: &[Row<f32>],
    starts: &[Row<f32>],
    out: &mut [Row<f32>],
) {
    let left = cast_slice::<_, [f32; RUN]>(left);
    let right = right.as_chunks().0;
    let runs = right.len();
    assert!(left.len() == out.len() * runs && starts.len() == runs);
    out.fill(Row::zero());
    let at_once = runs.div_ceil(runs.div_ceil(steps_in_cache() / (RUN + 1)));
    vectorised!(isa, move || {
        // All the vectors pass over one block of `right` before the next is touched.
        for first in (0..runs).step_by(at_once) {
            let block = first..runs.min(first + at_once);
            let right = &right[block.clone()];
            let starts = &starts[block.clone()];
            let vector = |index: usize| &left[index * runs..][block.clone()];
            let (pairs, odd) = out.as_chunks_mut::<2>();
            for (pair, out) in pairs.iter_mut().enumerate() {
                tile(isa, [vector(2 * pair), vector(2 * pair + 1)], right, starts, out);
            }
            if let Some(out) = odd.first_chunk_mut() {
                tile(isa, [vector(2 * pairs.len())], right, starts, out);
            }
        }
    });
}

/// Adds to `ROWS` rows of a product. Two rows of four registers were the fastest shape.
#[inline(always)]
fn tile<M: Isa, const ROWS: usize>(
    isa: M,
    left: [&[[f32; RUN]]; ROWS],
    right: &[[Row<f32>; RUN]],
    starts: &[Row<f32>],
    out: &mut [Row<f32>; ROWS],
) {
    let float = isa.float();
    for part in 0..M::PARTS {
        for (run, (steps, start)) in right.iter().zip(starts).enumerate() {
            let mut sums = [float.load::<4>(start, part); ROWS];
            for (step, row) in steps.iter().enumerate() {
                let columns = float.load::<4>(row, part).registers;
                for (sums, left) in sums.iter_mut().zip(left) {
                    let word = isa.simd().splat_f32s(left[run][step]);
                    for (sum, column) in sums.registers.iter_mut().zip(columns) {
                        *sum = isa.dot(*sum, word, column);
                    }
                }
            }
            for (sums, out) in sums.iter().zip(&mut *out) {
                let mut totals = float.load::<4>(out, part);
                for (total, sum) in totals.registers.iter_mut().zip(sums.registers) {
                    *total = isa.carry(*total, sum);
                }
                float.store(totals, out, part);
            }
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::super::matrix::Matrix;
    use super::super::operand::Left;
    use super::*;
    use crate::kernels::cpu::ahead::Ahead;
    use crate::kernels::cpu::isa::avx2::{I8, I16};
    use crate::kernels::cpu::planes::PLANE;

    /// A vector times itself is the largest sum that its scale allows. One outlying channel becomes
    /// a plane of equal magnitudes, and a pair of them a plane that is half zeros.
    #[test]
    fn no_sum_overflows_however_well_the_vectors_agree() {
        let Some(isa) = I16::<false>::try_new().map(I8) else { return };
        let mut vectors = Matrix::<f32>::new(None, PLANE, 1);
        for (index, row) in vectors.rows.iter_mut().enumerate() {
            *row = Row::zero();
            row[index] = 1.0;
            row[index ^ 2] = (index % 3) as f32 - 1.0;
        }
        let left = Left::new(isa, isa.float(), vectors.view());
        let right = left.transposed(None);
        let mut products = [Row::zero(); PLANE];
        left.times(0..PLANE - 1, &right, &mut products[..PLANE - 1], false, &mut Ahead::default());
        for (row, products) in products[..PLANE - 1].iter().enumerate() {
            for (column, &product) in products.iter().enumerate() {
                let found =
                    cast::<_, i32>(product) as f32 * left.scales[row] * right.scales[column];
                let terms = vectors.rows[row].iter().zip(vectors.rows[column].iter());
                let expected: f32 = terms.map(|(a, b)| a * b).sum();
                assert!((found - expected).abs() < 0.05, "{row}, {column}: {found} for {expected}");
            }
        }
    }
}
