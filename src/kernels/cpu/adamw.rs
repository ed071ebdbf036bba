//! AdamW in one pass over a tensor.

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::isa::{Isa, vectorised};
use crate::kernels::update::Factors;
use crate::kernels::{Parameter, host};

const VALUES_AT_ONCE: usize = 1 << 15;

pub fn update<I: Isa>(
    isa: I,
    parameter: &Parameter,
    [mean, square]: &[Tensor; 2],
    Factors { beta1, beta2, kept, rate, unbias, epsilon }: Factors,
) -> Result<()> {
    let apply = |values: &mut [f32], gradients: &[f32], means: &mut [f32], squares: &mut [f32]| {
        let runs = (
            values.par_chunks_mut(VALUES_AT_ONCE),
            gradients.par_chunks(VALUES_AT_ONCE),
            means.par_chunks_mut(VALUES_AT_ONCE),
            squares.par_chunks_mut(VALUES_AT_ONCE),
        );
        runs.into_par_iter().for_each(|(values, gradients, means, squares)| {
            vectorised!(isa, move || {
                let moments = means.iter_mut().zip(squares);
                for ((value, &gradient), (mean, square)) in
                    values.iter_mut().zip(gradients).zip(moments)
                {
                    *mean = beta1 * *mean + (1.0 - beta1) * gradient;
                    *square = beta2 * *square + (1.0 - beta2) * gradient * gradient;
                    *value = kept * *value - rate * *mean / ((*square * unbias).sqrt() + epsilon);
                }
            })
        });
        Ok(())
    };
    host::read(parameter.gradient()?, |gradients| {
        host::write(&parameter.value, |values| {
            host::write(mean, |means| {
                host::write(square, |squares| apply(values, gradients, means, squares))
            })
        })
    })??;
    Ok(())
}
