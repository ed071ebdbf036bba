//! 16-bit fixed point in AVX2, which takes twice the products of f32 in one multiplication.
//!
//! Every `unsafe` here is sound because the token proves that the processor has the instruction.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use pulp::x86::V3;
use pulp::{Simd, f32x8};

use super::Isa;

#[derive(Clone, Copy)]
pub struct I16(pub V3);

impl Isa for I16 {
    type Simd = V3;
    type Element = i16;
    type Multiplier = Self;
    type Precise = Self;

    const FIXED_POINT: bool = true;

    #[inline(always)]
    fn simd(self) -> V3 {
        self.0
    }

    #[inline(always)]
    fn multiplier(self) -> Self {
        self
    }

    #[inline(always)]
    fn precise(self) -> Self {
        self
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
            let (low, high) = (_mm256_cvtps_epi32(cast(low)), _mm256_cvtps_epi32(cast(high)));
            cast(_mm256_blend_epi16::<0xaa>(low, _mm256_slli_epi32::<16>(high)))
        }
    }

    #[inline(always)]
    fn dot(self, sum: f32x8, a: f32x8, b: f32x8) -> f32x8 {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn add_products(mut sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
            // The tile takes all 16 registers, so the compiler must move nothing across this.
            unsafe {
                std::arch::asm!(
                    "vpmaddwd {products}, {a}, {b}",
                    "vpaddd {sum}, {sum}, {products}",
                    products = out(ymm_reg) _,
                    a = in(ymm_reg) a,
                    b = in(ymm_reg) b,
                    sum = inout(ymm_reg) sum,
                    options(nostack, preserves_flags),
                );
            }
            sum
        }
        cast(unsafe { add_products(cast(sum), cast(a), cast(b)) })
    }

    #[inline(always)]
    fn total(self, sum: f32x8) -> f32x8 {
        cast(unsafe { _mm256_cvtepi32_ps(cast(sum)) })
    }
}
