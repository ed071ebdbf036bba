//! Bytes in AVX-512, which multiply at four times the rate of f32.
//!
//! Every `unsafe` here is sound because the token proves that the processor has the instruction.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};
use pulp::f32x16;
use pulp::x86::V4;

use super::Isa;
use crate::kernels::cpu::amx::Amx;

#[derive(Clone, Copy)]
pub struct I8(V4, Option<Amx>);

impl I8 {
    pub fn try_new() -> Option<Self> {
        V4::try_new()
            .filter(|_| is_x86_feature_detected!("avx512vnni"))
            .map(|simd| Self(simd, None))
    }

    pub fn on_amx() -> Option<Self> {
        Some(Self(Self::try_new()?.0, Some(Amx::try_new()?)))
    }
}

impl Isa for I8 {
    type Simd = V4;
    type Element = u8;

    fixed_point!();

    #[inline(always)]
    fn simd(self) -> V4 {
        self.0
    }

    #[inline(always)]
    fn amx(self) -> Option<Amx> {
        self.1
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
        #[target_feature(enable = "avx512vnni,bmi1,bmi2,lzcnt,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn widen(self, elements: &[u8]) -> f32x16 {
        let offset = unsafe { _mm512_set1_epi32(Self::BYTE_OFFSET.into()) };
        self.total(cast(unsafe {
            _mm512_sub_epi32(_mm512_cvtepu8_epi32(pod_read_unaligned(elements)), offset)
        }))
    }

    #[inline(always)]
    fn narrow(self, values: f32x16, elements: &mut [u8]) {
        let offset = unsafe { _mm512_set1_epi32(Self::BYTE_OFFSET.into()) };
        let bytes: [u8; 16] = cast(unsafe {
            _mm512_cvtepi32_epi8(_mm512_add_epi32(_mm512_cvtps_epi32(cast(values)), offset))
        });
        elements.copy_from_slice(&bytes);
    }

    #[inline(always)]
    fn dot(self, sum: f32x16, a: f32x16, b: f32x16) -> f32x16 {
        cast(unsafe { _mm512_dpbusd_epi32(cast(sum), cast(a), cast(b)) })
    }

    #[inline(always)]
    fn total(self, sum: f32x16) -> f32x16 {
        cast(unsafe { _mm512_cvtepi32_ps(cast(sum)) })
    }

    #[inline(always)]
    fn hadamard(self, values: f32x16) -> f32x16 {
        /// Each lane becomes its partner plus itself or, where `upper` has its bit, minus itself.
        macro_rules! butterfly {
            ($values:ident, $partners:expr, $upper:literal) => {
                let signs = _mm512_mask_blend_ps($upper, _mm512_set1_ps(1.0), _mm512_set1_ps(-1.0));
                let $values = _mm512_fmadd_ps($values, signs, $partners);
            };
        }
        unsafe {
            let x: __m512 = cast(values);
            butterfly!(x, _mm512_permute_ps::<0b10_11_00_01>(x), 0xaaaa);
            butterfly!(x, _mm512_permute_ps::<0b01_00_11_10>(x), 0xcccc);
            butterfly!(x, _mm512_shuffle_f32x4::<0b10_11_00_01>(x, x), 0xf0f0);
            butterfly!(x, _mm512_shuffle_f32x4::<0b01_00_11_10>(x, x), 0xff00);
            cast(x)
        }
    }
}
