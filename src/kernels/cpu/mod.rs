//! The tuned kernels for a CPU. `docs/architecture.md` has the plan of them.

mod activation;
mod adamw;
mod ahead;
mod concat_pool;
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
mod share;
mod sink;
mod source;
mod unit;
mod window;
mod winograd;

use std::sync::Arc;

use anyhow::Result;
use candle_core::{Device, Tensor};

pub use machine::{Target, VECTORS};

use super::profile::Profile;
use super::update::Factors;
use super::{
    Gradient, Gradients, Job, Kernels, Layer, Map, Pending, Phase, PixelNorm, Size, Tracked,
    Upstream, host,
};
use activation::{Activation, Features, Flow};
use convolution::Convolutions;
use isa::Isa;
use memory::Pool;
use planes::{Planes, Shape};
use sink::Sink;

pub struct Cpu<I> {
    isa: I,
    convolutions: Convolutions<I>,
    /// For activations, their gradients and packed weights.
    pool: Pool,
    profile: Profile,
}

impl<I: Isa> Cpu<I> {
    fn new(isa: I) -> Self {
        let pool = Pool::default();
        let convolutions = Convolutions::new(isa, pool.clone());
        Self { isa, convolutions, pool, profile: Profile::default() }
    }
}

impl<I: Isa> Kernels for Cpu<I> {
    fn run(&mut self, job: Job) -> Result<Pending> {
        job.run(self, &Device::Cpu)
    }

    fn input(&mut self, images: &Tensor, norm: PixelNorm, phase: Phase) -> Result<Map> {
        let (count, height, width, channels) = images.dims4()?;
        let shape = Shape { count, size: Size::new(height, width), channels };
        self.convolutions.begin(phase);
        let values =
            host::read(images, |bytes| exchange::normalise(self.isa, &self.pool, norm, bytes))?;
        Ok(Map::new(Activation::Images(shape, values)))
    }

    fn forward(&mut self, layer: &Layer, input: &Map, skip: Option<&Map>) -> Result<Map> {
        match layer {
            Layer::Conv(unit) => self.unit_forward(unit, input, skip),
        }
    }

    fn output(&mut self, map: &Map) -> Result<Tensor> {
        let map = Features::of(map)?.term();
        let Shape { count, size, channels } = map.planes.shape;
        let values = exchange::export(self.isa, map);
        Ok(Tensor::from_vec(values, (count, size.height, size.width, channels), &Device::Cpu)?)
    }

    fn output_gradient(&mut self, map: &Map, gradient: &Tensor) -> Result<Gradient> {
        let map = Features::<I::Element>::of(map)?;
        let mut planes = Planes::new(&self.pool, map.planes.shape);
        let sink = Sink::new(&mut planes, map.gradient(false)?);
        let sums = host::read(gradient, |values| exchange::import(self.isa, values, &sink))?;
        Ok(Gradient::new(Flow { planes: Arc::new(planes), sums }))
    }

    fn backward(
        &mut self,
        layer: &mut Layer,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        match layer {
            Layer::Conv(unit) => self.unit_backward(unit, output, gradient, upstream),
        }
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
