//! The heads, in ordinary candle under autograd.

mod layer;
mod place;
mod soft_argmax;

use std::fmt;

use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{Device, Tensor, Var};
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};

use crate::kernels::{Kernels, Norm, Parameter, Size};
use crate::random::Generator;
use layer::Layer;
pub use place::cell_centres;

/// The width between the book's two layers.
const HIDDEN: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// The largest and the mean value of each channel, then two layers with a ReLU between them.
    #[default]
    Book,
    /// The same pooling and where each channel is active, then one layer that starts at the best
    /// constant answer.
    Linear,
    /// For points: each cell of the map votes for a position.
    SoftArgmax,
}

impl fmt::Display for HeadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Head {
    kind: HeadKind,
    /// With a ReLU between any two.
    layers: Vec<Layer>,
}

impl Head {
    /// A head on a map of so many `channels`.
    pub fn new(
        kind: HeadKind,
        (channels, outputs): (usize, usize),
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let layer = match kind {
            HeadKind::Book => {
                return Self::book([2 * channels, HIDDEN, outputs], [0.25, 0.5], source, device);
            }
            // Not normalised: good weights have channels that are nearly always zero, and dividing
            // by their deviation makes the rare image that lights one an outlier.
            HeadKind::Linear => Layer::affine((4 * channels, outputs), source, device)?,
            HeadKind::SoftArgmax => {
                ensure!(outputs.is_multiple_of(2), "a soft-argmax head gives only points");
                Layer::affine((channels, soft_argmax::VOTE * outputs / 2), source, device)?
            }
        };
        Ok(Self { kind, layers: vec![layer] })
    }

    pub fn book(
        widths: [usize; 3],
        dropouts: [f32; 2],
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let layers = (1..).zip(widths.windows(2)).zip(dropouts).map(|((number, pair), dropout)| {
            Layer::normalised(number, (pair[0], pair[1]), dropout, source, device)
        });
        Ok(Self { kind: HeadKind::Book, layers: layers.collect::<Result<_>>()? })
    }

    /// Makes a fresh linear head answer `prior` to every image. The others start as they are.
    pub fn start_at(&mut self, prior: &[f32]) -> Result<()> {
        match self.kind {
            HeadKind::Linear => self.layers[0].set_bias(prior),
            HeadKind::Book | HeadKind::SoftArgmax => Ok(()),
        }
    }

    /// What the head's layers read of an N x H x W x C map. Nothing in this step learns.
    pub fn features(&self, kernels: &dyn Kernels, map: &Tensor) -> Result<Tensor> {
        match self.kind {
            HeadKind::Book => kernels.concat_pool(map),
            HeadKind::Linear => {
                Ok(Tensor::cat(&[kernels.concat_pool(map)?, place::moments(map)?], 1)?)
            }
            HeadKind::SoftArgmax => Ok(map.clone()),
        }
    }

    /// The shape of one image's [`Self::features`], from a map of so many `cells` and `channels`.
    pub fn feature_shape(&self, cells: Size, channels: usize) -> Vec<usize> {
        match self.kind {
            HeadKind::Book => vec![2 * channels],
            HeadKind::Linear => vec![4 * channels],
            HeadKind::SoftArgmax => vec![cells.height, cells.width, channels],
        }
    }

    /// The dropout of one step on `count` images: a mask for each layer, or for none.
    pub fn masks(&self, count: usize, generator: &mut Generator) -> Result<Vec<Tensor>> {
        self.layers.iter().filter_map(|layer| layer.mask(count, generator).transpose()).collect()
    }

    /// N x outputs. With [`Self::masks`], it is training.
    pub fn forward(
        &self,
        kernels: &dyn Kernels,
        features: &Tensor,
        masks: Option<&[Tensor]>,
    ) -> Result<Tensor> {
        match self.kind {
            HeadKind::Book | HeadKind::Linear => {
                Ok(self.apply(kernels, features, masks)?.contiguous()?)
            }
            HeadKind::SoftArgmax => soft_argmax::points(&self.votes(kernels, features)?),
        }
    }

    /// Sets the gradients of the head's parameters, and returns the loss and the other gradients.
    pub fn learn(
        &mut self,
        kernels: &dyn Kernels,
        features: &Tensor,
        masks: &[Tensor],
        loss: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<(Tensor, GradStore)> {
        let loss = loss(&self.forward(kernels, features, Some(masks))?)?;
        let mut gradients = loss.backward()?;
        for parameter in self.parameters_mut() {
            parameter.gradient = gradients.remove(&parameter.value);
        }
        Ok((loss, gradients))
    }

    /// [`Self::learn`] from a map. Returns the loss and the map's gradient.
    pub fn learn_through(
        &mut self,
        kernels: &dyn Kernels,
        map: Tensor,
        masks: &[Tensor],
        loss: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let features = Var::from_tensor(&self.features(kernels, &map)?)?;
        let (loss, mut gradients) = self.learn(kernels, &features, masks, loss)?;
        let gradient = gradients.remove(&features).context("the loss ignores the model")?;
        let gradient = match self.kind {
            HeadKind::Book => kernels.concat_pool_gradient(map, &features, &gradient)?,
            HeadKind::Linear => {
                let (features, gradient) = (features.detach().chunk(2, 1)?, gradient.chunk(2, 1)?);
                let of_moments = place::moments_backward(&map, &gradient[1])?;
                (kernels.concat_pool_gradient(map, &features[0], &gradient[0])? + of_moments)?
            }
            HeadKind::SoftArgmax => gradient.contiguous()?,
        };
        Ok((loss, gradient))
    }

    /// How much each cell of the map speaks for the outputs that `direction` weighs: N x H x W.
    /// It is Grad-CAM for a head that pools, and the largest share of any point's vote otherwise.
    pub fn evidence(
        &self,
        kernels: &dyn Kernels,
        map: &Tensor,
        direction: &Tensor,
    ) -> Result<Tensor> {
        if self.kind == HeadKind::SoftArgmax {
            return Ok(soft_argmax::shares(&self.votes(kernels, map)?)?.max(3)?.detach());
        }
        let features = Var::from_tensor(&self.features(kernels, map)?)?;
        let gradients =
            (self.forward(kernels, &features, None)? * direction)?.sum_all()?.backward()?;
        let gradient = gradients.get(&features).context("the outputs ignore the map")?;
        let (count, height, width, channels) = map.dims4()?;
        // N x cells x the parts of the features: largest, mean, and for a linear head x and y.
        let gradient = gradient.contiguous()?.reshape((count, (), channels))?;
        let parts = map.flatten(1, 2)?.matmul(&gradient.t()?)?;
        let centres = place::centres(map)?;
        let weights =
            Tensor::cat(&[centres.ones_like()?, centres], 0)?.narrow(0, 0, parts.dim(2)?)?;
        Ok(parts.broadcast_mul(&weights.t()?)?.sum(2)?.reshape((count, height, width))?.relu()?)
    }

    /// The layers applied to each cell of a map.
    fn votes(&self, kernels: &dyn Kernels, map: &Tensor) -> Result<Tensor> {
        let (count, height, width, _) = map.dims4()?;
        Ok(self.apply(kernels, &map.flatten_to(2)?, None)?.reshape((count, height, width, ()))?)
    }

    /// The layers applied to each row.
    fn apply(
        &self,
        kernels: &dyn Kernels,
        rows: &Tensor,
        masks: Option<&[Tensor]>,
    ) -> Result<Tensor> {
        let mut values = rows.t()?;
        for (index, layer) in self.layers.iter().enumerate() {
            let input = if index == 0 { values } else { values.relu()? };
            values = layer.forward(
                kernels,
                &input,
                masks.is_some(),
                masks.and_then(|all| all.get(index)),
            )?;
        }
        Ok(values.t()?)
    }

    pub fn norms(&self) -> impl Iterator<Item = &Norm> {
        self.layers.iter().flat_map(|layer| &layer.norm)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.layers.iter().flat_map(Layer::parameters)
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.layers.iter_mut().flat_map(Layer::parameters_mut)
    }
}
