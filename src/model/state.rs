//! Copying a model's tensors out of it, and back in.

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;

use super::{Learning, Model, ModelSpec, Tensors, weights};
use crate::kernels::{Compute, Layer, PixelNorm};

/// The tensor that holds the pixels' mean above their deviation, unless they are ImageNet's.
pub const PIXEL_NORM: &str = "pixel_norm";

pub fn stored_pixel_norm(tensor: Option<&Tensor>) -> Result<PixelNorm> {
    let Some(tensor) = tensor else { return Ok(PixelNorm::IMAGENET) };
    match tensor.flatten_all()?.to_vec1()?.as_chunks() {
        (&[mean, deviation], []) => PixelNorm { mean, deviation }.checked(),
        _ => bail!("{PIXEL_NORM} has the wrong shape"),
    }
}

impl Model {
    /// Makes a model that goes on from one with these [`Self::live_tensors`].
    pub fn from_live_tensors(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        tensors: &Tensors,
    ) -> Result<Self> {
        let blank = VarBuilder::zeros(DType::F32, &Device::Cpu);
        let model = Self::load(spec, compute, seed, &blank, &blank)?;
        let parameters =
            model.parameters(Learning::EVERYTHING).map(|it| (it.name.clone(), &it.value));
        overwrite(parameters.chain(model.statistics()), tensors)?;
        Ok(Self { pixel_norm: stored_pixel_norm(tensors.get(PIXEL_NORM))?, ..model })
    }

    /// Makes a model that goes on from another's stored `tensors`. It takes the body, and as much
    /// of the head as fits. `rows` gives each output's place among the other's outputs, if it has
    /// one.
    pub fn inheriting(
        spec: ModelSpec,
        compute: &Compute,
        seed: u64,
        tensors: &Tensors,
        rows: Option<&[Option<usize>]>,
    ) -> Result<Self> {
        let model =
            Self::load(spec, compute, seed, &weights::stored(tensors), &weights::seeded(seed))?;
        let last = model.head.parameters().last().context("the head is empty")?.owner();
        let has_same_outputs =
            rows.is_some_and(|rows| rows.iter().enumerate().all(|(own, row)| *row == Some(own)));
        let parameters = model.head.parameters().map(|it| (it.name.clone(), &it.value));
        for (name, own) in parameters.chain(model.head.norms().flat_map(weights::statistics)) {
            let (Some(rows), Some(theirs)) = (rows, tensors.get(&name)) else { continue };
            let theirs = theirs.to_device(own.device())?;
            if !name.starts_with(last) || (has_same_outputs && theirs.dims() == own.dims()) {
                own.slice_set(&theirs, 0, 0)?;
            } else {
                for (place, row) in rows.iter().enumerate() {
                    row.map(|row| own.slice_set(&theirs.narrow(0, row, 1)?, 0, place))
                        .transpose()?;
                }
            }
        }
        Ok(Self { pixel_norm: stored_pixel_norm(tensors.get(PIXEL_NORM))?, ..model })
    }

    /// Copies every parameter and running statistic, laid out as a model file has them.
    pub fn tensors(&self) -> Result<Tensors> {
        let parameters = (self.parameters(Learning::EVERYTHING))
            .map(|it| Ok((it.name.clone(), weights::to_stored(&it.value, it.role)?)));
        let statistics = (self.statistics())
            .map(|(name, tensor)| Ok((name, tensor.detach().to_device(&Device::Cpu)?.copy()?)));
        parameters.chain(statistics).chain(self.unusual_pixel_norm()).collect()
    }

    pub fn set_tensors(&mut self, tensors: &Tensors) -> Result<()> {
        *self = Self::from_tensors(self.spec, &self.compute, self.seed, tensors)?;
        Ok(())
    }

    /// The parameters themselves, which the optimiser's next step changes, and a copy of the
    /// running statistics. All are on the device, and laid out as the kernels read them.
    pub fn live_tensors(&self) -> Result<Tensors> {
        let parameters = self.parameters(Learning::EVERYTHING);
        let values = parameters.map(|it| Ok((it.name.clone(), it.value.detach())));
        let statistics =
            self.statistics().map(|(name, tensor)| Ok((name, tensor.detach().copy()?)));
        values.chain(statistics).chain(self.unusual_pixel_norm()).collect()
    }

    /// Lists every tensor that the body's output depends on, as it lies in memory.
    pub fn body_tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.body.layers(self.body.whole()).flat_map(|layer| {
            let statistics = layer.batch_norm().into_iter().flat_map(weights::statistics);
            layer.parameters().into_iter().map(|it| &it.value).chain(statistics.map(|(_, it)| it))
        })
    }

    fn unusual_pixel_norm(&self) -> Option<Result<(String, Tensor)>> {
        let PixelNorm { mean, deviation } = self.pixel_norm;
        (self.pixel_norm != PixelNorm::IMAGENET)
            .then(|| Ok((PIXEL_NORM.into(), Tensor::new(&[mean, deviation], &Device::Cpu)?)))
    }

    fn statistics(&self) -> impl Iterator<Item = (String, &Tensor)> {
        let body = self.body.layers(self.body.whole()).filter_map(Layer::batch_norm);
        body.chain(self.head.norms()).flat_map(weights::statistics)
    }
}

/// Gives each of `targets` the values of its namesake in `source`.
pub fn overwrite<'a>(
    targets: impl Iterator<Item = (String, &'a Tensor)>,
    source: &Tensors,
) -> Result<()> {
    for (name, target) in targets {
        let stored = source.get(&name).with_context(|| format!("{name} is missing"))?;
        ensure!(stored.shape() == target.shape(), "{name} has the wrong shape");
        target.slice_set(&stored.to_device(target.device())?, 0, 0)?;
    }
    Ok(())
}
