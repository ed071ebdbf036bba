//! A few SIMD registers of f32 with arithmetic operators, so that elementwise code reads as maths.

use std::ops::{Add, Mul, Sub};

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
    /// The values that they hold.
    pub const WIDTH: usize = N * S::F32_LANES;

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        let registers = [simd.splat_f32s(value); N];
        Self { simd, registers }
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let (a, b, c) = (self.registers, factor.registers, addend.registers);
        each!(self, |i| self.simd.mul_add_e_f32s(a[i], b[i], c[i]))
    }

    /// The same with one factor for every lane.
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

operator!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s);

impl<S: Simd, const N: usize> Mul<f32> for Lanes<S, N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        self * Self::splat(self.simd, factor)
    }
}
