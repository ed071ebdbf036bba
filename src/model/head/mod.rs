//! The heads, in ordinary candle under autograd.

mod dense;
mod heat_map;
mod place;
mod soft_argmax;

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{Device, Tensor, Var};
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};

use super::body::{Body, Output};
use crate::kernels::{BatchNorm, Kernels, Parameter};
use crate::random::Generator;
use crate::size::Size;
use dense::Dense;
use heat_map::HeatMaps;
pub use heat_map::REACH;
pub use place::cell_centres;

/// Takes outputs and targets to the loss. It must be the same in all of an optimiser's steps.
pub type Loss<'a> = dyn Fn(&Tensor, &Tensor) -> Result<Tensor> + Sync + 'a;

/// The width between the book's two layers.
const HIDDEN: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// The largest and the mean value of each channel, then two layers with a ReLU between them.
    #[default]
    Book,
    /// One layer, which starts at the best constant answer. It reads the book's pooling, the place
    /// where each channel is active, and a transformer's summaries.
    Linear,
    /// For points: each cell of the map votes for a position.
    SoftArgmax,
    /// For points: the cells around a heat map's peak vote, and their heat is the confidence.
    HeatMap,
}

impl HeadKind {
    /// Whether it reads the whole map to find points, where the others pool it.
    pub fn finds_points(self) -> bool {
        matches!(self, Self::SoftArgmax | Self::HeatMap)
    }
}

impl fmt::Display for HeadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a head reads and gives.
#[derive(Clone, Copy)]
pub struct Widths {
    /// The channels of the body's map.
    pub channels: usize,
    /// How many [`Output::summaries`] the body gives.
    pub summaries: usize,
    pub outputs: usize,
}

impl Widths {
    pub(super) fn of(body: &Body, outputs: usize) -> Self {
        Self { channels: body.channels(), summaries: body.summaries(), outputs }
    }
}

/// Some of a linear head's features.
pub struct FeatureGroup {
    pub features: Range<usize>,
    /// A solved probe starts its search for the group's weight from this.
    pub usual_weight: f32,
    /// Whether the group is the last block's account of what the image shows. The other groups say
    /// where it shows it, or come from earlier blocks.
    pub is_final: bool,
}

/// Keeps a summary of zeros from a division by zero.
pub const SUMMARY_EPSILON: f64 = 1e-12;

/// The parts that a linear head pools from the map: largest, mean, and weighted by x and by y.
const POOLED: usize = 4;

pub struct Head {
    kind: HeadKind,
    channels: usize,
    /// How many of the body's summaries it reads: all or none.
    summaries: usize,
    /// A ReLU stands between any two of these.
    layers: Vec<Dense>,
}

impl Head {
    pub fn new(
        kind: HeadKind,
        Widths { channels, summaries, outputs }: Widths,
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let layer = match kind {
            HeadKind::Book => {
                return Self::book([2 * channels, HIDDEN, outputs], [0.25, 0.5], source, device);
            }
            // It has no BatchNorm: good weights have channels that are nearly always zero, and
            // dividing by their deviation makes the rare image that lights one an outlier.
            HeadKind::Linear => {
                Dense::affine((POOLED + summaries) * channels, outputs, source, device)?
            }
            HeadKind::SoftArgmax => {
                ensure!(outputs.is_multiple_of(2), "a soft-argmax head gives only points");
                Dense::affine(channels, soft_argmax::VOTE * outputs / 2, source, device)?
            }
            HeadKind::HeatMap => {
                ensure!(
                    outputs.is_multiple_of(3),
                    "a heat-map head gives only points and confidences"
                );
                Dense::affine(channels, outputs, source, device)?
            }
        };
        let summaries = if kind == HeadKind::Linear { summaries } else { 0 };
        Ok(Self { kind, channels, summaries, layers: vec![layer] })
    }

    pub fn book(
        widths: [usize; 3],
        dropouts: [f32; 2],
        source: &VarBuilder,
        device: &Device,
    ) -> Result<Self> {
        let layers = (1..).zip(widths.windows(2)).zip(dropouts).map(|((number, pair), dropout)| {
            Dense::normalised(number, pair[0], pair[1], dropout, source, device)
        });
        Ok(Self {
            kind: HeadKind::Book,
            channels: widths[0] / 2,
            summaries: 0,
            layers: layers.collect::<Result<_>>()?,
        })
    }

    /// Makes a fresh linear head answer `prior` to every image. It leaves any other head as it is.
    pub fn start_at(&mut self, prior: &[f32]) -> Result<()> {
        match self.kind {
            HeadKind::Linear => self.layers[0].set_bias(prior),
            _ => Ok(()),
        }
    }

    /// Gives a linear head these weights and this bias.
    pub fn set(&mut self, weight: &Tensor, bias: &[f32]) -> Result<()> {
        ensure!(self.kind == HeadKind::Linear, "only a linear head can be solved");
        self.layers[0].set_weight(weight)?;
        self.layers[0].set_bias(bias)
    }

    /// The parts of a linear head's features.
    pub fn feature_groups(&self) -> Vec<FeatureGroup> {
        let group = |parts: Range<usize>, usual_weight, is_final| FeatureGroup {
            features: parts.start * self.channels..parts.end * self.channels,
            usual_weight,
            is_final,
        };
        let mut groups =
            vec![group(0..1, 0.3, true), group(1..2, 0.5, true), group(2..POOLED, 0.01, false)];
        let class = POOLED + self.summaries - 1;
        groups.extend((POOLED..class).map(|part| group(part..part + 1, 0.1, false)));
        groups.extend((self.summaries > 0).then(|| group(class..class + 1, 1.0, true)));
        groups
    }

    /// Pools a body's output into the features that the head's layers read. This step has no
    /// parameters.
    pub fn features(&self, kernels: &dyn Kernels, output: &Output) -> Result<Tensor> {
        self.join(&self.pool(kernels, &output.map)?, &output.summaries)
    }

    /// The features that come from an N x H x W x C map.
    fn pool(&self, kernels: &dyn Kernels, map: &Tensor) -> Result<Tensor> {
        match self.kind {
            HeadKind::Book => kernels.concat_pool(map),
            HeadKind::Linear => {
                Ok(Tensor::cat(&[kernels.concat_pool(map)?, place::moments(map)?], 1)?)
            }
            HeadKind::SoftArgmax | HeadKind::HeatMap => Ok(map.clone()),
        }
    }

    /// Appends the summaries that it reads. Each is scaled to a mean square of 1, since the residual
    /// stream's own scale differs from one depth to the next.
    fn join(&self, pooled: &Tensor, summaries: &[Tensor]) -> Result<Tensor> {
        let mut parts = vec![pooled.clone()];
        for summary in &summaries[..self.summaries] {
            parts
                .push(summary.broadcast_div(
                    &(summary.sqr()?.mean_keepdim(1)? + SUMMARY_EPSILON)?.sqrt()?,
                )?);
        }
        Ok(Tensor::cat(&parts, 1)?)
    }

    /// Returns unit vectors made of the map's mean and, if the head reads one, the class token. The
    /// two weigh the same.
    pub fn embedding(&self, features: &Tensor) -> Result<Tensor> {
        let normalise = |rows: Tensor| {
            rows.broadcast_div(&(rows.sqr()?.sum_keepdim(1)? + SUMMARY_EPSILON)?.sqrt()?)
        };
        let part = |index: usize| features.narrow(1, index * self.channels, self.channels);
        let mut parts = vec![normalise(match self.kind {
            HeadKind::Book | HeadKind::Linear => part(1)?,
            HeadKind::SoftArgmax | HeadKind::HeatMap => features.flatten(1, 2)?.mean(1)?,
        })?];
        if self.summaries > 0 {
            parts.push(normalise(part(POOLED + self.summaries - 1)?)?);
        }
        Ok(normalise(Tensor::cat(&parts, 1)?.contiguous()?)?)
    }

    /// The shape of one image's [`Self::features`], from a map of so many `cells`.
    pub fn feature_shape(&self, cells: Size) -> Vec<usize> {
        match self.kind {
            HeadKind::Book => vec![2 * self.channels],
            HeadKind::Linear => vec![(POOLED + self.summaries) * self.channels],
            HeadKind::SoftArgmax | HeadKind::HeatMap => {
                vec![cells.height, cells.width, self.channels]
            }
        }
    }

    /// Draws one step's dropout for `count` images. Either every layer has a mask or none has.
    pub fn masks(&self, count: usize, generator: &mut Generator) -> Result<Vec<Tensor>> {
        self.layers.iter().filter_map(|layer| layer.mask(count, generator).transpose()).collect()
    }

    /// Returns N x outputs. It runs in training mode if it is given [`Self::masks`].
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
            HeadKind::HeatMap => self.heat_maps(kernels, features)?.points(),
        }
    }

    /// Sets the gradients of the head's parameters, and returns the loss and the other gradients.
    pub fn learn(
        &mut self,
        kernels: &dyn Kernels,
        features: &Tensor,
        masks: &[Tensor],
        loss: &Loss,
        targets: &Tensor,
    ) -> Result<(Tensor, GradStore)> {
        let loss = if self.kind == HeadKind::HeatMap {
            let maps = self.heat_maps(kernels, features)?;
            let own = maps.loss(targets)?;
            with_gradient_of(&loss(&maps.points()?, targets)?, &own)?
        } else {
            loss(&self.forward(kernels, features, Some(masks))?, targets)?
        };
        let mut gradients = loss.backward()?;
        for parameter in self.parameters_mut() {
            parameter.gradient = gradients.remove(&parameter.value);
        }
        Ok((loss, gradients))
    }

    /// Does what [`Self::learn`] does, but from a body's output. It returns the loss and that
    /// output's gradient.
    pub fn learn_through(
        &mut self,
        kernels: &dyn Kernels,
        Output { map, summaries }: Output,
        masks: &[Tensor],
        loss: &Loss,
        targets: &Tensor,
    ) -> Result<(Tensor, Output)> {
        let track = |tensor: &Tensor| Var::from_tensor(tensor).map(Var::into_inner);
        let features = track(&self.pool(kernels, &map)?)?;
        let summaries =
            summaries[..self.summaries].iter().map(track).collect::<Result<Vec<_>, _>>()?;
        let (loss, mut gradients) =
            self.learn(kernels, &self.join(&features, &summaries)?, masks, loss, targets)?;
        let mut take =
            |tensor: &Tensor| gradients.remove(tensor).context("the loss ignores the model");
        let gradient = take(&features)?;
        let summaries = summaries.iter().map(take).collect::<Result<_>>()?;
        let gradient = match self.kind {
            HeadKind::Book => kernels.concat_pool_gradient(map, &features, &gradient)?,
            HeadKind::Linear => {
                let features = features.detach().chunk(2, 1)?;
                let gradient = gradient.chunk(2, 1)?;
                let of_moments = place::moments_backward(&map, &gradient[1])?;
                (kernels.concat_pool_gradient(map, &features[0], &gradient[0])? + of_moments)?
            }
            HeadKind::SoftArgmax | HeadKind::HeatMap => gradient.contiguous()?,
        };
        Ok((loss, Output { map: gradient, summaries }))
    }

    /// Returns N x H x W: how much each cell of the map raises the outputs that `direction` weighs.
    /// It is Grad-CAM for a head that pools, and the largest share of any point's vote otherwise.
    ///
    /// Grad-CAM cannot see a class token, which has no place. But a transformer's patches end in the
    /// same space as that token, so each is asked what the token's weights would make of it.
    pub fn saliency(
        &self,
        kernels: &dyn Kernels,
        output: &Output,
        direction: &Tensor,
    ) -> Result<Tensor> {
        let map = &output.map;
        if self.kind == HeadKind::SoftArgmax {
            return Ok(soft_argmax::shares(&self.votes(kernels, map)?)?.max(3)?.detach());
        }
        if self.kind == HeadKind::HeatMap {
            let shares = self.heat_maps(kernels, map)?.shares()?.max(0)?;
            return Ok(shares.reshape(&map.dims()[..3])?);
        }
        let features = Var::from_tensor(&self.features(kernels, output)?)?;
        let gradients =
            (self.forward(kernels, &features, None)? * direction)?.sum_all()?.backward()?;
        let gradient = gradients.get(&features).context("the outputs ignore the map")?;
        let (count, height, width, channels) = map.dims4()?;
        // The parts of the features: largest, mean, and for a linear head x and y.
        let gradient = gradient.contiguous()?.reshape((count, (), channels))?;
        let parts = gradient.dim(1)? - self.summaries;
        let centres = place::centres(map)?;
        let weights = Tensor::cat(&[centres.ones_like()?, centres], 0)?.narrow(0, 0, parts)?;
        let cells = map.flatten(1, 2)?;
        let by_part = cells.matmul(&gradient.t()?)?;
        let mut saliency =
            by_part.narrow(2, 0, parts)?.broadcast_mul(&weights.t()?)?.sum_keepdim(2)?;
        if let Some(class) = output.summaries[..self.summaries].last() {
            let scale = (class.sqr()?.mean_keepdim(1)? + SUMMARY_EPSILON)?.sqrt()?.unsqueeze(1)?;
            saliency =
                (saliency + by_part.narrow(2, by_part.dim(2)? - 1, 1)?.broadcast_div(&scale)?)?;
        }
        if !output.summaries.is_empty() {
            // Unlike a ReLU's, a token's zero does not mean that nothing is there.
            saliency = saliency.broadcast_sub(&saliency.mean_keepdim(1)?)?;
        }
        Ok(saliency.reshape((count, height, width))?.relu()?)
    }

    fn heat_maps(&self, kernels: &dyn Kernels, map: &Tensor) -> Result<HeatMaps> {
        HeatMaps::new(&self.apply(kernels, &map.flatten_to(2)?, None)?.t()?, map)
    }

    /// Applies the layers to each cell of a map.
    fn votes(&self, kernels: &dyn Kernels, map: &Tensor) -> Result<Tensor> {
        let (count, height, width, _) = map.dims4()?;
        Ok(self.apply(kernels, &map.flatten_to(2)?, None)?.reshape((count, height, width, ()))?)
    }

    /// Applies the layers to each row.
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

    pub fn norms(&self) -> impl Iterator<Item = &BatchNorm> {
        self.layers.iter().flat_map(|layer| &layer.norm)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.layers.iter().flat_map(Dense::parameters)
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.layers.iter_mut().flat_map(Dense::parameters_mut)
    }
}

/// Returns a loss that has the value of `reported`, which must have no gradient, and the gradient
/// of `descended`.
pub fn with_gradient_of(reported: &Tensor, descended: &Tensor) -> Result<Tensor> {
    Ok(((descended - descended.detach())? + reported)?)
}
