//! The exact GELU, in both directions.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use pulp::Simd;
use rayon::prelude::*;

use super::matrix::Matrix;
use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::lanes::Lanes;

/// GELU and its slope, each with an absolute error under 1e-6.
///
/// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn gelu<S: Simd>(x: Lanes<S, 4>) -> [Lanes<S, 4>; 2] {
    const TERMS: [f32; 5] = [1.061_405_4, -1.453_152, 1.421_413_7, -0.284_496_74, 0.254_829_6];
    let (zero, one) = (Lanes::splat(x.simd, 0.0), Lanes::splat(x.simd, 1.0));
    let bell = (x * x * (-0.5 * LOG2_E)).exp2();
    let t = one / x.abs().scale_add(0.327_591_1 * FRAC_1_SQRT_2, one);
    let mut polynomial = Lanes::splat(x.simd, 0.5 * TERMS[0]);
    for term in &TERMS[1..] {
        polynomial = polynomial.mul_add(t, Lanes::splat(x.simd, 0.5 * term));
    }
    let tail = polynomial * t * bell;
    let below = x.if_greater(zero, one - tail, tail);
    [x * below, (x * bell).scale_add(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, below)]
}

/// Applies it in place.
pub fn forward<I: Isa>(isa: I, values: &mut Matrix<I::Element>) {
    values.rows.par_chunks_mut(values.count).for_each(|rows| {
        vectorised!(isa, move || {
            for row in rows {
                for part in 0..I::PARTS {
                    isa.store(gelu(isa.load(row, part))[0], row, part);
                }
            }
        });
    });
}

/// Turns the output's `gradient` into the input's. It returns the output, which costs less to work
/// out again here than to keep.
pub fn backward<I: Isa>(
    isa: I,
    input: &Matrix<I::Element>,
    gradient: &mut Matrix<I::Element>,
) -> Matrix<I::Element> {
    let count = input.count;
    let mut output = Matrix::new(None, count, input.planes());
    let planes = (
        input.rows.par_chunks(count),
        gradient.rows.par_chunks_mut(count),
        output.rows.par_chunks_mut(count),
    );
    planes.into_par_iter().for_each(|(input, gradient, output)| {
        vectorised!(isa, move || {
            for ((input, gradient), output) in input.iter().zip(gradient).zip(output) {
                for part in 0..I::PARTS {
                    let [value, slope] = gelu(isa.load(input, part));
                    isa.store(value, output, part);
                    isa.store(slope * isa.load(gradient, part), gradient, part);
                }
            }
        });
    });
    output
}

#[cfg(test)]
mod tests {
    use candle_core::cpu::erf::erf_f64;

    use super::*;

    #[test]
    fn the_value_and_the_slope_are_within_their_stated_error() {
        for x in (-2000..=2000).map(|step| step as f32 / 100.0) {
            let [value, slope] =
                gelu(Lanes::splat(pulp::Scalar, x)).map(|it| f64::from(it.registers[0]));
            let x = f64::from(x);
            let below = 0.5 + 0.5 * erf_f64(x / 2f64.sqrt());
            let density = (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
            assert!((value - x * below).abs() < 1e-6, "{x}: {value}");
            assert!((slope - below - x * density).abs() < 1e-6, "{x}: {slope}");
        }
    }
}
