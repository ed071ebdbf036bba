//! GELU, in both directions.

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
    const TERMS: [f32; 5] = [0.530_702_7, -0.726_576, 0.710_706_85, -0.142_248_37, 0.127_414_8];
    let zero = Lanes::splat(x.simd, 0.0);
    let one = Lanes::splat(x.simd, 1.0);
    let bell = (x * x * (-0.5 * LOG2_E)).exp2(false);
    let t = one / x.abs().scale_add(0.327_591_1 * FRAC_1_SQRT_2, one);
    let tail = t.polynomial(&TERMS) * t * bell;
    let below = x.if_greater(zero, one - tail, tail);
    [x * below, (x * bell).scale_add(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, below)]
}

/// GELU without its slope. If it may be `rough`, it takes a third of the work and errs by up to
/// 2e-4.
#[inline(always)]
pub fn value<S: Simd>(x: Lanes<S, 4>, rough: bool) -> Lanes<S, 4> {
    /// Beyond this the normal distribution is taken to have ended.
    const REACH: f32 = 4.0;
    /// These approximate (Φ(x) - 1/2) / x as a polynomial in x². They are fitted to give Φ = 0 and
    /// 1 at the two ends, and otherwise to minimise GELU's largest error.
    const TERMS: [f32; 7] = [
        2.258_821_3e-8,
        -1.588_827_4e-6,
        4.776_389_3e-5,
        -8.121_875_4e-4,
        8.763_691e-3,
        -6.455_441e-2,
        0.397_870_27,
    ];
    if !rough {
        return gelu(x)[0];
    }
    let floored = x.at_least(Lanes::splat(x.simd, -REACH));
    let within = floored.min(Lanes::splat(x.simd, REACH));
    floored * (within * within).polynomial(&TERMS).mul_add(within, Lanes::splat(x.simd, 0.5))
}

pub fn forward<I: Isa>(isa: I, input: &Matrix<I::Element>) -> Matrix<I::Element> {
    let mut output = Matrix::new(None, input.count, input.planes());
    let planes = output.rows.par_chunks_mut(input.count).zip(input.rows.par_chunks(input.count));
    planes.for_each(|(output, input)| {
        vectorised!(isa, move || {
            for (output, input) in output.iter_mut().zip(input) {
                for part in 0..I::PARTS {
                    isa.store(value(isa.load(input, part), I::IS_ROUGH), output, part);
                }
            }
        });
    });
    output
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
            let rough = f64::from(value(Lanes::splat(pulp::Scalar, x), true).registers[0]);
            let [value, slope] =
                gelu(Lanes::splat(pulp::Scalar, x)).map(|it| f64::from(it.registers[0]));
            let x = f64::from(x);
            let below = 0.5 + 0.5 * erf_f64(x / 2f64.sqrt());
            let density = (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
            assert!((value - x * below).abs() < 1e-6, "{x}: {value}");
            assert!((rough - x * below).abs() < 2e-4 + 1e-5 * x.abs(), "{x}: {rough}");
            assert!((slope - below - x * density).abs() < 1e-6, "{x}: {slope}");
        }
    }
}
