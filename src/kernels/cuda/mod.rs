//! The tuned kernels for an NVIDIA GPU. `docs/architecture.md` has the plan of them.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the `cuda` feature needs Linux on x86-64; on Windows, build it in WSL");

mod cudnn;
mod descriptor;
mod exchange;
mod gpu;
mod head;
mod libraries;
mod memory;
mod norm;
mod program;
mod replay;
mod weights;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::Tensor;
use candle_core::cuda::cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use candle_core::cuda::cudarc::driver::{CudaStream, result};

pub use gpu::{Gpu, has_driver, require};

use super::{
    Conv, Gradient, Gradients, Job, Kernels, Map, Norm, Parameter, Pass, Pending, Phase, Profile,
    Size, Tracked, Unit, Upstream,
};
use cudnn::Geometry;
use memory::{Address, Buffer, Pool};
use norm::{Normalisation, Shares, TALLY};
use program::{TILE, launch};
use replay::{Key, Recording, Uploads};
use weights::Weights;

/// The tallies of one pass. ResNet-152 has 75,712 channels.
const LEDGER: usize = 80_000 * TALLY;

struct Cuda {
    recordings: HashMap<Key, Recording>,
    uploads: Uploads,
    weights: Weights,
    pool: Pool,
    /// For the side stream's workspace.
    side_pool: Pool,
    /// What the side stream may still be reading.
    lent: Vec<Map>,
    phase: Phase,
    /// The size of the latest inference, and its largest batch. A smaller one is filled up to that,
    /// which costs less than planning every layer again.
    widest: (Size, usize),
    /// This pass's images, without the filling.
    count: usize,
    /// This pass's, and the part that no unit has yet.
    ledger: Option<(Buffer, Range<Address>)>,
    profile: Profile,
    gpu: Arc<Gpu>,
}

struct Features {
    values: Arc<Buffer>,
    /// Count, height, width and channels.
    shape: [usize; 4],
    tape: Option<Tape>,
}

/// What a unit's backward pass needs.
struct Tape {
    geometry: Geometry,
    /// Only for the weights' gradient.
    input: Option<Arc<Buffer>>,
    convolved: Arc<Buffer>,
    normalisation: Normalisation,
    has_skip: bool,
}

impl Cuda {
    fn new(gpu: Arc<Gpu>) -> Self {
        Self {
            recordings: HashMap::new(),
            uploads: Uploads::default(),
            weights: Weights::default(),
            pool: Pool::new(gpu.stream()),
            side_pool: Pool::new(&gpu.side.stream),
            lent: Vec::new(),
            phase: Phase::Infer,
            widest: (Size::square(0), 0),
            count: 0,
            ledger: None,
            profile: Profile::default(),
            gpu,
        }
    }

    fn take(&self, shape: [usize; 4]) -> Result<Buffer> {
        self.pool.take(self.gpu.bytes(shape.iter().product()))
    }

    /// A unit's input as cuDNN reads it.
    fn operand(&self, conv: Conv, input: &Map) -> Result<(Arc<Buffer>, Geometry)> {
        ensure!(conv.outputs.is_multiple_of(TILE), "a GPU takes channels in multiples of {TILE}");
        if conv.inputs < TILE {
            let count = if self.phase == Phase::Infer { self.widest.1 } else { self.count };
            let (folded, geometry) =
                exchange::fold_images(&self.gpu, &self.pool, (input.open(), count), conv)?;
            return Ok((Arc::new(folded), geometry));
        }
        let Features { values, shape: input @ [count, height, width, _], .. } = input.open();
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

    fn tallies(&mut self, channels: usize) -> Result<Option<Address>> {
        let Some((_, free)) = &mut self.ledger else { return Ok(None) };
        let first = free.start;
        free.start += (channels * TALLY) as Address;
        ensure!(free.start <= free.end, "the body has too many channels");
        Ok(Some(first))
    }

    fn convolve(
        &mut self,
        unit: &Unit,
        job: (Geometry, Pass),
        operands: [Address; 3],
    ) -> Result<()> {
        let (gpu, (Geometry { output: [count, height, width, _], .. }, pass)) =
            (self.gpu.clone(), job);
        let (cudnn, pool) = match pass {
            Pass::WeightGradient if program::dev("OC_SIDE", 1) > 0 => {
                gpu.side.stream.join(gpu.stream())?;
                (&gpu.side, self.side_pool.clone())
            }
            _ => (&gpu.main, self.pool.clone()),
        };
        self.timed(&cudnn.stream, (unit, pass, count * height * width), || {
            cudnn.convolve(job, operands, &pool)
        })
    }

    /// Under a profile, `work` has the GPU to itself.
    fn timed(
        &mut self,
        stream: &CudaStream,
        (unit, pass, pixels): (&Unit, Pass, usize),
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.profile.is_on() {
            return work();
        }
        launch!(self.gpu.program, stream, "stall", [1, 1])?;
        let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        work()?;
        let milliseconds = start.elapsed_ms(&stream.record_event(Some(CU_EVENT_DEFAULT))?)?;
        self.profile.record(unit, pass, pixels, f64::from(milliseconds) / 1e3);
        Ok(())
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // A graph may still be using memory that another stream frees. After a failure none is.
        let _ = self.gpu.stream().synchronize();
    }
}

impl Kernels for Cuda {
    fn run(&mut self, job: Job) -> Result<Pending> {
        let (device, count) = (self.gpu.device().clone(), job.inputs[0].shape()[0]);
        let result = if self.profile.is_on() || program::dev("OC_EAGER", 0) > 0 {
            job.run(self, &device)
        } else {
            self.replay(job)
        };
        // The driver's error may arrive wrapped by candle, cuDNN or cuBLAS.
        result.map_err(|error| match format!("{error:#}") {
            text if text.contains("OUT_OF_MEMORY") || text.contains("_ALLOC") => anyhow!(
                "the GPU ran out of memory on a batch of {count}; stop other programs on it, or \
                 use a batch size of {}",
                count.div_ceil(2)
            ),
            _ => error,
        })
    }

    fn input(&mut self, images: &Tensor, phase: Phase) -> Result<Map> {
        (self.phase, self.ledger) = (phase, None);
        let (count, height, width, _) = images.dims4()?;
        let size = Size::new(height, width);
        self.count = count;
        if phase == Phase::Infer {
            self.widest = (
                size,
                if self.widest.0 == size && program::dev("OC_PAD", 1) > 0 {
                    count.max(self.widest.1)
                } else {
                    count
                },
            );
        } else {
            let ledger = self.pool.take(LEDGER)?;
            let (start, stream) = (ledger.address(), self.gpu.stream());
            stream.context().bind_to_thread()?;
            // SAFETY: the buffer has so many bytes.
            unsafe { result::memset_d8_async(start, 0, LEDGER, stream.cu_stream()) }?;
            self.ledger = Some((ledger, start..start + LEDGER as Address));
        }
        Ok(Map::new(images.clone()))
    }

    fn forward(&mut self, unit: &Unit, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let gpu = self.gpu.clone();
        let (input, geometry) = self.operand(unit.conv, input)?;
        let (weights, convolved) =
            (self.weights.packed(&gpu, unit, geometry)?, Arc::new(self.take(geometry.output)?));
        self.convolve(
            unit,
            (geometry, Pass::Forward),
            [input.address(), weights, convolved.address()],
        )?;

        let [count, height, width, channels] = geometry.output;
        let size = unit.pooled_size(Size::new(height, width));
        let (shape, tallies) =
            ([count, size.height, size.width, channels], self.tallies(channels)?);
        let normalisation =
            Normalisation::new(&gpu, &self.pool, unit, (&convolved, geometry.output), tallies)?;
        let in_place = tallies.is_none() && !unit.pool;
        let values = if in_place { convolved.clone() } else { Arc::new(self.take(shape)?) };
        let skip = skip.map(|skip| &*skip.open::<Features>().values);
        self.timed(gpu.stream(), (unit, Pass::Normalise, 0), || {
            normalisation.forward(&gpu, skip, &values)
        })?;
        let (input, has_skip) = ((self.phase == Phase::Unfrozen).then_some(input), skip.is_some());
        let tape = tallies.map(|_| Tape { geometry, input, convolved, normalisation, has_skip });
        Ok(Map::new(Features { values, shape, tape }))
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        let Features { values, shape: [_, height, width, channels], .. } = map.open();
        exchange::export(&self.gpu, values, [self.count, *height, *width, *channels])
    }

    fn output_gradient(&mut self, _: &Map, gradient: &Tensor) -> Result<Gradient> {
        Ok(Gradient::new(Shares(exchange::import(&self.gpu, &self.pool, gradient)?, None)))
    }

    fn backward(
        &mut self,
        unit: &mut Unit,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let tape = output
            .open::<Features>()
            .tape
            .as_ref()
            .context("this map was not made for training")?;
        let (gpu, shares, geometry) = (self.gpu.clone(), gradient.open::<Shares>(), tape.geometry);
        let gradients = [
            self.weights.attach_gradient(&mut unit.norm.scale)?,
            self.weights.attach_gradient(&mut unit.norm.shift)?,
        ];
        let is_first = matches!(upstream, Upstream::Nothing);
        let needs = (!is_first || tape.input.is_some(), tape.has_skip);
        self.timed(gpu.stream(), (unit, Pass::Normalise, 0), || {
            tape.normalisation.backward(&gpu, &shares, gradients, needs)
        })?;
        let skip = tape.has_skip.then(|| Gradient::new(Shares(shares.0, None)));

        let of_output = tape.convolved.address();
        if let Some(input) = &tape.input {
            let of_weights = self.weights.packed_gradient(&gpu, &unit.weight)?;
            self.convolve(
                unit,
                (geometry, Pass::WeightGradient),
                [input.address(), of_weights, of_output],
            )?;
            self.lent.push(output.clone());
        }
        if is_first {
            if !std::mem::take(&mut self.lent).is_empty() && program::dev("OC_SIDE", 1) > 0 {
                gpu.stream().join(&gpu.side.stream)?;
            }
            return Ok(Gradients { input: None, skip });
        }
        let (weights, of_input) =
            (self.weights.packed(&gpu, unit, geometry)?, self.take(geometry.input)?);
        self.convolve(
            unit,
            (geometry, Pass::DataGradient),
            [of_input.address(), weights, of_output],
        )?;
        let share = match upstream {
            Upstream::Whole(Some(share)) => Some(share.open::<Shares>().0),
            _ => None,
        };
        Ok(Gradients { input: Some(Gradient::new(Shares(of_input, share))), skip })
    }

    fn concat_pool(&self, map: &Tensor) -> Result<Tensor> {
        exchange::concat_pool(&self.gpu, map)
    }

    fn concat_pool_gradient(
        &self,
        map: Tensor,
        pooled: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        exchange::concat_pool_gradient(&self.gpu, &map, pooled, gradient)
    }

    fn normalise_features(&self, norm: &Norm, input: &Tensor, training: bool) -> Result<Tensor> {
        head::normalise(&self.gpu, norm, input, training)
    }

    fn gradient(&self, parameter: &Parameter) -> Result<Tensor> {
        self.weights.gradient(&self.gpu, parameter)
    }

    fn update(&mut self, parameters: &mut [Tracked], updates: &Tensor) -> Result<()> {
        self.weights.update(&self.gpu, parameters, updates)
    }

    fn profile(&mut self) -> &mut Profile {
        &mut self.profile
    }
}
