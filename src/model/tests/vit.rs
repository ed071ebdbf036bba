//! Parity with timm, on the fixture that `tests/fixtures/vit.py` writes.

use candle_core::DType;

use super::*;
use crate::model::body::Vit;

const RATES: [f32; GROUPS] = [1e-5, 3e-5, 1e-4];
/// The fixture has every so-manyth number of a result.
const STRIDE: usize = 23;

fn fixture() -> Result<Fixture> {
    Fixture::load(false, include_bytes!("../../../tests/fixtures/vit.safetensors"))
}

fn start(fixture: &Fixture) -> Result<Tensors> {
    let steps = fixture.under("step");
    let weight = |(name, levels): (String, Tensor)| {
        let weight = (levels.to_dtype(DType::F32)? - 128.0)?.broadcast_mul(&steps[&name])?;
        Ok((name, weight))
    };
    fixture.under("levels").into_iter().map(weight).collect()
}

fn model(fixture: &Fixture, compute: &Compute) -> Result<Model> {
    let source = weights::stored(&start(fixture)?);
    let topology = Topology::Vit(Vit { depth: 3, width: 128, hidden: 64, grid: 4 });
    let body = Body::new(topology, &source, compute.device())?;
    let head = Head::new(HeadKind::Linear, Widths::of(&body, 3), &source, compute.device())?;
    Ok(assembled(body, head, compute))
}

fn sampled(tensors: impl IntoIterator<Item = (String, Tensor)>) -> Result<Tensors> {
    let sample = |(name, tensor): (String, Tensor)| {
        let values = tensor.flatten_all()?.to_vec1::<f32>()?.into_iter().step_by(STRIDE);
        Ok((name, Tensor::from_iter(values, &Device::Cpu)?))
    };
    tensors.into_iter().map(sample).collect()
}

#[test]
fn logits_match_timm() -> Result<()> {
    let fixture = fixture()?;
    for compute in Compute::all() {
        let logits = model(&fixture, &compute)?.infer(fixture.images())?.tensor;
        fixture.assert_close(
            &logits,
            "inferred",
            if compute.rounds() { 0.03 } else { 1e-5 },
            &compute,
        );
    }
    Ok(())
}

#[test]
fn gradients_and_ten_steps_match_timm() -> Result<()> {
    let fixture = fixture()?;
    let last_blocks = Learning { phase: Phase::Unfrozen, fixed_blocks: 2 };
    let cases = [
        ("frozen", Learning::of(Phase::Frozen)),
        ("unfrozen", Learning::EVERYTHING),
        ("last-blocks", last_blocks),
    ];
    for compute in Compute::all().filter(|compute| !compute.rounds()).take(3) {
        for (phase, learning) in cases {
            let mut model = model(&fixture, &compute)?;
            let mut optimiser = AdamW::new(&model, learning, CONSTANTS)?;
            let mut losses = Vec::new();
            for step in 0..10u8 {
                let settings =
                    Hyperparameters { rates: RATES, beta1: 0.95 - 0.01 * f32::from(step) };
                losses.push(fixture.learn(&mut model, &mut optimiser, settings)?.0);
                if step == 0 {
                    let expected = fixture.under(&format!("{phase}-gradient"));
                    assert_all_close(sampled(gradients(&model))?, expected, 1e-4, &compute);
                }
            }
            let losses = Tensor::new(losses, &Device::Cpu)?;
            fixture.assert_close(&losses, &format!("{phase}-losses"), 1e-4, &compute);
            let moves = sampled(moves(model.tensors()?, &start(&fixture)?))?;
            assert_all_close(moves, fixture.under(&format!("{phase}-move")), 2e-2, &compute);
        }
    }
    Ok(())
}

#[test]
fn kept_activations_give_the_very_outputs_of_a_whole_pass_in_any_batch() -> Result<()> {
    let fixture = fixture()?;
    for compute in Compute::all().skip(1) {
        let mut model = model(&fixture, &compute)?;
        let whole = model.infer(fixture.images())?.tensor.to_vec2::<f32>()?;
        let kept = model.activations(fixture.images(), 2)?;
        let reversed = [2, 1, 0]
            .map(|image| kept.image(image)?.copy())
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let mut found = model
            .outputs(&Batch::Activations(Activations::join(&reversed)?))?
            .tensor
            .to_vec2::<f32>()?;
        found.reverse();
        assert_eq!(found, whole, "{compute}");
    }
    Ok(())
}

#[test]
fn each_size_has_timms_parameters_and_is_recognised() -> Result<()> {
    // timm's counts.
    for (arch, expected) in [
        (Arch::Dinov2Small, 22_057_344),
        (Arch::Dinov2Base, 86_582_016),
        (Arch::Dinov2Large, 304_370_688),
    ] {
        // Every block has the first one's shapes, which keeps this quick.
        let Topology::Vit(vit) = arch.topology(Layers::default()) else { panic!("{arch}") };
        let blank = VarBuilder::zeros(DType::F32, &Device::Cpu);
        let body = Body::new(Topology::Vit(Vit { depth: 1, ..vit }), &blank, &Device::Cpu)?;
        let parameters = || body.layers(body.whole()).flat_map(Layer::parameters);
        let copies = |it: &Parameter| if it.name.starts_with("blocks.") { vit.depth } else { 1 };
        assert_eq!(
            parameters().map(|it| copies(it) * it.value.elem_count()).sum::<usize>(),
            expected
        );

        let shape = |name: &str| {
            let block = (0..vit.depth)
                .map(|block| format!("blocks.{block}."))
                .find(|it| name.starts_with(it));
            let name = block.map_or(name.to_owned(), |block| name.replace(&block, "blocks.0."));
            parameters().find(|it| it.name == name).map(|it| it.value.dims().to_vec())
        };
        assert_eq!(Arch::recognise(shape), Some(arch));
        assert_eq!(Arch::recognise(|name| shape(name).filter(|_| name != "reg_token")), None);
    }
    Ok(())
}
