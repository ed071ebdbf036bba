//! The narrow formats one lane at a time, so that their packing and loops are tested on any machine.

use bytemuck::cast;
use half::bf16;
use pulp::Scalar;

use super::Isa;

/// Implements the parts of [`Isa`] that the formats share.
macro_rules! one_lane {
    ($element:ty) => {
        type Simd = Scalar;
        type Element = $element;
        type Multiplier = Self;
        type Precise = I16;

        fn simd(self) -> Scalar {
            Scalar
        }

        fn multiplier(self) -> Self {
            self
        }

        fn precise(self) -> I16 {
            I16
        }

        fn run<R>(self, work: impl FnOnce() -> R) -> R {
            work()
        }
    };
    ($element:ty, in pairs) => {
        one_lane!($element);

        fn widen(self, elements: &[$element]) -> f32 {
            elements[0].into()
        }

        fn words(self, [low, high]: [f32; 2]) -> f32 {
            let mut pair: [$element; 2] = Default::default();
            self.narrow(low, &mut pair[..1]);
            self.narrow(high, &mut pair[1..]);
            cast(pair)
        }
    };
}

#[derive(Clone, Copy)]
pub struct Bf16;

impl Isa for Bf16 {
    one_lane!(bf16, in pairs);

    fn narrow(self, value: f32, elements: &mut [bf16]) {
        elements[0] = bf16::from_f32(value);
    }

    #[inline(always)]
    fn dot(self, sum: f32, a: f32, b: f32) -> f32 {
        let low = |word: f32| f32::from_bits(word.to_bits() << 16);
        let high = |word: f32| f32::from_bits(word.to_bits() & 0xffff_0000);
        sum + low(a) * low(b) + high(a) * high(b)
    }
}

#[derive(Clone, Copy)]
pub struct I16;

impl Isa for I16 {
    one_lane!(i16, in pairs);

    const FIXED_POINT: bool = true;

    fn narrow(self, value: f32, elements: &mut [i16]) {
        elements[0] = value.round_ties_even() as i32 as i16;
    }

    /// Unlike the hardware, it panics if the sum overflows.
    #[inline(always)]
    fn dot(self, sum: f32, a: f32, b: f32) -> f32 {
        let (a, b): ([i16; 2], [i16; 2]) = (cast(a), cast(b));
        let products = i32::from(a[0]) * i32::from(b[0]) + i32::from(a[1]) * i32::from(b[1]);
        cast(cast::<f32, i32>(sum) + products)
    }

    fn total(self, sum: f32) -> f32 {
        cast::<f32, i32>(sum) as f32
    }
}

#[derive(Clone, Copy)]
pub struct I8;

impl Isa for I8 {
    one_lane!(u8);

    const FIXED_POINT: bool = true;

    fn widen(self, elements: &[u8]) -> f32 {
        f32::from(elements[0]) - f32::from(Self::BYTE_OFFSET)
    }

    fn narrow(self, value: f32, elements: &mut [u8]) {
        elements[0] = (value.round_ties_even() + f32::from(Self::BYTE_OFFSET)) as u8;
    }

    #[inline(always)]
    fn dot(self, sum: f32, a: f32, b: f32) -> f32 {
        let (a, b): ([u8; 4], [i8; 4]) = (cast(a), cast(b));
        cast(cast::<f32, i32>(sum) + (0..4).map(|i| i32::from(a[i]) * i32::from(b[i])).sum::<i32>())
    }

    fn total(self, sum: f32) -> f32 {
        I16.total(sum)
    }
}
