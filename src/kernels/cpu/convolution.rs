//! Choosing an algorithm for each convolution, and keeping its packed weights.

use std::collections::HashMap;

use anyhow::Result;
use candle_core::{Tensor, TensorId};

use super::direct::Direct;
use super::filter::Direction;
use super::isa::Isa;
use super::memory::{Buffer, Pool};
use super::planes::{Row, Shape};
use super::pointwise;
use super::sink::{Sink, Totals};
use super::source::Source;
use super::transformer::Packed;
use super::winograd::{self, Winograd};
use crate::kernels::{Conv, ConvBn, Parameter, Phase, host};

enum Plan<'a, I: Isa> {
    /// The stem multiplies the images in the format that they are stored in, never in fixed point.
    Stem(Direct<'a, I, I>),
    Direct(Direct<'a, I, I::Multiplier>),
    Winograd(Winograd<'a, I>),
}

/// Calls a method that every plan has.
macro_rules! on {
    ($plan:expr, $($call:tt)*) => {
        match $plan {
            Plan::Stem(plan) => plan.$($call)*,
            Plan::Direct(plan) => plan.$($call)*,
            Plan::Winograd(plan) => plan.$($call)*,
        }
    };
}

/// A tensor of weights, their direction, and whether they are Winograd's.
type Key = (TensorId, Direction, bool);

pub struct Convolutions<I, Q> {
    isa: I,
    quantiser: Q,
    phase: Phase,
    /// Weights that do not learn stay packed, each with the revision that it was packed from.
    packed: HashMap<Key, (u64, Buffer<Row<f32>>)>,
    /// The convolutions that infer in bytes keep their weights here, in the same way.
    quantised: HashMap<TensorId, (u64, Packed<Q>)>,
    pool: Pool,
}

impl<I: Isa, Q: Isa<Simd = I::Simd>> Convolutions<I, Q> {
    pub fn new(isa: I, quantiser: Q, pool: Pool) -> Self {
        Self {
            isa,
            quantiser,
            phase: Phase::Infer,
            packed: HashMap::new(),
            quantised: HashMap::new(),
            pool,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn begin(&mut self, phase: Phase) {
        self.phase = phase;
        if phase == Phase::Unfrozen {
            self.packed.clear();
            self.quantised.clear();
        }
    }

    fn plan<'a>(
        &self,
        conv: Conv,
        direction: Direction,
        source: Source<'a, I::Element>,
    ) -> Plan<'a, I> {
        /// The choice changes the rounding, and a prediction must not depend on its batch's size.
        const USUAL_BATCH: usize = 64;
        let shape = match self.phase {
            Phase::Infer => Shape { count: USUAL_BATCH, ..source.shape() },
            _ => source.shape(),
        };
        let isa = self.isa;
        let is_map = !matches!(source, Source::Images(..));
        if is_map && isa.amx().is_none() && winograd::pays::<I>(conv, shape, self.phase) {
            Plan::Winograd(Winograd::new(isa, conv, direction, source))
        } else if is_map {
            Plan::Direct(Direct::new(isa, isa.multiplier(), conv, direction, source))
        } else {
            Plan::Stem(Direct::new(isa, isa, conv, direction, source))
        }
    }

    /// Convolves `source` into `sink`, and returns the sink's sums for each channel.
    pub fn convolve(
        &mut self,
        conv_bn: &ConvBn,
        direction: Direction,
        source: Source<I::Element>,
        sink: Sink<I::Element>,
    ) -> Result<Totals> {
        if self.phase == Phase::Infer && pointwise::pays::<Q>(conv_bn.conv) {
            return self.convolve_bytes(conv_bn, source, sink);
        }
        let plan = self.plan(conv_bn.conv, direction, source);
        let key = (conv_bn.weight.value.id(), direction, matches!(plan, Plan::Winograd(_)));
        let kept =
            self.packed.remove(&key).filter(|(revision, _)| *revision == conv_bn.weight.revision);
        let packed = match kept {
            Some((_, packed)) => packed,
            None => {
                host::read(&conv_bn.weight.value, |weights| on!(&plan, pack(&self.pool, weights)))?
            }
        };
        let sums = on!(&plan, convolve(&packed, &sink));
        // Weights that are learning serve once, and the next layer packs into the same warm memory.
        if self.phase != Phase::Unfrozen {
            self.packed.insert(key, (conv_bn.weight.revision, packed));
        }
        Ok(sums)
    }

    fn convolve_bytes(
        &mut self,
        conv_bn: &ConvBn,
        source: Source<I::Element>,
        sink: Sink<I::Element>,
    ) -> Result<Totals> {
        let Parameter { value, revision, .. } = &conv_bn.weight;
        let packed = match self.quantised.remove(&value.id()).filter(|kept| kept.0 == *revision) {
            Some((_, packed)) => packed,
            None => host::read(value, |weights| {
                Packed::of_convolution(self.quantiser, &self.pool, weights, conv_bn.conv.outputs)
            })?,
        };
        let sums =
            pointwise::convolve(self.isa, self.quantiser, conv_bn.conv, source, &packed, &sink);
        self.quantised.insert(value.id(), (*revision, packed));
        Ok(sums)
    }

    /// Computes the gradient of a layer's weights from its input and its convolution's gradient.
    /// The result overwrites that of the step before.
    pub fn weight_gradient(
        &self,
        conv_bn: &ConvBn,
        input: Source<I::Element>,
        gradient: Source<I::Element>,
    ) -> Result<Tensor> {
        let out = conv_bn
            .weight
            .gradient
            .clone()
            .map_or_else(|| conv_bn.weight.value.zeros_like(), Ok)?;
        host::write(&out, |out| {
            let plan = self.plan(conv_bn.conv, Direction::Forward, input);
            on!(plan, weight_gradient(&self.pool, gradient, out));
            Ok(())
        })?;
        Ok(out)
    }
}
