//! Holding a back end to the reference, on seeded random data.

mod difference;
mod transformer;

use anyhow::Result;
use candle_core::{Device, Tensor};
use rand::RngExt;

pub use difference::{Difference, Results, Tolerance, worst};
pub use transformer::BlockCase;

use super::{
    BatchNorm, Compute, Conv, ConvBn, Format, Kernels, Layer, Parameter, Phase, PixelNorm, Role,
    Update, Upstream,
};
use crate::random::{Generator, Purpose, generator};
use crate::size::Size;

/// A small network around one convolution, which takes every path through a back end: a stem
/// feeds the convolution and a shortcut, and a 1x1 convolution adds the two.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub conv: Conv,
    pub count: usize,
    /// The size of the convolution's input.
    pub size: Size,
    /// Whether the stem is ResNet's, with its pool, or a plain 3x3.
    pub pool: bool,
    /// Rounding flips a few ReLUs, and each flip switches a whole term of a gradient. A case with
    /// neither ReLUs nor the pool has its gradients compared far more strictly.
    pub relu: bool,
    /// Whether every BatchNorm is [pinned](BatchNorm::pinned) to its running statistics.
    pub pinned: bool,
    pub phase: Phase,
    pub seed: u64,
}

impl Case {
    pub fn verify(&self, compute: &Compute) -> Result<Difference> {
        self.verify_against(compute, &self.run(&compute.reference())?)
    }

    pub(super) fn verify_against(
        &self,
        compute: &Compute,
        expected: &Results,
    ) -> Result<Difference> {
        Ok(worst(self.tolerance(compute).compare(&self.run(compute)?, expected)?))
    }

    /// Each pair is the tolerance without ReLUs and that of gradients with them. The comments give
    /// the largest errors that the tests and `bench --verify` have shown on a CPU.
    ///
    /// The loose bound alone checks only the gradients of the ReLU and the pool. Every convolution and
    /// BatchNorm also has a strict case without those, and the ReLU and the pool run the same generic
    /// code in f32, where the bound is tight.
    pub(super) fn tolerance(&self, compute: &Compute) -> Tolerance {
        let [smooth, with_relus] = match compute.format() {
            // The largest error of bytes, among ResNet-50's layers, is 1.9e-2.
            _ if compute.quantises() && self.phase == Phase::Infer => [4e-2; 2],
            // The errors reach 5.4e-6 and 1.5e-3. The first grows with the image and the second with a
            // single flip, so both leave more room than the others.
            Format::F32 if compute.device().is_cpu() => [5e-5, 2e-2],
            // No GPU has been measured, and cuDNN may choose Winograd's algorithm or an FFT.
            Format::F32 => [2e-4, 2e-2],
            // The errors reach 1.6e-3 and 4.2e-2.
            Format::I16 => [4e-3, 0.1],
            // The errors reach 1.3e-2 and 0.19, and 2.9e-2 on maps of one pixel.
            Format::Bf16 => [3e-2, 0.3],
        };
        let gradients = if self.relu || self.pool { with_relus } else { smooth };
        Tolerance { values: smooth, gradients }
    }

    fn layers(&self, draws: &mut Generator, device: &Device) -> Result<[Layer; 4]> {
        let Conv { inputs, outputs, stride, .. } = self.conv;
        let conv = |inputs, outputs, kernel, stride| Conv { inputs, outputs, kernel, stride };
        let stem = if self.pool { conv(3, inputs, 7, 2) } else { conv(3, inputs, 3, 1) };
        let mut layer = |name: &str, conv: Conv, relu: bool| -> Result<Layer> {
            let mut draw = |shape: &[usize], low, high| uniform(draws, shape, low..high, device);
            let parameter =
                |part: &str, role, value| Parameter::new(format!("{name}.{part}"), role, value);
            let Conv { inputs, outputs, kernel, .. } = conv;
            let reach = (3.0 / (kernel * kernel * inputs) as f32).sqrt();
            Ok(Layer::Conv(ConvBn {
                conv,
                weight: parameter(
                    "weight",
                    Role::Convolution,
                    draw(&[kernel, kernel, inputs, outputs], -reach, reach)?,
                ),
                norm: BatchNorm {
                    // Pretrained networks have negative scales too.
                    scale: parameter(
                        "scale",
                        Role::Norm,
                        (draw(&[outputs], 0.5, 1.5)? * draw(&[outputs], -1.0, 3.0)?.sign()?)?,
                    ),
                    shift: parameter("shift", Role::Norm, draw(&[outputs], -0.3, 0.5)?),
                    running_mean: draw(&[outputs], -0.5, 0.5)?,
                    running_variance: draw(&[outputs], 0.5, 2.0)?,
                    pinned: self.pinned,
                },
                relu,
                pool: name == "stem" && self.pool,
            }))
        };
        Ok([
            layer("stem", stem, self.relu || self.pool)?,
            layer("shortcut", conv(inputs, outputs, 1, stride), false)?,
            layer("conv", self.conv, self.relu)?,
            layer("last", conv(outputs, outputs, 1, 1), self.relu)?,
        ])
    }

    fn images(&self, draws: &mut Generator, device: &Device) -> Result<Tensor> {
        // The sides fall short of a multiple of the stem's stride, so that its windows meet the
        // padding.
        let side = |side: usize| {
            if self.pool { 4 * side - self.seed as usize % 4 } else { side }
        };
        let shape = [self.count, side(self.size.height), side(self.size.width), 3];
        let bytes = draws.random_iter::<u8>().take(shape.iter().product());
        Ok(Tensor::from_vec(bytes.collect(), &shape, device)?)
    }

    /// Returns the output, the running statistics, every gradient, and a weight after two updates.
    pub(super) fn run(&self, compute: &Compute) -> Result<Results> {
        let mut draws = generator(self.seed, Purpose::Weights, [0, 0]);
        let mut layers = self.layers(&mut draws, compute.device())?;
        let mut kernels = compute.kernels();
        let (output, _) = self.pass(&mut *kernels, &mut layers, &mut draws)?;
        let mut results = vec![("output".to_owned(), output)];
        for layer in &layers {
            let Layer::Conv(ConvBn { weight, norm, .. }) = layer else { continue };
            let name = weight.name.trim_end_matches("weight");
            results.push((format!("{name}running_mean"), norm.running_mean.clone()));
            results.push((format!("{name}running_variance"), norm.running_variance.clone()));
            // These two are compared as one, since a later normalisation can cancel a shift's
            // gradient to noise.
            if let (Some(scale), Some(shift)) = (&norm.scale.gradient, &norm.shift.gradient) {
                results.push((format!("{name}norm's gradient"), Tensor::cat(&[scale, shift], 0)?));
            }
            if self.phase == Phase::Unfrozen {
                results.push((format!("{name}weight's gradient"), kernels.gradient(weight)?));
            }
        }

        let weight = layers[2].parameters_mut().swap_remove(2);
        let before = weight.value.copy()?;
        let moments = [before.zeros_like()?, before.zeros_like()?];
        for (step, beta1) in [(1, 0.95), (2, 0.85)] {
            weight.gradient =
                Some(uniform(&mut draws, before.dims(), -1e-3..1e-3, before.device())?);
            let update =
                Update { rate: 0.1, weight_decay: 0.5, beta1, beta2: 0.99, epsilon: 1e-5, step };
            let updates = Update::table(&[update])?.to_device(compute.device())?;
            compute.kernels().update(&mut [(&mut *weight, &moments)], &updates)?;
        }
        results.push(("AdamW's change".to_owned(), (&weight.value - before)?));
        Ok(results)
    }

    /// Runs forward and, when training, backward. The loss is the output times a random tensor,
    /// which is returned with it.
    fn pass(
        &self,
        kernels: &mut dyn Kernels,
        layers: &mut [Layer; 4],
        draws: &mut Generator,
    ) -> Result<(Tensor, Tensor)> {
        let [stem, shortcut, conv, last] = layers;
        let device = &stem.parameters()[0].value.device().clone();
        let images =
            kernels.input(&self.images(draws, device)?, PixelNorm::IMAGENET, self.phase)?;
        let of_stem = kernels.forward(stem, &images, None)?;
        let of_shortcut = kernels.forward(shortcut, &of_stem, None)?;
        let of_conv = kernels.forward(conv, &of_stem, None)?;
        let of_last = kernels.forward(last, &of_conv, Some(&of_shortcut))?;
        let output = kernels.output(&of_last)?;
        let slopes = uniform(draws, output.dims(), -1.0..1.0, device)?;
        if self.phase != Phase::Infer {
            let owed =
                |gradient: Option<_>| anyhow::Context::context(gradient, "a gradient is missing");
            let gradient = kernels.output_gradient(&of_last, &slopes)?;
            let both = kernels.backward(last, &of_last, gradient, Upstream::Whole(None))?;
            let share =
                kernels.backward(shortcut, &of_shortcut, owed(both.skip)?, Upstream::Share)?;
            let whole = kernels.backward(
                conv,
                &of_conv,
                owed(both.input)?,
                Upstream::Whole(share.input),
            )?;
            kernels.backward(stem, &of_stem, owed(whole.input)?, Upstream::Nothing)?;
        }
        Ok((output, slopes))
    }
}

fn uniform(
    draws: &mut Generator,
    shape: &[usize],
    range: std::ops::Range<f32>,
    device: &Device,
) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|_| draws.random_range(range.clone()));
    Ok(Tensor::from_vec(values.collect(), shape, device)?)
}

#[cfg(test)]
mod tests;
