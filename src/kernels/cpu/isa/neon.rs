//! Bytes in NEON, whose dot product takes four times the products of f32. Both operands are signed.
//!
//! Every `unsafe` here is sound because the token proves that the processor has the instruction.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::{cast, pod_read_unaligned};
use pulp::aarch64::Neon;
use pulp::f32x4;

use super::Isa;

#[derive(Clone, Copy)]
pub struct I8(Neon);

impl I8 {
    pub fn try_new() -> Option<Self> {
        Neon::try_new().filter(|_| std::arch::is_aarch64_feature_detected!("dotprod")).map(Self)
    }
}

impl Isa for I8 {
    type Simd = Neon;
    type Element = u8;

    const BYTE_OFFSET: u8 = 0;

    fixed_point!();

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn widen(self, elements: &[u8]) -> f32x4 {
        cast(pod_read_unaligned::<[i8; 4]>(elements).map(f32::from))
    }

    #[inline(always)]
    fn narrow(self, values: f32x4, elements: &mut [u8]) {
        let bytes: [u8; 8] = cast(unsafe {
            let halves = vmovn_s32(vcvtnq_s32_f32(cast(values)));
            vmovn_s16(vcombine_s16(halves, halves))
        });
        elements.copy_from_slice(&bytes[..4]);
    }

    #[inline(always)]
    fn dot(self, sum: f32x4, a: f32x4, b: f32x4) -> f32x4 {
        cast(unsafe { vdotq_s32(cast(sum), cast(a), cast(b)) })
    }

    #[inline(always)]
    fn total(self, sum: f32x4) -> f32x4 {
        cast(unsafe { vcvtq_f32_s32(cast(sum)) })
    }

    #[inline(always)]
    fn hadamard(self, values: f32x4) -> f32x4 {
        // Each lane becomes its partner plus or minus itself.
        unsafe {
            let x: float32x4_t = cast(values);
            let x = vfmaq_f32(vrev64q_f32(x), x, cast([1f32, -1.0, 1.0, -1.0]));
            cast(vfmaq_f32(vextq_f32::<2>(x, x), x, cast([1f32, 1.0, -1.0, -1.0])))
        }
    }
}
