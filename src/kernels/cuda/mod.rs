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
mod unit;
mod weights;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use candle_core::Tensor;
use candle_core::cuda::cudarc::driver::result;

pub use gpu::{Gpu, has_driver, require};

use super::{
    Gradient, Gradients, Job, Kernels, Layer, Map, Norm, Parameter, Pending, Phase, PixelNorm,
    Profile, Size, Tracked, Upstream,
};
use memory::{Address, Buffer, Pool};
use norm::{Shares, TALLY};
use replay::{Key, Recording, Uploads};
use unit::Features;
use weights::Weights;

/// The tallies of one pass. ResNet-152 has 75,712 channels.
const LEDGER: usize = 80_000 * TALLY;

/// [`Compute::for_transformer`](super::Compute::for_transformer) keeps other bodies away.
const ONLY_RESNETS: &str = "the CUDA kernels serve only ResNets";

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
        let result = if self.profile.is_on() { job.run(self, &device) } else { self.replay(job) };
        // The driver's error may arrive wrapped by candle, cuDNN or cuBLAS.
        result.map_err(|error| match format!("{error:#}") {
            text if text.contains("OUT_OF_MEMORY") || text.contains("_ALLOC") => anyhow!(
                "the GPU ran out of memory on a batch of {count}; stop other programs on it, use \
                 --device cpu, or train with a batch size of {}",
                count.div_ceil(2)
            ),
            _ => error,
        })
    }

    fn input(&mut self, images: &Tensor, norm: PixelNorm, phase: Phase) -> Result<Map> {
        (self.phase, self.ledger) = (phase, None);
        let (count, height, width, _) = images.dims4()?;
        let size = Size::new(height, width);
        self.count = count;
        if phase == Phase::Infer {
            self.widest =
                (size, if self.widest.0 == size { count.max(self.widest.1) } else { count });
        } else {
            let ledger = self.pool.take(LEDGER)?;
            let (start, stream) = (ledger.address(), self.gpu.stream());
            stream.context().bind_to_thread()?;
            // SAFETY: the buffer has so many bytes.
            unsafe { result::memset_d8_async(start, 0, LEDGER, stream.cu_stream()) }?;
            self.ledger = Some((ledger, start..start + LEDGER as Address));
        }
        Ok(Map::new(exchange::Pixels { images: images.clone(), norm }))
    }

    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let Layer::Conv(unit) = layer else { bail!(ONLY_RESNETS) };
        self.unit_forward(unit, input, skip)
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        let Features { values, shape: [_, height, width, channels], .. } = map.open();
        exchange::export(&self.gpu, values, [self.count, *height, *width, *channels])
    }

    fn resume(&mut self, _: &Tensor, _: Phase) -> Result<Map> {
        bail!(ONLY_RESNETS)
    }

    fn output_gradient(&mut self, _: &Map, gradient: &Tensor) -> Result<Gradient> {
        Ok(Gradient::new(Shares(exchange::import(&self.gpu, &self.pool, gradient)?, None)))
    }

    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let Layer::Conv(unit) = layer else { bail!(ONLY_RESNETS) };
        self.unit_backward(unit, output, gradient, upstream)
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
