//! Fixed point in AVX2. Sixteen bits take twice the products of f32 in one multiplication. AVX-VNNI
//! also adds them in the same instruction. Bytes take twice as many again, but without AVX-VNNI they
//! are summed in 16 bits.
//!
//! Every `unsafe` here is sound because the token proves that the processor has the instruction.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use pulp::x86::V3;
use pulp::{Simd, f32x8};

use super::{Isa, Wide};

#[derive(Clone, Copy)]
pub struct I16<const VNNI: bool>(V3);

impl<const VNNI: bool> I16<VNNI> {
    pub fn try_new() -> Option<Self> {
        V3::try_new().filter(|_| !VNNI || is_x86_feature_detected!("avxvnni")).map(Self)
    }
}

/// Runs instructions that add the products of `a` and `b` to `sum`, with any `spare` register.
macro_rules! add_products {
    ($sum:expr, $a:expr, $b:expr, $($instruction:literal),+ $(; $spare:ident)?) => {{
        #[inline]
        #[target_feature(enable = "avx2")]
        fn add_products(mut sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
            // The tile takes all 16 registers, so the compiler must move nothing across this.
            unsafe {
                std::arch::asm!(
                    $($instruction,)+
                    $($spare = out(ymm_reg) _,)?
                    a = in(ymm_reg) a,
                    b = in(ymm_reg) b,
                    sum = inout(ymm_reg) sum,
                    options(nostack, preserves_flags),
                );
            }
            sum
        }
        cast(unsafe { add_products(cast($sum), cast($a), cast($b)) })
    }};
}

impl<const VNNI: bool> Isa for I16<VNNI> {
    type Simd = V3;
    type Element = i16;

    fixed_point!();

    #[inline(always)]
    fn simd(self) -> V3 {
        self.0
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        Simd::vectorize(self.0, work)
    }

    #[inline(always)]
    fn widen(self, elements: &[i16]) -> f32x8 {
        self.total(cast(unsafe { _mm256_cvtepi16_epi32(pod_read_unaligned(cast_slice(elements))) }))
    }

    #[inline(always)]
    fn narrow(self, values: f32x8, elements: &mut [i16]) {
        let [low, high] = cast(unsafe { _mm256_cvtps_epi32(cast(values)) });
        let halves: [i16; 8] = cast(unsafe { _mm_packs_epi32(low, high) });
        elements.copy_from_slice(&halves);
    }

    #[inline(always)]
    fn words(self, [low, high]: [f32x8; 2]) -> f32x8 {
        unsafe {
            let low = _mm256_cvtps_epi32(cast(low));
            let high = _mm256_cvtps_epi32(cast(high));
            cast(_mm256_blend_epi16::<0xaa>(low, _mm256_slli_epi32::<16>(high)))
        }
    }

    #[inline(always)]
    fn dot(self, sum: f32x8, a: f32x8, b: f32x8) -> f32x8 {
        match VNNI {
            true => add_products!(sum, a, b, "{{vex}} vpdpwssd {sum}, {a}, {b}"),
            false => {
                add_products!(sum, a, b, "vpmaddwd {both}, {a}, {b}", "vpaddd {sum}, {sum}, {both}"; both)
            }
        }
    }

    #[inline(always)]
    fn total(self, sum: f32x8) -> f32x8 {
        cast(unsafe { _mm256_cvtepi32_ps(cast(sum)) })
    }
}

#[derive(Clone, Copy)]
pub struct I8<const VNNI: bool>(pub I16<VNNI>);

impl<const VNNI: bool> Isa for I8<VNNI> {
    type Simd = V3;
    type Element = u8;

    // `vpmaddubsw` saturates unless two products fit 16 bits: 2 x (90 + 90) x 90 = 32,400.
    const BYTE_OFFSET: u8 = if VNNI { 128 } else { 90 };
    const BYTE_LIMIT: f32 = if VNNI { 127.0 } else { 90.0 };
    const HAS_SHORT_SUMS: bool = !VNNI;

    fixed_point!();

    #[inline(always)]
    fn simd(self) -> V3 {
        self.0.simd()
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.run(work)
    }

    #[inline(always)]
    fn widen(self, elements: &[u8]) -> f32x8 {
        let bytes: [u8; 8] = pod_read_unaligned(elements);
        cast(bytes.map(|byte| f32::from(byte) - f32::from(Self::BYTE_OFFSET)))
    }

    #[inline(always)]
    fn narrow(self, values: f32x8, elements: &mut [u8]) {
        let bytes: [u8; 16] = cast(unsafe {
            let [low, high] = cast(_mm256_cvtps_epi32(cast(values)));
            let halves = _mm_packs_epi32(low, high);
            _mm_add_epi8(_mm_packs_epi16(halves, halves), _mm_set1_epi8(Self::BYTE_OFFSET as i8))
        });
        elements.copy_from_slice(&bytes[..8]);
    }

    #[inline(always)]
    fn dot(self, sum: f32x8, a: f32x8, b: f32x8) -> f32x8 {
        match VNNI {
            true => add_products!(sum, a, b, "{{vex}} vpdpbusd {sum}, {a}, {b}"),
            false => {
                add_products!(sum, a, b, "vpmaddubsw {both}, {a}, {b}", "vpaddw {sum}, {sum}, {both}"; both)
            }
        }
    }

    #[inline(always)]
    fn carry(self, total: f32x8, sum: f32x8) -> f32x8 {
        cast(unsafe {
            _mm256_add_epi32(cast(total), _mm256_madd_epi16(cast(sum), _mm256_set1_epi16(1)))
        })
    }

    /// Four registers are one run of a short sum, each of whose halves takes every other pair. No
    /// half of a vector may be longer than 181, for the product of two to fit 16 bits.
    #[inline(always)]
    fn extent(self, values: Wide<Self>) -> Wide<Self> {
        /// Rounding 16 numbers adds at most 2 to their length.
        const LONGEST: f32 = 179.0;
        let mut extent = values.abs();
        if !VNNI {
            let [a, b, c, d]: [__m256; 4] = cast((values * values).registers);
            extent.registers[0] = cast(unsafe {
                let sum = _mm256_add_ps(_mm256_add_ps(a, b), _mm256_add_ps(c, d));
                let sum = _mm256_add_ps(sum, _mm256_permute_ps::<0b10_11_00_01>(sum));
                let length =
                    _mm256_sqrt_ps(_mm256_add_ps(sum, _mm256_permute2f128_ps::<1>(sum, sum)));
                let length = _mm256_mul_ps(length, _mm256_set1_ps(Self::BYTE_LIMIT / LONGEST));
                _mm256_max_ps(length, cast(extent.registers[0]))
            });
        }
        extent
    }

    #[inline(always)]
    fn total(self, sum: f32x8) -> f32x8 {
        self.0.total(sum)
    }

    #[inline(always)]
    fn hadamard(self, values: f32x8) -> f32x8 {
        /// Each lane becomes its partner plus itself or, where `upper` has its bit, minus itself.
        macro_rules! butterfly {
            ($values:ident, $partners:expr, $upper:literal) => {
                let signs = _mm256_blend_ps::<$upper>(_mm256_set1_ps(1.0), _mm256_set1_ps(-1.0));
                let $values = _mm256_fmadd_ps($values, signs, $partners);
            };
        }
        unsafe {
            let x: __m256 = cast(values);
            butterfly!(x, _mm256_permute_ps::<0b10_11_00_01>(x), 0xaa);
            butterfly!(x, _mm256_permute_ps::<0b01_00_11_10>(x), 0xcc);
            butterfly!(x, _mm256_permute2f128_ps::<1>(x, x), 0xf0);
            cast(x)
        }
    }
}
