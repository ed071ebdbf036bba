//! The tuned kernels for a CPU.
//!
//! | File | Idea |
//! | --- | --- |
//! | `planes` | Activations lie in planes of 64 channels, so every kernel works on rows of one width and reads memory in long runs. |
//! | `multiply`, `amx` | One register tile does all multiplying. It reads its left operand through lists of offsets, so no im2col matrix is built. |
//! | `window`, `direct` | A convolution stages a band of its input that fits the second-level cache, and finishes its results while they are in the first. |
//! | `source`, `sink` | BatchNorm has no pass of its own. Its sums are taken as results are written, and it is applied as a band is staged. |
//! | `ahead` | The innermost loop prefetches what the next elementwise work will touch. |
//! | `winograd` | F(4x4, 3x3) takes the 3x3 layers of stride 1, in all three passes, where a cost model says that it pays. |
//! | `pack` | 16-bit fixed point has a scale for each short vector, chosen so that no sum can overflow. It keeps about 13 bits, where bf16 has 8. |
//! | `transformer` | A span of tokens goes through a whole half block while it is in the cache. Threads share spans, planes and heads, so one image uses every core. |
//! | `pointwise` | In inference, wide 1x1 convolutions borrow the transformer's linear layer and its bytes. |
//! | `memory` | Buffers are pooled on huge pages, so the body allocates no large one after the first step. |

mod activation;
mod adamw;
mod ahead;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_amx.rs")]
mod amx;
mod concat_pool;
mod conv_bn;
mod convolution;
mod direct;
mod exchange;
mod filter;
mod isa;
mod lanes;
mod machine;
mod max_pool;
mod memory;
mod multiply;
mod norm;
mod pack;
mod planes;
mod pointwise;
mod share;
mod sink;
mod source;
mod transformer;
mod transpose;
mod window;
mod winograd;

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use candle_core::{Device, Tensor};

pub use machine::{CACHES, Target, VECTORS};

use super::profile::Profile;
use super::update::Factors;
use super::{
    Gradient, Gradients, Job, Kernels, Layer, Map, Pending, Phase, PixelNorm, Tracked, Upstream,
    host,
};
use crate::size::Size;
use activation::{Activation, FeatureMaps, MapGradient};
use convolution::Convolutions;
use isa::Isa;
use memory::Pool;
use planes::{Planes, Shape};
use sink::Sink;
use transformer::{Stream, Tokens, Transformer};

/// Maps are stored as `I` stores them. In inference, linear layers and wide 1x1 convolutions
/// multiply in `Q`.
pub struct Cpu<I: Isa, Q> {
    isa: I,
    convolutions: Convolutions<I, Q>,
    transformer: Transformer<I, Q>,
    /// `count` and `size` describe the images of the latest pass. Only the profile needs them.
    count: usize,
    size: Size,
    /// Activations, their gradients and packed weights all take their memory from here.
    pool: Pool,
    profile: Profile,
}

impl<I: Isa, Q: Isa<Simd = I::Simd>> Cpu<I, Q> {
    fn new(isa: I, quantiser: Q) -> Self {
        let pool = Pool::default();
        let convolutions = Convolutions::new(isa, quantiser, pool.clone());
        let transformer = Transformer::new(isa, quantiser, pool.clone());
        Self {
            isa,
            convolutions,
            transformer,
            count: 0,
            size: Size::square(0),
            pool,
            profile: Profile::default(),
        }
    }
}

impl<I: Isa, Q: Isa<Simd = I::Simd>> Kernels for Cpu<I, Q> {
    fn run(&mut self, job: Job) -> Result<Pending> {
        job.run(self, &Device::Cpu)
    }

    fn input(&mut self, images: &Tensor, norm: PixelNorm, phase: Phase) -> Result<Map> {
        let (count, height, width, channels) = images.dims4()?;
        let shape = Shape { count, size: Size::new(height, width), channels };
        self.convolutions.begin(phase);
        self.count = count;
        self.size = shape.size;
        let values =
            host::read(images, |bytes| exchange::normalise(self.isa, &self.pool, norm, bytes))?;
        Ok(Map::new(Activation::Images(shape, values)))
    }

    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map> {
        let phase = self.convolutions.phase();
        let started = Instant::now();
        let output = match layer {
            Layer::Conv(conv_bn) => return self.conv_bn_forward(conv_bn, input, skip),
            Layer::Embed(embedding) => self.transformer.embed(embedding, input, phase),
            Layer::Branch(branch) => self.transformer.branch(branch, input, phase),
            Layer::Norm(norm) => self.transformer.normalise(norm, input, phase),
        };
        self.profile.record_layer(layer, Phase::Infer, self.count, self.size, started);
        output
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        if let Some(tokens) = map.get::<Tokens<I::Element>>() {
            return tokens.stream.export(self.isa);
        }
        let map = FeatureMaps::of(map)?.term();
        let Shape { count, size, channels } = map.planes.shape;
        let values = exchange::export(self.isa, map);
        Ok(Tensor::from_vec(values, (count, size.height, size.width, channels), &Device::Cpu)?)
    }

    fn keep(&mut self, map: &Map) -> Result<Tensor> {
        map.open::<Tokens<I::Element>>().stream.to_words()
    }

    fn resume(&mut self, kept: &Tensor, phase: Phase) -> Result<Map> {
        self.convolutions.begin(phase);
        Ok(Tokens::<I::Element>::start(Stream::from_words(&self.pool, kept)?))
    }

    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient> {
        if map.get::<Tokens<I::Element>>().is_some() {
            return Ok(Gradient::new(Stream::import(self.isa, &self.pool, gradient)?));
        }
        let map = FeatureMaps::<I::Element>::of(map)?;
        let mut planes = Planes::new(&self.pool, map.planes.shape);
        let sink = Sink::new(&mut planes, map.gradient(false)?);
        let sums = host::read(gradient, |values| exchange::import(self.isa, values, &sink))?;
        Ok(Gradient::new(MapGradient { planes: Arc::new(planes), sums }))
    }

    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let phase = self.convolutions.phase();
        let started = Instant::now();
        let input = match layer {
            Layer::Conv(conv_bn) => {
                return self.conv_bn_backward(conv_bn, output, gradient, upstream);
            }
            Layer::Embed(embedding) => {
                self.transformer.embed_backward(embedding, output, gradient, phase)?;
                None
            }
            Layer::Branch(branch) => {
                Some(self.transformer.branch_backward(branch, output, gradient, phase)?)
            }
            Layer::Norm(norm) => Some(self.transformer.normalise_backward(norm, output, gradient)?),
        };
        let input = input.map(|mut gradient| {
            if let Upstream::Whole(Some(share)) = upstream {
                gradient.add(self.isa, &share.open());
            }
            Gradient::new(gradient)
        });
        self.profile.record_layer(layer, phase, self.count, self.size, started);
        Ok(Gradients { input, skip: None })
    }

    fn concat_pool(&self, map: &Tensor) -> Result<Tensor> {
        Ok(concat_pool::forward(map)?)
    }

    fn concat_pool_gradient(
        &self,
        map: Tensor,
        pooled: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        Ok(concat_pool::backward(map, pooled, gradient)?)
    }

    fn update(&mut self, parameters: &mut [Tracked], updates: &Tensor) -> Result<()> {
        for ((parameter, moments), factors) in parameters.iter_mut().zip(Factors::of(updates)?) {
            parameter.revision += 1;
            adamw::update(self.isa, parameter, moments, factors)?;
        }
        Ok(())
    }

    fn profile(&mut self) -> &mut Profile {
        &mut self.profile
    }

    fn peak(&self) -> Option<f64> {
        Some(multiply::peak(self.isa.multiplier()))
    }
}
