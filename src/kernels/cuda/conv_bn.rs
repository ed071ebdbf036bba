//! A convolution with its BatchNorm, in both directions. cuDNN convolves, and our kernels do the
//! rest.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::cuda::cudarc::driver::CudaStream;
use candle_core::cuda::cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;

use super::cudnn::Geometry;
use super::memory::{Address, Buffer};
use super::norm::{CHANNEL_BYTES, Normalisation, Shares};
use super::program::TILE;
use super::{Cuda, exchange};
use crate::kernels::{Conv, ConvBn, Gradient, Gradients, Map, Pass, Phase, Upstream};
use crate::size::Size;

pub struct FeatureMaps {
    pub values: Arc<Buffer>,
    /// The shape is count, height, width and channels.
    pub shape: [usize; 4],
    tape: Option<Tape>,
}

/// What a layer's backward pass needs.
struct Tape {
    geometry: Geometry,
    /// The input is kept only if the weights' gradient needs it.
    input: Option<Arc<Buffer>>,
    convolved: Arc<Buffer>,
    normalisation: Normalisation,
    has_skip: bool,
}

impl Cuda {
    pub(super) fn conv_bn_forward(
        &mut self,
        conv_bn: &ConvBn,
        input: &Map,
        skip: Option<&Map>,
    ) -> Result<Map> {
        let gpu = self.gpu.clone();
        let (input, geometry) = self.operand(conv_bn.conv, input)?;
        let weights = self.weights.packed(&gpu, conv_bn, geometry)?;
        let convolved = Arc::new(self.take(geometry.output)?);
        let operands = [input.address(), weights, convolved.address()];
        // SAFETY: the geometry is that of the input, and the other two were made for it.
        unsafe { self.convolve(conv_bn, geometry, Pass::Forward, operands) }?;

        let [count, height, width, channels] = geometry.output;
        let size = conv_bn.pooled_size(Size::new(height, width));
        let shape = [count, size.height, size.width, channels];
        let statistics = self.reserve_statistics(channels)?;
        // SAFETY: the statistics are this layer's until the next input, and the tape keeps
        // `convolved`.
        let normalisation = unsafe {
            Normalisation::new(&gpu, &self.pool, conv_bn, &convolved, geometry.output, statistics)
        }?;
        let in_place = statistics.is_none() && !conv_bn.pool;
        let values = if in_place { convolved.clone() } else { Arc::new(self.take(shape)?) };
        let skip = skip.map(|skip| &*skip.open::<FeatureMaps>().values);
        self.timed(gpu.stream(), conv_bn, Pass::Normalise, 0, || {
            normalisation.forward(&gpu, skip, &values)
        })?;
        let input = (self.phase == Phase::Unfrozen).then_some(input);
        let has_skip = skip.is_some();
        let tape = statistics.map(|_| Tape { geometry, input, convolved, normalisation, has_skip });
        Ok(Map::new(FeatureMaps { values, shape, tape }))
    }

    pub(super) fn conv_bn_backward(
        &mut self,
        conv_bn: &mut ConvBn,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let tape = output
            .open::<FeatureMaps>()
            .tape
            .as_ref()
            .context("this map was not made for training")?;
        let gpu = self.gpu.clone();
        let shares = gradient.open::<Shares>();
        let geometry = tape.geometry;
        let gradients = [
            self.weights.attach_gradient(&mut conv_bn.norm.scale)?,
            self.weights.attach_gradient(&mut conv_bn.norm.shift)?,
        ];
        let is_first = matches!(upstream, Upstream::Nothing);
        let wanted = !is_first || tape.input.is_some();
        self.timed(gpu.stream(), conv_bn, Pass::Normalise, 0, || {
            // SAFETY: only a pass with statistics leaves a tape, and each gradient has the shape of
            // its parameter.
            unsafe { tape.normalisation.backward(&gpu, &shares, gradients, wanted, tape.has_skip) }
        })?;
        let skip = tape.has_skip.then(|| Gradient::new(Shares(shares.0, None)));

        let of_output = tape.convolved.address();
        if let Some(input) = &tape.input {
            let of_weights = self.weights.packed_gradient(&gpu, &conv_bn.weight)?;
            let operands = [input.address(), of_weights, of_output];
            // SAFETY: these have the forward pass's shapes, and `lent` keeps the tape until the main
            // stream has waited for the side stream.
            unsafe { self.convolve(conv_bn, geometry, Pass::WeightGradient, operands) }?;
            self.lent.push(output.clone());
        }
        if is_first {
            if !std::mem::take(&mut self.lent).is_empty() {
                gpu.stream().join(&gpu.side.stream)?;
            }
            return Ok(Gradients { input: None, skip });
        }
        let weights = self.weights.packed(&gpu, conv_bn, geometry)?;
        let of_input = self.take(geometry.input)?;
        let operands = [of_input.address(), weights, of_output];
        // SAFETY: these have the forward pass's shapes.
        unsafe { self.convolve(conv_bn, geometry, Pass::DataGradient, operands) }?;
        let share = match upstream {
            Upstream::Whole(Some(share)) => Some(share.open::<Shares>().0),
            _ => None,
        };
        Ok(Gradients { input: Some(Gradient::new(Shares(of_input, share))), skip })
    }

    fn take(&self, shape: [usize; 4]) -> Result<Buffer> {
        self.pool.take(self.gpu.bytes(shape.iter().product()))
    }

    /// Returns a layer's input as cuDNN reads it.
    fn operand(&self, conv: Conv, input: &Map) -> Result<(Arc<Buffer>, Geometry)> {
        ensure!(conv.outputs.is_multiple_of(TILE), "a GPU takes channels in multiples of {TILE}");
        if conv.inputs < TILE {
            let count = if self.phase == Phase::Infer { self.widest.1 } else { self.count };
            let (folded, geometry) =
                exchange::fold_images(&self.gpu, &self.pool, input.open(), count, conv)?;
            return Ok((Arc::new(folded), geometry));
        }
        let FeatureMaps { values, shape: input @ [count, height, width, _], .. } = input.open();
        let size = conv.output_size(Size::new(*height, *width));
        let geometry = Geometry {
            input: *input,
            weights: [conv.outputs, conv.kernel, conv.kernel, conv.inputs],
            output: [*count, size.height, size.width, conv.outputs],
            padding: conv.padding(),
            stride: conv.stride,
        };
        Ok((values.clone(), geometry))
    }

    /// Reserves a layer's part of the pass's statistics. Inference has none.
    fn reserve_statistics(&mut self, channels: usize) -> Result<Option<Address>> {
        let Some((_, free)) = &mut self.statistics else { return Ok(None) };
        let first = free.start;
        free.start += (channels * CHANNEL_BYTES) as Address;
        ensure!(free.start <= free.end, "the body has too many channels");
        Ok(Some(first))
    }

    /// # Safety
    ///
    /// The caller must meet the conditions of [`Cudnn::convolve`](super::cudnn::Cudnn::convolve).
    unsafe fn convolve(
        &mut self,
        conv_bn: &ConvBn,
        geometry: Geometry,
        pass: Pass,
        operands: [Address; 3],
    ) -> Result<()> {
        let gpu = self.gpu.clone();
        let [count, height, width, _] = geometry.output;
        let (cudnn, pool) = match pass {
            Pass::WeightGradient => {
                gpu.side.stream.join(gpu.stream())?;
                (&gpu.side, self.side_pool.clone())
            }
            _ => (&gpu.main, self.pool.clone()),
        };
        self.timed(&cudnn.stream, conv_bn, pass, count * height * width, || {
            // SAFETY: the caller answers for the operands.
            unsafe { cudnn.convolve(geometry, pass, operands, &pool) }
        })
    }

    /// Under a profile, `work` has the GPU to itself.
    fn timed(
        &mut self,
        stream: &CudaStream,
        conv_bn: &ConvBn,
        pass: Pass,
        pixels: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.profile.is_on() {
            return work();
        }
        // SAFETY: this kernel has no arguments and touches no memory.
        unsafe { self.gpu.program.launch(stream, "stall", [1, 1], &mut []) }?;
        let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        work()?;
        let milliseconds = start.elapsed_ms(&stream.record_event(Some(CU_EVENT_DEFAULT))?)?;
        self.profile.record(conv_bn, pass, pixels, f64::from(milliseconds) / 1e3);
        Ok(())
    }
}
