//! A linear layer: its packed weights, its product in either direction, and its own gradient.

use std::collections::HashMap;

use anyhow::Result;
use bytemuck::cast_slice_mut;
use candle_core::TensorId;
use rayon::prelude::*;

use super::matrix::Matrix;
use super::operand::{Left, Right};
use super::{gelu, set_gradient};
use crate::kernels::cpu::ahead::{Ahead, Span, span};
use crate::kernels::cpu::filter::Direction;
use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::memory::{Buffer, Pool, scratch};
use crate::kernels::cpu::multiply::TILE;
use crate::kernels::cpu::planes::{PLANE, Row};
use crate::kernels::cpu::transpose::transpose;
use crate::kernels::{Linear, Parameter, host};

/// The vectors that are multiplied at once. Their results are still in the first-level cache when
/// they are stored.
pub const AT_ONCE: usize = 16 * TILE;

/// A layer's weights for one direction, with any gain folded in.
pub struct Packed<M> {
    isa: M,
    /// There is one for each plane of the output.
    planes: Vec<Columns>,
}

struct Columns {
    weights: Right,
    /// The backward direction adds no bias, so there it is zero.
    bias: Row<f32>,
    /// This undoes the offset in a left operand's bytes; see [`Right::correction`].
    correction: Row<f32>,
}

impl Columns {
    /// `block` has a vector of weights for each of 64 outputs.
    fn forward<M: Isa>(isa: M, pool: &Pool, block: &Matrix<f32>, bias: Row<f32>) -> Self {
        let weights = Left::new(isa, isa.float(), block.view()).transposed(Some(pool));
        let correction = weights.correction::<M>();
        Self { weights, bias, correction }
    }
}

impl<M: Isa> Packed<M> {
    fn new(
        isa: M,
        pool: &Pool,
        linear: &Linear,
        gain: Option<&Parameter>,
        direction: Direction,
    ) -> Result<Self> {
        let inputs = linear.inputs();
        let outputs = linear.outputs();
        let gains = gains(gain, outputs)?;
        let biases = linear.bias.value.to_vec1::<f32>()?;
        let biases = Row::split(biases.iter().zip(&gains).map(|(bias, gain)| bias * gain));
        let planes = host::read(&linear.weight.value, |weights: &[f32]| {
            let forward = |(written, bias): (usize, &Row<f32>)| {
                let mut block = Matrix::new(None, PLANE, inputs.div_ceil(PLANE));
                for (plane, rows) in block.rows.chunks_mut(PLANE).enumerate() {
                    copy_plane(
                        isa,
                        &weights[written * PLANE * inputs..],
                        inputs,
                        plane,
                        &gains[written * PLANE..],
                        rows,
                    );
                }
                Columns::forward(isa, pool, &block, *bias)
            };
            let backward = |written: usize| {
                let mut block = scratch(outputs);
                copy_plane(isa, weights, inputs, written, &gains, &mut block);
                let weights = Right::new(isa, isa.float(), &block, outputs, Some(pool));
                Columns { weights, bias: Row::zero(), correction: Row::zero() }
            };
            match direction {
                Direction::Forward => biases.par_iter().enumerate().map(forward).collect(),
                Direction::Backward => (0..inputs / PLANE).into_par_iter().map(backward).collect(),
            }
        })?;
        Ok(Self { isa, planes })
    }

    /// Packs a 1x1 convolution, whose `weights` have a row of `outputs` for each input. Both counts
    /// are whole planes.
    pub fn of_convolution(isa: M, pool: &Pool, weights: &[f32], outputs: usize) -> Self {
        let columns = |written: usize| {
            let mut block = Matrix::new(None, PLANE, weights.len() / outputs / PLANE);
            let planes = block.rows.chunks_mut(PLANE).zip(weights.chunks(PLANE * outputs));
            vectorised!(isa, move || {
                for (rows, weights) in planes {
                    let from = &weights[written * PLANE..];
                    transpose(isa, from, outputs, cast_slice_mut(rows), PLANE, PLANE, PLANE);
                }
            });
            Columns::forward(isa, pool, &block, Row::zero())
        };
        Self { isa, planes: (0..outputs / PLANE).into_par_iter().map(columns).collect() }
    }

    /// The memory of the weights that write `plane`, if there is such a plane.
    pub fn span(&self, plane: usize) -> Option<Span> {
        self.planes.get(plane).map(|columns| span(&*columns.weights.words))
    }

    /// Multiplies `input` by the weights. The result lies in `pool` if there is one.
    pub fn apply<I: Isa<Simd = M::Simd>>(
        &self,
        isa: I,
        input: &Matrix<I::Element>,
        pool: Option<&Pool>,
    ) -> Matrix<I::Element> {
        self.apply_and::<I, false>(isa, input, pool)
    }

    /// Does what [`Self::apply`] does and, if `GELU` is set, applies that as the results are
    /// stored.
    pub fn apply_and<I: Isa<Simd = M::Simd>, const GELU: bool>(
        &self,
        isa: I,
        input: &Matrix<I::Element>,
        pool: Option<&Pool>,
    ) -> Matrix<I::Element> {
        let left = Left::new(self.isa, isa, input.view());
        let mut output = Matrix::new(pool, input.count, self.planes.len());
        output.rows.par_chunks_mut(input.count).enumerate().for_each(|(plane, out)| {
            let mut ahead = Ahead::default();
            ahead.next(self.span(plane + 1));
            for (first, out) in (0..).step_by(AT_ONCE).zip(out.chunks_mut(AT_ONCE)) {
                self.write::<I, GELU>(isa, &left, first, plane, out, &mut ahead);
            }
        });
        output
    }

    /// Fills `out` with one `plane` of the products of `left`'s vectors, from the `first` on.
    pub fn write<I: Isa<Simd = M::Simd>, const GELU: bool>(
        &self,
        isa: I,
        left: &Left<M>,
        first: usize,
        plane: usize,
        out: &mut [Row<I::Element>],
        ahead: &mut Ahead,
    ) {
        let Columns { weights, bias, correction } = &self.planes[plane];
        let mut results = scratch::<Row<f32>>(AT_ONCE);
        let results = &mut results[..out.len()];
        left.times(first..first + out.len(), weights, results, false, ahead);
        vectorised!(isa, || {
            let float = isa.float();
            let multiplier = self.isa;
            let scales = if M::IS_BYTES { &left.scales[first..][..out.len()] } else { &[] };
            for part in 0..I::PARTS {
                let bias = float.load::<4>(bias, part);
                let correction = float.load(correction, part);
                let columns = float.load(&weights.scales, part);
                for (index, (result, out)) in results.iter().zip(&mut *out).enumerate() {
                    let mut sum = float.load(result, part);
                    if M::IS_BYTES {
                        for register in &mut sum.registers {
                            *register = multiplier.total(*register);
                        }
                        sum = sum.mul_add(columns, correction).scale_add(scales[index], bias);
                    } else {
                        sum = sum + bias;
                    }
                    if GELU {
                        sum = gelu::value(sum, M::IS_ROUGH);
                    }
                    isa.store(sum, out, part);
                }
            }
        });
    }
}

/// Copies one `plane` of each output's `inputs` weights, times that output's gain, into `rows`.
fn copy_plane<M: Isa>(
    isa: M,
    weights: &[f32],
    inputs: usize,
    plane: usize,
    gains: &[f32],
    rows: &mut [Row<f32>],
) {
    vectorised!(isa, move || {
        for ((row, weights), gain) in rows.iter_mut().zip(weights.chunks(inputs)).zip(gains) {
            let weights = Row::padded(&weights[plane * PLANE..]);
            for part in 0..M::PARTS {
                isa.float().store(isa.float().load::<4>(&weights, part) * *gain, row, part);
            }
        }
    });
}

/// Packed weights, which are kept until an update changes them.
pub struct Weights<M> {
    isa: M,
    pool: Pool,
    /// Each is kept with the revision that it was packed from.
    packed: HashMap<(TensorId, Direction), (u64, Packed<M>)>,
}

impl<M: Isa> Weights<M> {
    pub fn new(isa: M, pool: Pool) -> Self {
        Self { isa, pool, packed: HashMap::new() }
    }

    /// Returns the packed weights of each of `layers`, with the gain that follows it folded in.
    pub fn get<const N: usize>(
        &mut self,
        layers: [(&Linear, Option<&Parameter>); N],
        direction: Direction,
    ) -> Result<[&Packed<M>; N]> {
        for (linear, gain) in layers {
            // A layer's bias and gain learn whenever its weights do.
            let key = (linear.weight.value.id(), direction);
            let revision = linear.weight.revision;
            let packed = match self.packed.remove(&key).filter(|kept| kept.0 == revision) {
                Some((_, packed)) => packed,
                None => Packed::new(self.isa, &self.pool, linear, gain, direction)?,
            };
            self.packed.insert(key, (revision, packed));
        }
        Ok(layers.map(|(linear, _)| &self.packed[&(linear.weight.value.id(), direction)].1))
    }
}

/// One thread's sums for a layer's gradient, as if no gain followed it.
pub struct GradientSums {
    /// These lie by input plane, and within that by output.
    weights: Buffer<Row<f32>>,
    bias: Vec<Row<f32>>,
    /// Until the first span has been added, `weights` holds stale values.
    started: bool,
}

impl GradientSums {
    pub fn new(pool: &Pool, linear: &Linear) -> Self {
        let weights = pool.take(linear.inputs().div_ceil(PLANE) * linear.outputs());
        Self { weights, bias: vec![Row::zero(); linear.outputs() / PLANE], started: false }
    }

    /// Takes in a span's `input`, and the `gradient` of its output.
    pub fn add<I: Isa>(
        &mut self,
        isa: I,
        input: &Matrix<I::Element>,
        gradient: &Matrix<I::Element>,
    ) {
        let multiplier = isa.multiplier();
        let pack = |rows: &[Row<I::Element>]| Right::new(multiplier, isa, rows, rows.len(), None);
        let outputs =
            gradient.rows.par_chunks(gradient.count).zip(&mut self.bias).map(|(rows, bias)| {
                vectorised!(isa, || {
                    for part in 0..I::PARTS {
                        let mut sum = isa.float().load::<4>(bias, part);
                        for row in rows {
                            sum = sum + isa.load(row, part);
                        }
                        isa.float().store(sum, bias, part);
                    }
                });
                pack(rows).transposed(multiplier)
            });
        let outputs: Vec<_> = outputs.collect();
        let planes = self
            .weights
            .par_chunks_mut(outputs.len() * PLANE)
            .zip(input.rows.par_chunks(input.count));
        planes.for_each(|(sums, rows)| {
            let inputs = pack(rows);
            let mut ahead = Ahead::default();
            ahead.later(vec![span(&sums[PLANE..])]);
            for (outputs, sums) in outputs.iter().zip(sums.chunks_mut(PLANE)) {
                outputs.times(0..PLANE, &inputs, sums, self.started, &mut ahead);
            }
        });
        self.started = true;
    }

    /// Sets the gradients of `linear` and `gain` from all threads' sums.
    ///
    /// A gain's gradient is the sum over tokens of the output times its gradient. That equals the
    /// weights times their own sums, so the output need not be kept.
    pub fn finish<I: Isa>(
        isa: I,
        all: &[&Self],
        linear: &mut Linear,
        gain: Option<&mut Parameter>,
    ) -> Result<()> {
        let inputs = linear.inputs();
        let outputs = linear.outputs();
        let gains = gains(gain.as_deref(), outputs)?;
        let of_bias = |output: usize| {
            all.iter().map(|sums| sums.bias[output / PLANE][output % PLANE]).sum::<f32>()
        };
        let biases = linear.bias.value.to_vec1::<f32>()?;
        let mut of_gain: Vec<_> =
            (0..outputs).map(|output| biases[output] * of_bias(output)).collect();

        let gradient =
            linear.weight.gradient.take().map_or_else(|| linear.weight.value.zeros_like(), Ok)?;
        host::write(&gradient, |gradient| {
            host::read(&linear.weight.value, |weights: &[f32]| {
                let blocks = (
                    gradient.par_chunks_mut(PLANE * inputs),
                    weights.par_chunks(PLANE * inputs),
                    of_gain.par_chunks_mut(PLANE),
                );
                blocks.into_par_iter().enumerate().for_each(
                    |(block, (gradient, weights, of_gain))| {
                        vectorised!(isa, || {
                            // This goes plane by plane, which is the order that the sums lie in.
                            for plane in 0..inputs.div_ceil(PLANE) {
                                let columns = plane * PLANE..inputs.min((plane + 1) * PLANE);
                                for (row, of_gain) in of_gain.iter_mut().enumerate() {
                                    let output = block * PLANE + row;
                                    let mut total = Row::<f32>::zero();
                                    for sums in all {
                                        let sums = &sums.weights[plane * outputs + output];
                                        for column in 0..PLANE {
                                            total[column] += sums[column];
                                        }
                                    }
                                    let gradient = &mut gradient[row * inputs..][columns.clone()];
                                    let weights = &weights[row * inputs..][columns.clone()];
                                    let gain = gains[output];
                                    let mut product = 0f32;
                                    for ((gradient, total), weight) in
                                        gradient.iter_mut().zip(&*total).zip(weights)
                                    {
                                        product = product.algebraic_add(total * weight);
                                        *gradient = total * gain;
                                    }
                                    *of_gain += product;
                                }
                            }
                        });
                    },
                );
            })
        })?;
        linear.weight.gradient = Some(gradient);
        set_gradient(&mut linear.bias, (0..outputs).map(|output| gains[output] * of_bias(output)))?;
        gain.map_or(Ok(()), |gain| set_gradient(gain, of_gain))
    }
}

/// Returns each output's LayerScale, which is 1 for a layer that has none.
fn gains(gain: Option<&Parameter>, outputs: usize) -> Result<Vec<f32>> {
    Ok(gain.map_or(Ok(vec![1.0; outputs]), |gain| gain.value.to_vec1())?)
}
