//! Holding a transformer's kernels to the reference.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use rand::RngExt;

use super::{Difference, Results, Tolerance, uniform, worst};
use crate::kernels::{
    Branch, Compute, Embedding, Format, Layer, LayerNorm, Linear, Mixer, Parameter, Phase,
    PixelNorm, Role, Upstream,
};
use crate::random::{Generator, Purpose, generator};
use crate::size::Size;

/// A transformer of one block, which has a layer of each kind.
#[derive(Clone, Copy, Debug)]
pub struct BlockCase {
    pub channels: usize,
    /// The channels inside the MLP.
    pub hidden: usize,
    pub count: usize,
    /// The size of the images.
    pub size: Size,
    pub phase: Phase,
    pub seed: u64,
}

impl BlockCase {
    pub fn verify(&self, compute: &Compute) -> Result<Difference> {
        self.verify_against(compute, &self.run(&compute.reference())?)
    }

    pub(in crate::kernels) fn verify_against(
        &self,
        compute: &Compute,
        expected: &Results,
    ) -> Result<Difference> {
        Ok(worst(self.tolerance(compute).compare(&self.run(compute)?, expected)?))
    }

    /// The comments give the largest errors that the tests and `bench --verify` have shown on a CPU.
    pub(super) fn tolerance(&self, compute: &Compute) -> Tolerance {
        Tolerance::all(match compute.format() {
            // The error of bytes reaches 2.3e-2, on images of one patch.
            _ if compute.quantises() && self.phase == Phase::Infer => 3e-2,
            // The error reaches 1.9e-6, and grows with the number of tokens.
            Format::F32 if compute.device().is_cpu() => 1e-5,
            // No GPU has been measured, and ours takes a fast exponential.
            Format::F32 => 5e-5,
            // The error reaches 1.2e-3, in the widest block.
            Format::I16 => 2.5e-3,
            // The error reaches 1.2e-2.
            Format::Bf16 => 3e-2,
        })
    }

    fn layers(&self, draws: &mut Generator, device: &Device) -> Result<[Layer; 4]> {
        /// The side of the grid that the positions are stored for.
        const SIDE: usize = 5;
        let Self { channels, hidden, .. } = *self;
        let draws = std::cell::RefCell::new(draws);
        let draw = |name: String, role, shape: &[usize], range| -> Result<Parameter> {
            Ok(Parameter::new(name, role, uniform(&mut draws.borrow_mut(), shape, range, device)?))
        };
        let linear = |name: String, inputs: usize, outputs: usize| -> Result<Linear> {
            // The weights are large enough for the attention to be far from even.
            let reach = (6.0 / inputs as f32).sqrt();
            Ok(Linear {
                weight: draw(
                    format!("{name}.weight"),
                    Role::Matrix,
                    &[outputs, inputs],
                    -reach..reach,
                )?,
                bias: draw(format!("{name}.bias"), Role::Offset, &[outputs], -0.5..0.5)?,
            })
        };
        let norm = |name: String| -> Result<LayerNorm> {
            Ok(LayerNorm {
                scale: draw(format!("{name}.weight"), Role::Norm, &[channels], -0.5..1.5)?,
                shift: draw(format!("{name}.bias"), Role::Norm, &[channels], -0.3..0.5)?,
            })
        };
        let branch = |name: &str, mixer, expanded, mixed| -> Result<Layer> {
            Ok(Layer::Branch(Box::new(Branch {
                norm: norm(format!("{name}.norm"))?,
                expand: linear(format!("{name}.expand"), channels, expanded)?,
                mixer,
                project: linear(format!("{name}.project"), mixed, channels)?,
                gain: draw(format!("{name}.gain"), Role::Offset, &[channels], -1.0..2.0)?,
            })))
        };
        let tokens =
            |name: &str, count| draw(name.into(), Role::Offset, &[1, count, channels], -1.0..1.0);
        Ok([
            Layer::Embed(Embedding {
                patches: linear("patches".into(), 3 * Embedding::PATCH.pow(2), channels)?,
                class: tokens("class", 1)?,
                registers: tokens("registers", Embedding::REGISTERS)?,
                positions: tokens("positions", SIDE * SIDE)?,
            }),
            branch("attention", Mixer::Attention, 3 * channels, channels)?,
            branch("mlp", Mixer::Gelu, hidden, hidden)?,
            Layer::Norm(norm("norm".into())?),
        ])
    }

    /// Returns the output and every gradient. The loss is the output times a random tensor, plus
    /// the same of the attention's output, so that one map has two readers.
    pub(in crate::kernels) fn run(&self, compute: &Compute) -> Result<Results> {
        let draws = &mut generator(self.seed, Purpose::Weights, [0, 0]);
        let device = compute.device();
        let mut layers = self.layers(draws, device)?;
        let mut kernels = compute.kernels();
        let shape = [self.count, self.size.height, self.size.width, 3];
        let bytes = (0..shape.iter().product()).map(|_: usize| draws.random::<u8>());
        let images = Tensor::from_vec(bytes.collect(), &shape, device)?;
        let mut maps = vec![kernels.input(&images, PixelNorm::IMAGENET, self.phase)?];
        for (index, layer) in layers.iter().enumerate() {
            maps.push(kernels.forward(layer, &maps[index], None)?);
        }
        let output = kernels.output(&maps[4])?;
        let mut results = vec![("output".to_owned(), output.clone())];
        if self.phase == Phase::Infer {
            return Ok(results);
        }

        let mut slopes =
            |map| kernels.output_gradient(map, &uniform(draws, output.dims(), -1.0..1.0, device)?);
        let mut gradient = Some(slopes(&maps[4])?);
        let upstreams = [
            Upstream::Nothing,
            Upstream::Whole(None),
            Upstream::Whole(Some(slopes(&maps[2])?)),
            Upstream::Whole(None),
        ];
        for ((layer, output), upstream) in layers.iter_mut().zip(&maps[1..]).zip(upstreams).rev() {
            gradient = kernels
                .backward(layer, output, gradient.context("a gradient is missing")?, upstream)?
                .input;
        }
        for parameter in
            layers.iter().flat_map(Layer::parameters).filter(|it| it.role.learns_in(self.phase))
        {
            results.push((format!("{}'s gradient", parameter.name), kernels.gradient(parameter)?));
        }
        Ok(results)
    }
}
