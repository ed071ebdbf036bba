//! Holding a back end to the reference: each of a model's kernels, and whole steps.

use anyhow::Result;
use candle_core::{Device, Tensor};
use rand::RngExt;

use crate::kernels::verify::{BlockCase, Case, Difference, Results, Tolerance, worst};
use crate::kernels::{Compute, Format, Images, Layer, Mixer, Phase};
use crate::model::{
    Arch, Batch, HeadKind, Labelled, Layers, Learning, Model, ModelSpec, Placed, Tensors,
};
use crate::optim::{AdamW, Constants, Hyperparameters};
use crate::random::{Purpose, generator};
use crate::size::Size;

/// What was compared, and how it went.
pub type Check = (String, Difference);

/// Checks each distinct kernel of `model`, at its real size.
pub(super) fn kernels(
    model: &Model,
    size: Size,
    phase: Phase,
) -> impl Iterator<Item = Result<Check>> {
    let mlp = model.layers(size).into_iter().find_map(|it| match it.layer {
        Layer::Branch(branch) if branch.mixer == Mixer::Gelu => Some(&branch.expand),
        _ => None,
    });
    let block = mlp.into_iter().map(move |mlp| {
        let case = BlockCase {
            channels: mlp.inputs(),
            hidden: mlp.outputs(),
            count: 3,
            size,
            phase,
            seed: 0,
        };
        Ok((format!("a block of {} at {size}", case.channels), case.verify(model.compute())?))
    });
    block.chain(convolutions(model, size, phase))
}

/// Checks each distinct convolution inside a [`Case`]'s small network: the stem's case with ReLUs
/// and the pool, and the others strictly, without.
fn convolutions(model: &Model, size: Size, phase: Phase) -> impl Iterator<Item = Result<Check>> {
    let compute = model.compute();
    /// This many output pixels are enough for the statistics to be steady and for every algorithm
    /// to be chosen.
    const PIXELS: usize = 4096;
    let mut layers = Vec::new();
    for Placed { layer, size, .. } in model.layers(size).into_iter().skip(1) {
        let Layer::Conv(conv_bn) = layer else { continue };
        let layer = (conv_bn.conv, conv_bn.conv.output_size(size));
        if !layers.contains(&layer) {
            layers.push(layer);
        }
    }
    let with_stem = layers.first().map(|&layer| (layer, true));
    let layers = with_stem.into_iter().chain(layers.into_iter().map(|layer| (layer, false)));
    layers.zip(0..).map(move |(((conv, output), with_stem), seed)| {
        let case = Case {
            conv,
            count: PIXELS.div_ceil(output.area() * conv.outputs.div_ceil(512)),
            size: Size::new(output.height * conv.stride, output.width * conv.stride),
            pool: with_stem,
            relu: with_stem,
            pinned: false,
            phase,
            seed,
        };
        let stem = if with_stem { ", after the stem" } else { "" };
        Ok((format!("{conv} at {}{stem}", case.size), case.verify(compute)?))
    })
}

/// Checks a few steps under each head. A GPU replays all but the first from its graph.
pub(super) fn steps(
    arch: Arch,
    compute: &Compute,
    phase: Phase,
) -> impl Iterator<Item = Result<Check>> {
    let learning = Learning::of(if phase == Phase::Unfrozen { phase } else { Phase::Frozen });
    Steps::for_each_head(arch, learning).into_iter().map(move |steps| {
        let [found, expected] = steps.results(compute)?;
        Ok((steps.name(), worst(steps.tolerance(compute).compare(&found, &expected)?)))
    })
}

const LOSS: &str = "the loss";
const OUTPUTS: &str = "the outputs";

/// A few training steps of a short body, which take every path from the images to the update.
struct Steps {
    /// Only the architecture's family matters.
    arch: Arch,
    head: HeadKind,
    pinned: bool,
    learning: Learning,
}

impl Steps {
    const BATCH: usize = 16;
    const SIZE: Size = Size::new(37, 46);
    /// The outputs of the head: three points, or two with their confidences.
    const WIDTH: usize = 6;
    /// All but the last are so low that rounding cannot lead two models apart.
    const RATES: [f32; 4] = [1e-5, 1e-5, 1e-5, 1e-2];

    fn for_each_head(arch: Arch, learning: Learning) -> [Self; 4] {
        [HeadKind::Book, HeadKind::Linear, HeadKind::SoftArgmax, HeadKind::HeatMap]
            .map(|head| Self { arch, head, pinned: head == HeadKind::Linear, learning })
    }

    fn name(&self) -> String {
        let has_statistics = !self.arch.is_transformer();
        let pinning = if self.pinned && has_statistics { " and pinned statistics" } else { "" };
        format!("whole steps with the {} head{pinning}", self.head)
    }

    /// Returns the results of `compute`, and then those of the reference.
    fn results(&self, compute: &Compute) -> Result<[Results; 2]> {
        let reference = compute.reference();
        let (mut found, mut model) = self.run(compute)?;
        let (mut expected, _) = self.run(&reference)?;
        // The back end's packed weights must have kept up with the model's.
        let mut twin = Model::from_tensors(self.spec()?, &reference, 0, &model.tensors()?)?;
        for (results, model) in [(&mut found, &mut model), (&mut expected, &mut twin)] {
            for step in 0..2 {
                let outputs = Self::with_images(step, |images| model.infer(images))?;
                results.push((OUTPUTS.into(), outputs.tensor));
            }
        }
        if self.head == HeadKind::HeatMap {
            // Its points jump to the hottest cell, and rounding picks that in a map that is still
            // nearly flat. The loss that it descends has no such jump, so the gradients compare.
            for results in [&mut found, &mut expected] {
                results.retain(|(name, _)| name != LOSS && name != OUTPUTS);
            }
        }
        Ok([found, expected])
    }

    /// The comments give the largest errors that a CPU has shown, frozen or not.
    ///
    /// Rounding flips some ReLUs and maxima. Each flip switches a whole term of a gradient, and
    /// a BatchNorm over so few images magnifies that. The linear head has neither a ReLU nor batch
    /// statistics, so its steps hold the same body and the same optimiser to a tight bound. A [`Case`]
    /// does that for batch statistics.
    fn tolerance(&self, compute: &Compute) -> Tolerance {
        let body_normalises = !self.arch.is_transformer() && !self.pinned;
        let head_normalises = self.head == HeadKind::Book;
        let [in_bf16, in_i16, in_f32] = match (body_normalises, head_normalises) {
            // The errors reach 0.31, 0.12 and 5.8e-3.
            (true, true) => [0.5, 0.25, 2e-2],
            // The errors reach 0.14, 5.2e-2 and 7.7e-3.
            (true, false) | (false, true) => [0.3, 0.1, 2e-2],
            // The errors reach 3.6e-2, 5.4e-3 and 1.6e-6. The last leaves room for a flip.
            (false, false) => [8e-2, 1.2e-2, 5e-3],
        };
        // The values' errors reach 1.4e-2 in bf16, 4e-3 in fixed point or bytes, and 6e-5 in f32.
        let [values, gradients] = match compute.format() {
            Format::Bf16 => [3e-2, in_bf16],
            Format::I16 => [1e-2, in_i16],
            Format::F32 if compute.quantises() => [1e-2, in_f32],
            Format::F32 => [5e-4, in_f32],
        };
        // No GPU has been measured, and it rounds in other places, so it gets twice the room.
        let headroom = if compute.device().is_cpu() { 1.0 } else { 2.0 };
        Tolerance { values: headroom * values, gradients: f64::min(headroom * gradients, 0.5) }
    }

    fn spec(&self) -> Result<ModelSpec> {
        let (arch, layers) =
            if self.arch.is_transformer() { (Arch::Dinov2Small, 1) } else { (Arch::Resnet18, 2) };
        let layers = Layers::try_from(layers).map_err(anyhow::Error::msg)?;
        Ok(ModelSpec { arch, layers, head: self.head, outputs: Self::WIDTH })
    }

    fn with_images<R>(step: u64, work: impl FnOnce(Images) -> R) -> R {
        // Images that differ only as noise does would leave the head nothing to normalise.
        let mut draws = generator(step, Purpose::Augment, [0, 0]);
        let mut pixels = vec![0; Self::BATCH * Self::SIZE.area() * 3];
        for image in pixels.chunks_mut(Self::SIZE.area() * 3) {
            let brightest = draws.random_range(30..=255);
            image.fill_with(|| draws.random_range(0..=brightest));
        }
        work(Images { pixels: &pixels, count: Self::BATCH, size: Self::SIZE })
    }

    fn run(&self, compute: &Compute) -> Result<(Results, Model)> {
        let mut model = Model::new(self.spec()?, compute, 0, None)?;
        model.pin_statistics(self.pinned);
        let start = model.tensors()?;
        let mut optimiser = AdamW::new(&model, self.learning, Constants::default())?;
        let loss = &|outputs: &Tensor, targets: &Tensor| {
            Ok((outputs - targets.get(0)?)?.sqr()?.mean_all()?)
        };
        let mut results = Results::new();
        for (step, rate) in (0..).zip(Self::RATES) {
            // Like a task's targets, these are the wanted outputs and then their weights.
            let targets = generator(step, Purpose::Augment, [1, 0]).random_iter::<f32>();
            let targets = targets.take(2 * Self::BATCH * Self::WIDTH).collect();
            let targets = Tensor::from_vec(targets, (2, Self::BATCH, Self::WIDTH), &Device::Cpu)?;
            let loss = Self::with_images(step, |images| {
                let labelled = Labelled { batch: Batch::Images(images), targets, loss, step };
                let settings = Hyperparameters { rates: [rate; 3], beta1: 0.9 };
                model.learn(labelled, optimiser.next_step(settings)?)
            })?;
            results.push((LOSS.into(), Tensor::new(loss.read()?, &Device::Cpu)?));
        }

        let joined = |tensors: &Tensors, wanted: fn(&str) -> bool| -> Result<Tensor> {
            let tensors = tensors.iter().filter(|(name, _)| wanted(name));
            let flat = tensors.map(|(_, tensor)| tensor.flatten_all());
            Ok(Tensor::cat(&flat.collect::<Result<Vec<_>, _>>()?, 0)?)
        };
        let end = model.tensors()?;
        let moments = optimiser.live_tensors();
        let moved = |wanted| anyhow::Ok((joined(&end, wanted)? - joined(&start, wanted)?)?);
        results.extend([
            (
                "the body's gradients".into(),
                joined(&moments, |name| name.ends_with("mean") && !name.starts_with("head"))?,
            ),
            (
                "the head's gradients".into(),
                joined(&moments, |name| name.ends_with("mean") && name.starts_with("head"))?,
            ),
            // Adam takes a whole step on a gradient that is mere rounding, so directions differ.
            ("the weights' move".into(), moved(|name| !name.contains("running"))?.norm()?),
        ]);
        if end.keys().any(|name| name.contains("running")) {
            results
                .push(("the running statistics".into(), moved(|name| name.contains("running"))?));
        }
        Ok((results, model))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_steps_match(compute: &Compute, phase: Phase) -> Result<()> {
        for arch in [Arch::Resnet18, Arch::Dinov2Small] {
            for steps in Steps::for_each_head(arch, Learning::of(phase)) {
                let [found, expected] = steps.results(compute)?;
                let case = format!("{compute}: {arch}, {phase:?}, {}", steps.name());
                steps.tolerance(compute).assert(&found, &expected, case);
            }
        }
        Ok(())
    }

    #[test]
    fn whole_steps_match_the_reference() -> Result<()> {
        assert_steps_match(&Compute::all().nth(1).unwrap(), Phase::Unfrozen)
    }

    #[test]
    #[ignore = "takes minutes; with --nocapture it prints the errors behind the tolerances"]
    fn whole_steps_match_the_reference_in_every_format() -> Result<()> {
        let mut formats = Vec::new();
        for compute in Compute::all().skip(1) {
            // The first of each format is the fastest.
            let format = (compute.format(), compute.quantises());
            if formats.contains(&format) {
                continue;
            }
            formats.push(format);
            assert_steps_match(&compute, Phase::Unfrozen)?;
            assert_steps_match(&compute, Phase::Frozen)?;
        }
        Ok(())
    }
}
