//! The instruction sets. Each is a token that only a capable processor can produce, and every
//! kernel is written once, generic over it.

use bytemuck::Pod;
use pulp::Simd;

use super::lanes::Lanes;
use super::planes::{PLANE, Row};

/// One register of an instruction set.
pub type Register<I> = <<I as Isa>::Simd as Simd>::f32s;

/// The lanes of elementwise loops.
pub type Wide<I> = Lanes<<I as Isa>::Simd, 4>;

/// An instruction set and the number format that it multiplies.
///
/// A multiplication consumes 32-bit *words*: one f32, or two bf16 from consecutive terms of a sum.
pub trait Isa: Copy + Send + Sync + 'static {
    type Simd: Simd;
    /// How activations are stored.
    type Element: Pod + Send + Sync;

    const PER_WORD: usize = size_of::<f32>() / size_of::<Self::Element>();
    /// How many [`Wide`] lanes make a row.
    const PARTS: usize = PLANE / Wide::<Self>::WIDTH;

    fn simd(self) -> Self::Simd;

    /// Compiles `work` for this instruction set. It and all that it calls must be
    /// `#[inline(always)]`.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn widen(self, elements: &[Self::Element]) -> Register<Self>;

    fn narrow(self, values: Register<Self>, elements: &mut [Self::Element]);

    /// Packs the first `PER_WORD` of `terms` into words.
    fn words(self, terms: [Register<Self>; 2]) -> Register<Self>;

    /// Adds the product of two words to `sum`, in each lane.
    fn dot(self, sum: Register<Self>, a: Register<Self>, b: Register<Self>) -> Register<Self>;

    /// The same instructions on f32.
    #[inline(always)]
    fn float(self) -> F32<Self::Simd> {
        F32(self.simd())
    }

    #[inline(always)]
    fn splat<const N: usize>(self, value: f32) -> Lanes<Self::Simd, N> {
        Lanes::splat(self.simd(), value)
    }

    /// Reads the `part`th run of lanes of a row.
    #[inline(always)]
    fn load<const N: usize>(
        self,
        row: &[Self::Element; PLANE],
        part: usize,
    ) -> Lanes<Self::Simd, N> {
        let (mut lanes, width) = (self.splat(0.0), Self::Simd::F32_LANES);
        for i in 0..N {
            lanes.registers[i] = self.widen(&row[(part * N + i) * width..][..width]);
        }
        lanes
    }

    #[inline(always)]
    fn store<const N: usize>(
        self,
        lanes: Lanes<Self::Simd, N>,
        row: &mut Row<Self::Element>,
        part: usize,
    ) {
        let width = Self::Simd::F32_LANES;
        for i in 0..N {
            self.narrow(
                lanes.registers[i],
                &mut row[(part * N + i) * width..][..width],
            );
        }
    }
}

/// f32 on any SIMD that `pulp` knows.
#[derive(Clone, Copy)]
pub struct F32<S>(pub S);

impl<S: Simd> Isa for F32<S> {
    type Simd = S;
    type Element = f32;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.vectorize(work)
    }

    #[inline(always)]
    fn widen(self, elements: &[f32]) -> S::f32s {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(elements))
    }

    #[inline(always)]
    fn narrow(self, values: S::f32s, elements: &mut [f32]) {
        elements.copy_from_slice(bytemuck::cast_slice(&[values]));
    }

    #[inline(always)]
    fn words(self, terms: [S::f32s; 2]) -> S::f32s {
        terms[0]
    }

    #[inline(always)]
    fn dot(self, sum: S::f32s, a: S::f32s, b: S::f32s) -> S::f32s {
        self.0.mul_add_e_f32s(a, b, sum)
    }
}

#[cfg(target_arch = "x86_64")]
pub use avx512::Avx512Bf16;

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use bytemuck::{cast, cast_slice, pod_read_unaligned};
    use half::bf16;
    use pulp::f32x16;
    use pulp::x86::V4;

    use super::Isa;

    /// bf16 on AVX-512, at twice the rate of f32 where the processor does it well.
    #[derive(Clone, Copy)]
    pub struct Avx512Bf16(V4);

    impl Avx512Bf16 {
        pub fn try_new() -> Option<Self> {
            V4::try_new()
                .filter(|_| is_x86_feature_detected!("avx512bf16"))
                .map(Self)
        }
    }

    // SAFETY, throughout: the token proves that the processor has these instructions, and each
    // `transmute` is between registers of one size.
    impl Isa for Avx512Bf16 {
        type Simd = V4;
        type Element = bf16;

        #[inline(always)]
        fn simd(self) -> V4 {
            self.0
        }

        #[inline(always)]
        fn run<R>(self, work: impl FnOnce() -> R) -> R {
            #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16")]
            #[target_feature(enable = "bmi1,bmi2,lzcnt,popcnt")]
            fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            unsafe { enabled(work) }
        }

        #[inline(always)]
        fn widen(self, elements: &[bf16]) -> f32x16 {
            let halves: __m256i = pod_read_unaligned(cast_slice(elements));
            cast(unsafe { _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves)) })
        }

        #[inline(always)]
        fn narrow(self, values: f32x16, elements: &mut [bf16]) {
            let halves =
                unsafe { transmute::<__m256bh, [bf16; 16]>(_mm512_cvtneps_pbh(cast(values))) };
            elements.copy_from_slice(&halves);
        }

        #[inline(always)]
        fn words(self, [low, high]: [f32x16; 2]) -> f32x16 {
            const INTERLEAVE: [u16; 32] = [
                0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, //
                8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31,
            ];
            unsafe {
                let halves =
                    transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(cast(high), cast(low)));
                cast(_mm512_permutexvar_epi16(cast(INTERLEAVE), halves))
            }
        }

        #[inline(always)]
        fn dot(self, sum: f32x16, a: f32x16, b: f32x16) -> f32x16 {
            unsafe {
                let (a, b) = (
                    transmute::<f32x16, __m512bh>(a),
                    transmute::<f32x16, __m512bh>(b),
                );
                cast(_mm512_dpbf16_ps(cast(sum), a, b))
            }
        }
    }
}

/// bf16 in software, so that its packing and loops are tested on any machine.
#[cfg(test)]
#[derive(Clone, Copy)]
pub struct SoftwareBf16;

#[cfg(test)]
impl Isa for SoftwareBf16 {
    type Simd = pulp::Scalar;
    type Element = half::bf16;

    fn simd(self) -> pulp::Scalar {
        pulp::Scalar
    }

    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn widen(self, elements: &[half::bf16]) -> f32 {
        elements[0].to_f32()
    }

    fn narrow(self, value: f32, elements: &mut [half::bf16]) {
        elements[0] = half::bf16::from_f32(value);
    }

    fn words(self, terms: [f32; 2]) -> f32 {
        bytemuck::cast(terms.map(half::bf16::from_f32))
    }

    #[inline(always)]
    fn dot(self, sum: f32, a: f32, b: f32) -> f32 {
        let low = |word: f32| f32::from_bits(word.to_bits() << 16);
        let high = |word: f32| f32::from_bits(word.to_bits() & 0xffff_0000);
        sum + low(a) * low(b) + high(a) * high(b)
    }
}
