//! A few SIMD registers of f32 with arithmetic operators, so that elementwise code reads as maths.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

/// `N` registers. Elementwise loops take four at a time; Winograd's transforms take one.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, const N: usize> {
    pub simd: S,
    pub registers: [S::f32s; N],
}

/// Builds lanes register by register. A closure here would not inherit the instruction set.
macro_rules! each {
    ($like:expr, |$i:ident| $register:expr) => {{
        let mut lanes = $like;
        for $i in 0..N {
            lanes.registers[$i] = $register;
        }
        lanes
    }};
}

impl<S: Simd, const N: usize> Lanes<S, N> {
    /// The number of f32 values in all `N` registers.
    pub const WIDTH: usize = N * S::F32_LANES;

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        let registers = [simd.splat_f32s(value); N];
        Self { simd, registers }
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let a = self.registers;
        let b = factor.registers;
        let c = addend.registers;
        each!(self, |i| self.simd.mul_add_e_f32s(a[i], b[i], c[i]))
    }

    /// `self * factor + addend`, with one factor for every lane.
    #[inline(always)]
    pub fn scale_add(self, factor: f32, addend: Self) -> Self {
        self.mul_add(Self::splat(self.simd, factor), addend)
    }

    /// Keeps a NaN in `self`, so that a diverged network shows in its loss.
    #[inline(always)]
    pub fn at_least(self, floor: Self) -> Self {
        // Only x86's maximum is sure to return its second operand for a NaN.
        if cfg!(target_arch = "x86_64") && S::F32_LANES >= 8 {
            each!(self, |i| self.simd.max_f32s(floor.registers[i], self.registers[i]))
        } else {
            floor.if_greater(self, floor, self)
        }
    }

    /// A NaN may be lost.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        each!(self, |i| self.simd.max_f32s(self.registers[i], other.registers[i]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        each!(self, |i| self.simd.abs_f32s(self.registers[i]))
    }

    /// Two to the power of a number under 127, with a relative error under 3e-7, or if `rough` under
    /// 1e-4. Below -100 it gives 2^-100, which leaves room for products before they become slow
    /// subnormal numbers.
    #[inline(always)]
    pub fn exp2(self, rough: bool) -> Self {
        /// Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
        /// Taylor's series.
        const FINE: [f32; 7] = [
            1.540_353e-4,
            1.333_355_8e-3,
            9.618_129e-3,
            5.550_411e-2,
            0.240_226_5,
            std::f32::consts::LN_2,
            1.0,
        ];
        /// The cubic whose largest error is least.
        const ROUGH: [f32; 4] = [0.055_171_79, 0.242_611_49, 0.693_261, 0.999_928_05];
        let simd = self.simd;
        let power = self.at_least(Self::splat(simd, -100.0));
        let rounded = power + Self::splat(simd, ROUNDER);
        let fraction = power - (rounded - Self::splat(simd, ROUNDER));
        fraction.polynomial(if rough { &ROUGH } else { &FINE })
            * each!(self, |i| {
                let bits = simd.transmute_u32s_f32s(rounded.registers[i]);
                simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(23)))
            })
    }

    /// `terms` go from the highest power down.
    #[inline(always)]
    pub fn polynomial(self, terms: &[f32]) -> Self {
        let mut sum = Self::splat(self.simd, terms[0]);
        for term in &terms[1..] {
            sum = sum.mul_add(self, Self::splat(self.simd, *term));
        }
        sum
    }

    /// A NaN may be lost.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        each!(self, |i| self.simd.min_f32s(self.registers[i], other.registers[i]))
    }

    /// The largest of all lanes.
    #[inline(always)]
    pub fn largest(self) -> f32 {
        let mut largest = self.registers[0];
        for i in 1..N {
            largest = self.simd.max_f32s(largest, self.registers[i]);
        }
        self.simd.reduce_max_f32s(largest)
    }

    /// The sum of every lane.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        let mut sum = self.registers[0];
        for i in 1..N {
            sum = self.simd.add_f32s(sum, self.registers[i]);
        }
        self.simd.reduce_sum_f32s(sum)
    }

    /// `if self > other { then } else { otherwise }`
    #[inline(always)]
    pub fn if_greater(self, other: Self, then: Self, otherwise: Self) -> Self {
        each!(self, |i| {
            let greater = (self.simd).greater_than_f32s(self.registers[i], other.registers[i]);
            (self.simd).select_f32s(greater, then.registers[i], otherwise.registers[i])
        })
    }
}

macro_rules! operator {
    ($($name:ident $method:ident $simd:ident),*) => {$(
        impl<S: Simd, const N: usize> $name for Lanes<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |i| self.simd.$simd(self.registers[i], other.registers[i]))
            }
        }
    )*};
}

operator!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd, const N: usize> Mul<f32> for Lanes<S, N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        self * Self::splat(self.simd, factor)
    }
}
