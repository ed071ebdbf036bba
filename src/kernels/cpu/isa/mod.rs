//! The instruction sets. Each is a token that only a capable processor can produce, and every
//! kernel is written once, generic over it.

/// Implements the parts of [`Isa`] that all integer formats share.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! fixed_point {
    () => {
        type Multiplier = Self;
        type Precise = Self;

        const FIXED_POINT: bool = true;

        #[inline(always)]
        fn multiplier(self) -> Self {
            self
        }

        #[inline(always)]
        fn precise(self) -> Self {
            self
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
#[cfg(target_arch = "aarch64")]
pub mod neon;
#[cfg(test)]
pub mod software;
#[cfg(target_arch = "x86_64")]
pub mod vnni;

use pulp::Simd;

use super::amx::Amx;
use super::lanes::Lanes;
use super::planes::{Element, PLANE, Row};

/// Runs a closure compiled for an instruction set. All that it calls must be `#[inline(always)]`.
macro_rules! vectorised {
    ($isa:expr, move || $body:expr) => {
        $isa.run(
            #[inline(always)]
            move || $body,
        )
    };
    ($isa:expr, || $body:expr) => {
        $isa.run(
            #[inline(always)]
            || $body,
        )
    };
}

pub(super) use vectorised;

/// One register of an instruction set.
pub type Register<I> = <<I as Isa>::Simd as Simd>::f32s;

/// The lanes of elementwise loops.
pub type Wide<I> = Lanes<<I as Isa>::Simd, 4>;

/// An instruction set and the number format that it multiplies.
///
/// A multiplication consumes 32-bit *words*: one f32, or two 16-bit numbers or four bytes from
/// consecutive terms of a sum.
pub trait Isa: Copy + Send + Sync + 'static {
    type Simd: Simd;
    /// How a number is stored.
    type Element: Element;
    /// Maps are multiplied in this format, which is either their own or fixed point.
    type Multiplier: Isa<Simd = Self::Simd>;
    /// Winograd's products are taken in this format, since its transforms amplify rounding too much
    /// for bf16.
    type Precise: Isa<Simd = Self::Simd>;

    /// Whether the numbers are integers, which stand for fractions of a scale.
    const FIXED_POINT: bool = false;
    const PER_WORD: usize = size_of::<f32>() / size_of::<Self::Element>();
    /// Bytes serve only for the inference of linear layers.
    const IS_BYTES: bool = Self::PER_WORD == 4;
    /// This is added to a left operand's bytes, where the instructions take those as unsigned.
    const BYTE_OFFSET: u8 = 128;
    /// The largest magnitude of a byte, before that offset.
    const BYTE_LIMIT: f32 = 127.0;
    /// Whether [`Self::dot`] sums bytes in two halves of 16 bits, which [`Self::carry`] must empty.
    const HAS_SHORT_SUMS: bool = false;
    /// Whether its products round so much that the functions between them may be rough too.
    const IS_ROUGH: bool = Self::Multiplier::PER_WORD > 1;
    /// How many [`Wide`] lanes make a row.
    const PARTS: usize = PLANE / Wide::<Self>::WIDTH;

    fn simd(self) -> Self::Simd;

    fn multiplier(self) -> Self::Multiplier;

    fn precise(self) -> Self::Precise;

    /// The matrix unit, if it takes over from [`Self::dot`].
    #[inline(always)]
    fn amx(self) -> Option<Amx> {
        None
    }

    /// Runs `work` with the instruction set enabled. Call it through [`vectorised`], which inlines
    /// the closure.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn widen(self, elements: &[Self::Element]) -> Register<Self>;

    fn narrow(self, values: Register<Self>, elements: &mut [Self::Element]);

    /// Packs the first `PER_WORD` of `terms` into words.
    #[inline(always)]
    fn words(self, terms: [Register<Self>; 2]) -> Register<Self> {
        debug_assert_eq!(Self::PER_WORD, 1, "16-bit formats have their own, and bytes need none");
        terms[0]
    }

    /// The Hadamard transform across a register's lanes, which bytes need before they are narrowed.
    #[inline(always)]
    fn hadamard(self, values: Register<Self>) -> Register<Self> {
        debug_assert_eq!(Self::Simd::F32_LANES, 1, "wider registers have their own");
        values
    }

    /// Adds the product of two words to `sum`, in each lane.
    fn dot(self, sum: Register<Self>, a: Register<Self>, b: Register<Self>) -> Register<Self>;

    /// Adds both halves of a short `sum` to the integer `total`.
    #[inline(always)]
    fn carry(self, _total: Register<Self>, _sum: Register<Self>) -> Register<Self> {
        unreachable!("only short sums are carried")
    }

    /// Returns the magnitudes that a scale must bring down to [`Self::BYTE_LIMIT`], for `values` to
    /// become bytes without overflow.
    #[inline(always)]
    fn extent(self, values: Wide<Self>) -> Wide<Self> {
        values.abs()
    }

    /// Converts a sum of [`Self::dot`] to f32.
    #[inline(always)]
    fn total(self, sum: Register<Self>) -> Register<Self> {
        sum
    }

    /// Returns this instruction set with f32 as its format.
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
        let mut lanes = self.splat(0.0);
        let width = Self::Simd::F32_LANES;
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
            self.narrow(lanes.registers[i], &mut row[(part * N + i) * width..][..width]);
        }
    }
}

/// Implements the parts of [`Isa`] for numbers that are stored in f32.
macro_rules! in_f32 {
    () => {
        type Element = f32;

        #[inline(always)]
        fn run<R>(self, work: impl FnOnce() -> R) -> R {
            self.simd().vectorize(work)
        }

        #[inline(always)]
        fn widen(self, elements: &[f32]) -> Register<Self> {
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(elements))
        }

        #[inline(always)]
        fn narrow(self, values: Register<Self>, elements: &mut [f32]) {
            elements.copy_from_slice(bytemuck::cast_slice(&[values]));
        }

        #[inline(always)]
        fn dot(self, sum: Register<Self>, a: Register<Self>, b: Register<Self>) -> Register<Self> {
            self.simd().mul_add_e_f32s(a, b, sum)
        }
    };
}

/// f32 on any SIMD that `pulp` knows.
#[derive(Clone, Copy)]
pub struct F32<S>(pub S);

/// Maps in f32 that are multiplied in the fixed point `P`.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_arch = "x86_64", test)), expect(dead_code))]
pub struct Mixed<P>(pub P);

impl<P: Isa> Isa for Mixed<P> {
    type Simd = P::Simd;
    type Multiplier = P;
    type Precise = P;

    #[inline(always)]
    fn multiplier(self) -> P {
        self.0
    }

    #[inline(always)]
    fn precise(self) -> P {
        self.0
    }

    #[inline(always)]
    fn simd(self) -> P::Simd {
        self.0.simd()
    }

    in_f32!();
}

impl<S: Simd> Isa for F32<S> {
    type Simd = S;
    type Multiplier = Self;
    type Precise = Self;

    #[inline(always)]
    fn multiplier(self) -> Self {
        self
    }

    #[inline(always)]
    fn precise(self) -> Self {
        self
    }

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    in_f32!();
}
