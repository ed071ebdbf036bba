//! Transposing squares of words.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::isa::{Isa, Register};

/// The widest register has this many lanes, so no square has more rows.
const MOST: usize = 16;

/// Fills `to` with the transpose of the first `rows` x `columns` words of `from`. A pitch is the
/// distance in words from one row to the next.
#[inline(always)]
pub fn transpose<I: Isa>(
    isa: I,
    from: &[f32],
    from_pitch: usize,
    to: &mut [f32],
    to_pitch: usize,
    rows: usize,
    columns: usize,
) {
    let side = I::Simd::F32_LANES;
    let [whole_rows, whole_columns] = [rows, columns].map(|count| count / side * side);
    for top in (0..whole_rows).step_by(side) {
        for left in (0..whole_columns).step_by(side) {
            let mut square = [isa.simd().splat_f32s(0.0); MOST];
            for (i, row) in square[..side].iter_mut().enumerate() {
                *row = isa.float().widen(&from[(top + i) * from_pitch + left..][..side]);
            }
            turn::<I>(&mut square[..side]);
            for (i, row) in square[..side].iter().enumerate() {
                isa.float().narrow(*row, &mut to[(left + i) * to_pitch + top..][..side]);
            }
        }
    }
    for row in 0..rows {
        for column in if row < whole_rows { whole_columns } else { 0 }..columns {
            to[column * to_pitch + row] = from[row * from_pitch + column];
        }
    }
}

/// Interleaving the first half of the rows with the second, often enough, transposes them.
#[inline(always)]
fn turn<I: Isa>(rows: &mut [Register<I>]) {
    let side = I::Simd::F32_LANES;
    for _ in 0..side.ilog2() {
        let mut before = [rows[0]; MOST];
        before[..side].copy_from_slice(rows);
        for i in 0..side / 2 {
            [rows[2 * i], rows[2 * i + 1]] = interleave::<I>([before[i], before[i + side / 2]]);
        }
    }
}

#[inline(always)]
fn interleave<I: Isa>(pair: [Register<I>; 2]) -> [Register<I>; 2] {
    let side = I::Simd::F32_LANES;
    let mut mixed = pair;
    let (from, to): (&[f32], &mut [f32]) = (cast_slice(&pair), cast_slice_mut(&mut mixed));
    // SAFETY: only AVX-512 has registers of 16 words, and only AVX of 8.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        if side == 16 {
            let [a, b]: [__m512; 2] = bytemuck::pod_read_unaligned(cast_slice(from));
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            let both = [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)];
            to.copy_from_slice(cast_slice(&both));
            return mixed;
        }
        if side == 8 {
            let [a, b]: [__m256; 2] = bytemuck::pod_read_unaligned(cast_slice(from));
            let low = _mm256_unpacklo_ps(a, b);
            let high = _mm256_unpackhi_ps(a, b);
            let both = [
                _mm256_permute2f128_ps::<0x20>(low, high),
                _mm256_permute2f128_ps::<0x31>(low, high),
            ];
            to.copy_from_slice(cast_slice(&both));
            return mixed;
        }
    }
    for lane in 0..side {
        [to[2 * lane], to[2 * lane + 1]] = [from[lane], from[side + lane]];
    }
    mixed
}
