//! The 16-bit formats of AVX-512, which multiply at twice the rate of f32 where the processor does
//! them well.
//!
//! Every `unsafe` here is sound for one of two reasons: the token proves that the processor has the
//! instruction, or a `transmute` is between registers of one size.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use half::bf16;
use pulp::f32x16;
use pulp::x86::V4;

use super::Isa;
use crate::kernels::cpu::amx::Amx;

#[derive(Clone, Copy)]
pub struct Bf16(V4, Option<Amx>);

impl Bf16 {
    pub fn try_new() -> Option<Self> {
        let capable =
            is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512vnni");
        V4::try_new().filter(|_| capable).map(|simd| Self(simd, None))
    }

    pub fn on_amx() -> Option<Self> {
        Some(Self(Self::try_new()?.0, Some(Amx::try_new()?)))
    }
}

impl Isa for Bf16 {
    type Simd = V4;
    type Element = bf16;
    type Multiplier = Self;
    type Precise = I16;

    #[inline(always)]
    fn simd(self) -> V4 {
        self.0
    }

    #[inline(always)]
    fn amx(self) -> Option<Amx> {
        self.1
    }

    #[inline(always)]
    fn multiplier(self) -> Self {
        self
    }

    #[inline(always)]
    fn precise(self) -> I16 {
        I16(self)
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
        #[target_feature(enable = "avx512bf16,avx512vnni,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn widen(self, elements: &[bf16]) -> f32x16 {
        let halves = pod_read_unaligned(cast_slice(elements));
        cast(unsafe { _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves)) })
    }

    #[inline(always)]
    fn narrow(self, values: f32x16, elements: &mut [bf16]) {
        let halves: [bf16; 16] = unsafe { transmute(_mm512_cvtneps_pbh(cast(values))) };
        elements.copy_from_slice(&halves);
    }

    #[inline(always)]
    fn words(self, [low, high]: [f32x16; 2]) -> f32x16 {
        const INTERLEAVE: [u16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, //
            8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31,
        ];
        let halves: __m512i = unsafe { transmute(_mm512_cvtne2ps_pbh(cast(high), cast(low))) };
        cast(unsafe { _mm512_permutexvar_epi16(cast(INTERLEAVE), halves) })
    }

    #[inline(always)]
    fn dot(self, sum: f32x16, a: f32x16, b: f32x16) -> f32x16 {
        let [a, b]: [__m512bh; 2] = unsafe { transmute([a, b]) };
        cast(unsafe { _mm512_dpbf16_ps(cast(sum), a, b) })
    }
}

/// 16-bit fixed point, whose products are summed in i32.
#[derive(Clone, Copy)]
pub struct I16(Bf16);

impl Isa for I16 {
    type Simd = V4;
    type Element = i16;

    fixed_point!();

    #[inline(always)]
    fn simd(self) -> V4 {
        self.0.simd()
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.run(work)
    }

    #[inline(always)]
    fn widen(self, elements: &[i16]) -> f32x16 {
        self.total(cast(unsafe { _mm512_cvtepi16_epi32(pod_read_unaligned(cast_slice(elements))) }))
    }

    #[inline(always)]
    fn narrow(self, values: f32x16, elements: &mut [i16]) {
        let halves: [i16; 16] =
            cast(unsafe { _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(cast(values))) });
        elements.copy_from_slice(&halves);
    }

    #[inline(always)]
    fn words(self, [low, high]: [f32x16; 2]) -> f32x16 {
        unsafe {
            let low = _mm512_cvtps_epi32(cast(low));
            let high = _mm512_cvtps_epi32(cast(high));
            cast(_mm512_mask_blend_epi16(0xaaaa_aaaa, low, _mm512_slli_epi32::<16>(high)))
        }
    }

    #[inline(always)]
    fn dot(self, sum: f32x16, a: f32x16, b: f32x16) -> f32x16 {
        cast(unsafe { _mm512_dpwssd_epi32(cast(sum), cast(a), cast(b)) })
    }

    #[inline(always)]
    fn total(self, sum: f32x16) -> f32x16 {
        cast(unsafe { _mm512_cvtepi32_ps(cast(sum)) })
    }
}
