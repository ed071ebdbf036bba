//! Parity with PyTorch, on the fixtures that `tests/fixtures/resnets.py` writes.

mod vit;

use std::collections::HashMap;

use candle_core::{Device, Tensor};

use super::body::{Output, ResNet, Topology};
use super::*;
use crate::kernels::Images;
use crate::kernels::verify::{Results, Tolerance};
use crate::optim::{AdamW, Constants, Hyperparameters};
use crate::random::{Purpose, generator};
use crate::size::Size;

const RATES: [f32; GROUPS] = [1e-5, 3e-5, 3e-4];
/// The decay is so strong that a missing or a misplaced decay shows.
const CONSTANTS: Constants = Constants { weight_decay: 4.0, epsilon: 1e-5 };

struct Fixture {
    bottleneck: bool,
    tensors: HashMap<String, Tensor>,
    pixels: Vec<u8>,
}

impl Fixture {
    fn load(bottleneck: bool, bytes: &[u8]) -> Result<Self> {
        let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu)?;
        let pixels = tensors["pixels"].flatten_all()?.to_vec1()?;
        Ok(Self { bottleneck, tensors, pixels })
    }

    fn both() -> Result<[Self; 2]> {
        Ok([
            Self::load(false, include_bytes!("../../../tests/fixtures/basic.safetensors"))?,
            Self::load(true, include_bytes!("../../../tests/fixtures/bottleneck.safetensors"))?,
        ])
    }

    fn under(&self, prefix: &str) -> Tensors {
        let prefix = format!("{prefix}/");
        (self.tensors.iter())
            .filter_map(|(name, tensor)| Some((name.strip_prefix(&prefix)?.into(), tensor.clone())))
            .collect()
    }

    fn images(&self) -> Images<'_> {
        let (count, height, width, _) = self.tensors["pixels"].dims4().unwrap();
        Images { pixels: &self.pixels, count, size: Size::new(height, width) }
    }

    fn model(&self, compute: &Compute) -> Result<Model> {
        let source = weights::stored(&self.under("start"));
        let topology = Topology::ResNet(ResNet {
            bottleneck: self.bottleneck,
            depths: &[1, 2, 1, 1],
            width: 2,
        });
        let body = Body::new(topology, &source, compute.device())?;
        let widths = [2 * body.channels(), 8, 3];
        Ok(assembled(body, Head::book(widths, [0.0; 2], &source, compute.device())?, compute))
    }

    /// Takes a step, and gives the loss and the logits.
    fn learn(
        &self,
        model: &mut Model,
        optimiser: &mut AdamW,
        settings: Hyperparameters,
    ) -> Result<(f32, Tensor)> {
        let seen = std::sync::OnceLock::new();
        let loss = &|logits: &Tensor, targets: &Tensor| {
            seen.get_or_init(|| logits.detach());
            Ok(candle_nn::loss::binary_cross_entropy_with_logit(logits, targets)?)
        };
        let batch = Batch::Images(self.images());
        let targets = self.tensors["targets"].clone();
        let labelled = Labelled { batch, targets, loss, step: 0 };
        let loss = model.learn(labelled, optimiser.next_step(settings)?)?;
        Ok((loss.read()?[0], seen.into_inner().context("the loss was never asked for")?))
    }

    fn assert_close(&self, found: &Tensor, name: &str, tolerance: f64, compute: &Compute) {
        let one = |tensor: &Tensor| Tensors::from([(name.to_owned(), tensor.clone())]);
        assert_all_close(one(found), one(&self.tensors[name]), tolerance, compute);
    }
}

/// A model whose spec is never read.
fn assembled(body: Body, head: Head, compute: &Compute) -> Model {
    let spec = ModelSpec {
        arch: Arch::Resnet18,
        layers: Layers::default(),
        head: HeadKind::Book,
        outputs: 3,
    };
    Model {
        spec,
        compute: compute.clone(),
        kernels: compute.kernels(),
        head,
        body,
        pixel_norm: PixelNorm::IMAGENET,
        seed: 0,
    }
}

fn momentum(beta1: f32) -> Hyperparameters {
    Hyperparameters { rates: RATES, beta1 }
}

/// The latest step's gradients, as a file would hold them.
fn gradients(model: &Model) -> Tensors {
    let stored = |it: &Parameter| {
        Some((it.name.clone(), weights::to_stored(it.gradient.as_ref()?, it.role).unwrap()))
    };
    model.parameters(Learning::EVERYTHING).filter_map(stored).collect()
}

fn moves(end: Tensors, start: &Tensors) -> Tensors {
    let moved = |(name, end): (String, Tensor)| (name.clone(), (end - &start[&name]).unwrap());
    end.into_iter().map(moved).collect()
}

fn cpu() -> Box<dyn Kernels> {
    Compute::all().nth(1).unwrap().kernels()
}

fn widths(channels: usize, outputs: usize) -> Widths {
    Widths { channels, summaries: 0, outputs }
}

fn output(map: Tensor) -> Output {
    Output { map, summaries: Vec::new() }
}

fn assert_all_close(found: Tensors, expected: Tensors, tolerance: f64, compute: &Compute) {
    assert!(found.keys().eq(expected.keys()) && !found.is_empty());
    let [found, expected]: [Results; 2] = [found, expected].map(Vec::from_iter);
    Tolerance::all(tolerance).assert(&found, &expected, compute);
}

#[test]
fn logits_match_pytorch() -> Result<()> {
    for (fixture, compute) in
        Fixture::both()?.iter().flat_map(|f| Compute::all().map(move |c| (f, c)))
    {
        let mut model = fixture.model(&compute)?;
        // The errors reach 9.4e-4 and 6.7e-2 in bf16, and 1e-7 and 2.2e-5 in f32.
        let [inferring, training] = if compute.rounds() { [3e-3, 0.15] } else { [1e-6, 1e-4] };
        fixture.assert_close(
            &model.infer(fixture.images())?.tensor,
            "inferred",
            inferring,
            &compute,
        );
        let mut optimiser = AdamW::new(&model, Learning::EVERYTHING, Constants::default())?;
        // Statistics of only eight images magnify rounding.
        fixture.assert_close(
            &fixture.learn(&mut model, &mut optimiser, momentum(0.9))?.1,
            "logits",
            training,
            &compute,
        );
    }
    Ok(())
}

#[test]
fn gradients_and_ten_steps_match_pytorch() -> Result<()> {
    // The reference and the two fastest: the rest share their code, and are slow on so many steps.
    let in_f32 = || Compute::all().filter(|compute| !compute.rounds()).take(3);
    for (fixture, compute) in Fixture::both()?.iter().flat_map(|f| in_f32().map(move |c| (f, c))) {
        for (phase, body) in [("frozen", Phase::Frozen), ("unfrozen", Phase::Unfrozen)] {
            let mut model = fixture.model(&compute)?;
            let mut optimiser = AdamW::new(&model, Learning::of(body), CONSTANTS)?;
            let mut losses = Vec::new();
            for step in 0..10u8 {
                losses.push(
                    fixture
                        .learn(&mut model, &mut optimiser, momentum(0.95 - 0.01 * f32::from(step)))?
                        .0,
                );
                if step == 0 {
                    let expected = fixture.under(&format!("{phase}-gradient"));
                    assert_all_close(gradients(&model), expected, 2e-3, &compute);
                }
            }
            let losses = Tensor::new(losses, &Device::Cpu)?;
            fixture.assert_close(&losses, &format!("{phase}-losses"), 1e-3, &compute);

            // Weights and running statistics, by how far they moved. One ReLU that rounding flips
            // changes that by a few percent, in PyTorch too.
            let start = fixture.under("start");
            let expected = moves(fixture.under(&format!("{phase}-end")), &start);
            assert_all_close(moves(model.tensors()?, &start), expected, 0.1, &compute);
        }
    }
    Ok(())
}

#[test]
fn one_image_leaves_the_running_statistics_finite() -> Result<()> {
    let [fixture, _] = Fixture::both()?;
    for compute in Compute::all() {
        let mut model = fixture.model(&compute)?;
        let images = Images { pixels: &fixture.pixels[..3 * 64], count: 1, size: Size::square(8) };
        let targets = Tensor::new(1f32, &Device::Cpu)?;
        let loss = &|outputs: &Tensor, _: &Tensor| Ok(outputs.sum_all()?);
        let labelled = Labelled { batch: Batch::Images(images), targets, loss, step: 0 };
        let mut optimiser = AdamW::new(&model, Learning::EVERYTHING, Constants::default())?;
        model.learn(labelled, optimiser.next_step(momentum(0.9))?)?;
        for (name, tensor) in model.tensors()? {
            assert!(tensor.sum_all()?.to_scalar::<f32>()?.is_finite(), "{compute}: {name}");
        }
    }
    Ok(())
}

#[test]
fn a_prediction_does_not_depend_on_its_batch() -> Result<()> {
    let [fixture, _] = Fixture::both()?;
    for compute in Compute::all() {
        let mut model = fixture.model(&compute)?;
        let images = fixture.images();
        let pixels = &images.pixels[..images.size.area() * 3];
        let alone = model.infer(Images { pixels, count: 1, ..images })?.tensor;
        let difference = (alone - model.infer(images)?.tensor.narrow(0, 0, 1)?)?;
        assert!(difference.norm()?.to_scalar::<f32>()? < 1e-5, "{compute}");
    }
    Ok(())
}

#[test]
fn each_architecture_has_torchvisions_parameters_and_is_recognised() -> Result<()> {
    // Torchvision's counts, without the classifier.
    for (arch, expected) in [
        (Arch::Resnet18, 11_176_512),
        (Arch::Resnet34, 21_284_672),
        (Arch::Resnet50, 23_508_032),
        (Arch::Resnet101, 42_500_160),
        (Arch::Resnet152, 58_143_808),
    ] {
        // A sixteenth of the width keeps this quick; each count follows from the same shapes.
        let Topology::ResNet(resnet) = arch.topology(Layers::default()) else { panic!("{arch}") };
        let narrow = Topology::ResNet(ResNet { width: 4, ..resnet });
        let body = Body::new(narrow, &weights::seeded(0), &Device::Cpu)?;
        let parameters = || body.layers(body.whole()).flat_map(Layer::parameters);
        let count = |it: &Parameter| {
            let reads_a_map = it.role == Role::Convolution && it.name != "conv1.weight";
            it.value.elem_count() * if reads_a_map { 16 * 16 } else { 16 }
        };
        assert_eq!(parameters().map(count).sum::<usize>(), expected, "{arch}");
        let shape =
            |name: &str| parameters().find(|it| it.name == name).map(|it| it.value.dims().to_vec());
        assert_eq!(Arch::recognise(shape), Some(arch));
    }
    Ok(())
}

#[test]
fn fresh_weights_and_dropout_follow_the_seed() -> Result<()> {
    let map = Tensor::arange(0f32, 4.0 * 32.0, &Device::Cpu)?.sin()?.reshape((4, 1, 1, 32))?;
    let loss = |weights_seed, step| -> Result<f32> {
        let mut head =
            Head::new(HeadKind::Book, widths(32, 3), &weights::seeded(weights_seed), &Device::Cpu)?;
        let masks = head.masks(4, &mut generator(0, Purpose::Dropout, [step, 0]))?;
        let (loss, _) = head.learn_through(
            &*cpu(),
            output(map.copy()?),
            &masks,
            &|y, _| Ok(y.sqr()?.mean_all()?),
            &map,
        )?;
        Ok(loss.to_scalar()?)
    };
    assert_eq!(loss(1, 1)?, loss(1, 1)?);
    assert_ne!(loss(1, 1)?, loss(2, 1)?);
    assert_ne!(loss(1, 1)?, loss(1, 2)?);
    Ok(())
}

/// A head of `kind` with four outputs on three channels, and random weights in place of zeros.
fn trained_head(kind: HeadKind) -> Result<Head> {
    let head = Head::new(kind, widths(3, 4), &weights::seeded(0), &Device::Cpu)?;
    for Parameter { value, .. } in head.parameters().filter(|p| p.value.rank() == 2) {
        let waves = Tensor::arange(0f32, value.elem_count() as f32, &Device::Cpu)?.cos()?;
        value.slice_set(&waves.reshape(value.shape())?, 0, 0)?;
    }
    Ok(head)
}

#[test]
fn each_head_gives_the_map_the_gradient_that_finite_differences_do() -> Result<()> {
    let steps = Tensor::arange(0f32, 4.0 * 2.0 * 3.0 * 3.0, &Device::Cpu)?.reshape((4, 2, 3, 3))?;
    let map = steps.sqr()?.sin()?;
    let direction = (steps * 0.7)?.cos()?;
    for kind in [HeadKind::Linear, HeadKind::SoftArgmax] {
        let mut head = trained_head(kind)?;
        let mut learn = |step: f64| -> Result<(f32, Tensor)> {
            let moved = (&map + (&direction * step)?)?;
            let (loss, gradient) = head.learn_through(
                &*cpu(),
                output(moved),
                &[],
                &|y, _| Ok(y.sqr()?.mean_all()?),
                &map,
            )?;
            Ok((loss.to_scalar()?, gradient.map))
        };
        let measured = (learn(1e-3)?.0 - learn(-1e-3)?.0) / 2e-3;
        let derived = (learn(0.0)?.1 * &direction)?.sum_all()?.to_scalar::<f32>()?;
        assert!((derived / measured - 1.0).abs() < 0.02, "{kind}: {derived} is not {measured}");
    }
    Ok(())
}

#[test]
fn a_fresh_linear_head_answers_the_prior() -> Result<()> {
    let mut head = Head::new(HeadKind::Linear, widths(2, 2), &weights::seeded(0), &Device::Cpu)?;
    head.start_at(&[-3.0, 0.5])?;
    let features = Tensor::new(&[[1f32; 8]], &Device::Cpu)?;
    assert_eq!(head.forward(&*cpu(), &features, None)?.to_vec2::<f32>()?, [[-3.0, 0.5]]);
    Ok(())
}

#[test]
fn saliency_lies_where_the_channel_behind_an_output_is_active() -> Result<()> {
    // Output 0 reads the mean of channel 1, and output 1 channel 0 on the left.
    let head = Head::new(HeadKind::Linear, widths(2, 2), &weights::seeded(0), &Device::Cpu)?;
    let weight = &head.parameters().find(|p| p.value.rank() == 2).unwrap().value;
    let rows = [[0f32, 0., 0., 1., 0., 0., 0., 0.], [0., 0., 0., 0., -3., 0., 0., 0.]];
    weight.slice_set(&Tensor::new(&rows, &Device::Cpu)?, 0, 0)?;
    let map = Tensor::new(&[[[[5f32, 0.], [0., 0.], [1., 2.]]]], &Device::Cpu)?;
    for (direction, expected) in [([1f32, 0.], [0., 0., 2.]), ([-1., 1.], [10., 0., 0.])] {
        let saliency = head.saliency(
            &*cpu(),
            &output(map.clone()),
            &Tensor::new(&[direction], &Device::Cpu)?,
        )?;
        assert_eq!(saliency.round()?.to_vec3::<f32>()?, [[expected]]);
    }
    Ok(())
}
