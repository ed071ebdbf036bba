//! The tuned kernels for an NVIDIA GPU.
//!
//! - A ResNet's job runs once call by call, and is then recorded as a graph together with candle's
//!   head, the loss and the update. Its maps are NHWC.
//! - A transformer runs call by call, since its few large kernels keep the GPU busy. Its residual
//!   stream and its attention scores are f32.
//! - Uploads cross from pinned memory on a stream of their own, while a thread makes the next batches.
//! - BatchNorm is two kernels in each direction. One sums, and the other applies the sums together
//!   with the skip, the ReLU and the stem's pool. A ReLU is remembered as one bit.
//! - The stem reads images that are folded into 64 channels, which suits the tensor cores.
//! - Weight gradients run on a second stream, and stay in cuDNN's layout and precision. AdamW writes
//!   cuDNN's copy of the weights as it goes.
//! - No engine of cuDNN is chosen by timing, so that runs repeat.
//! - NVIDIA's libraries are opened when a GPU is first wanted, so the program starts without them.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the `cuda` feature needs Linux on x86-64; on Windows, build it in WSL");

mod conv_bn;
mod cudnn;
mod descriptor;
mod exchange;
mod gpu;
mod head;
mod libraries;
mod memory;
mod norm;
mod program;
mod proof;
mod replay;
mod transformer;
mod weights;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use candle_core::Tensor;
use candle_core::cuda::cudarc::driver::result;

pub use gpu::{Gpu, count, has_driver, open, require};

use super::{
    BatchNorm, Gradient, Gradients, Job, Kernels, Layer, Map, Parameter, Pending, Phase, PixelNorm,
    Profile, Tracked, Upstream,
};
use crate::size::Size;
use conv_bn::FeatureMaps;
use memory::{Address, Buffer, Pool};
use norm::{CHANNEL_BYTES, Shares};
use replay::{Key, Recording, Uploads};
use transformer::{Tokens, Transformer};
use weights::Weights;

/// The room for all BatchNorm statistics of one pass. ResNet-152 has 75,712 channels.
const STATISTICS_BYTES: usize = 80_000 * CHANNEL_BYTES;

struct Cuda {
    recordings: HashMap<Key, Recording>,
    uploads: Uploads,
    weights: Weights,
    transformer: Transformer,
    pool: Pool,
    /// The side stream takes its workspace from here.
    side_pool: Pool,
    /// These maps are kept alive while the side stream may still be reading them.
    lent: Vec<Map>,
    phase: Phase,
    /// The size of the latest inference, and its largest batch. A smaller batch is padded to that,
    /// which costs less than planning every layer again.
    widest: (Size, usize),
    /// The number of this pass's images, without that padding.
    count: usize,
    size: Size,
    /// A training pass keeps its BatchNorm statistics in this buffer. The range is the part that no
    /// layer has taken yet.
    statistics: Option<(Buffer, Range<Address>)>,
    profile: Profile,
    gpu: Arc<Gpu>,
}

impl Cuda {
    fn new(gpu: Arc<Gpu>) -> Self {
        Self {
            recordings: HashMap::new(),
            uploads: Uploads::default(),
            weights: Weights::default(),
            transformer: Transformer::new(gpu.clone()),
            pool: Pool::new(gpu.stream()),
            side_pool: Pool::new(&gpu.side.stream),
            lent: Vec::new(),
            phase: Phase::Infer,
            widest: (Size::square(0), 0),
            count: 0,
            size: Size::square(0),
            statistics: None,
            profile: Profile::default(),
            gpu,
        }
    }

    /// Runs one pass of a transformer's layer. Under a profile, it has the GPU to itself.
    fn transform<R>(
        &mut self,
        work: impl FnOnce(&mut Transformer) -> Result<R>,
    ) -> Result<(R, Instant)> {
        let wait = || if self.profile.is_on() { self.gpu.stream().synchronize() } else { Ok(()) };
        wait()?;
        let started = Instant::now();
        let result = work(&mut self.transformer)?;
        wait()?;
        Ok((result, started))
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
        let count = job.inputs[0].shape()[0];
        let result =
            if job.repeats && !self.profile.is_on() { self.replay(job) } else { self.call(job) };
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
        (self.phase, self.statistics) = (phase, None);
        let (count, height, width, _) = images.dims4()?;
        let size = Size::new(height, width);
        (self.count, self.size) = (count, size);
        if phase == Phase::Infer {
            self.widest =
                (size, if self.widest.0 == size { count.max(self.widest.1) } else { count });
        } else {
            let statistics = self.pool.take(STATISTICS_BYTES)?;
            let start = statistics.address();
            let stream = self.gpu.stream();
            stream.context().bind_to_thread()?;
            // SAFETY: the buffer has so many bytes.
            unsafe { result::memset_d8_async(start, 0, STATISTICS_BYTES, stream.cu_stream()) }?;
            self.statistics = Some((statistics, start..start + STATISTICS_BYTES as Address));
        }
        Ok(Map::new(exchange::Pixels { images: images.clone(), norm }))
    }

    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map> {
        if let Layer::Conv(conv_bn) = layer {
            return self.conv_bn_forward(conv_bn, input, skip);
        }
        let phase = self.phase;
        let (output, started) = self.transform(|it| it.forward(layer, input, phase))?;
        self.profile.record_layer(layer, Phase::Infer, self.count, self.size, started);
        Ok(output)
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        if let Some(tokens) = map.get::<Tokens>() {
            return Ok(tokens.stream.clone());
        }
        let FeatureMaps { values, shape: [_, height, width, channels], .. } = map.open();
        exchange::export(&self.gpu, values, [self.count, *height, *width, *channels])
    }

    fn resume(&mut self, kept: &Tensor, phase: Phase) -> Result<Map> {
        self.phase = phase;
        Tokens::start(kept)
    }

    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient> {
        if map.get::<Tokens>().is_some() {
            return Ok(Gradient::new(gradient.contiguous()?));
        }
        Ok(Gradient::new(Shares(exchange::import(&self.gpu, &self.pool, gradient)?, None)))
    }

    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        if let Layer::Conv(conv_bn) = layer {
            return self.conv_bn_backward(conv_bn, output, gradient, upstream);
        }
        let phase = self.phase;
        let (input, started) =
            self.transform(|it| it.backward(layer, output, gradient.open(), phase))?;
        self.profile.record_layer(layer, phase, self.count, self.size, started);
        let input = match (input, upstream) {
            (Some(own), Upstream::Whole(Some(share))) => Some((own + share.open::<Tensor>())?),
            (own, _) => own,
        };
        Ok(Gradients { input: input.map(Gradient::new), skip: None })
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

    fn normalise_features(
        &self,
        norm: &BatchNorm,
        input: &Tensor,
        training: bool,
    ) -> Result<Tensor> {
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
