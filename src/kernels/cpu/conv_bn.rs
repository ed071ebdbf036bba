//! A convolution with its BatchNorm, in both directions.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::activation::{Activation, FeatureMaps, MapGradient, Tape};
use super::filter::Direction;
use super::isa::Isa;
use super::norm::Statistics;
use super::planes::{Planes, Shape};
use super::sink::{Finish, Sink, Totals};
use super::source::{Affine, Source, Term};
use super::{Cpu, max_pool};
use crate::kernels::{ConvBn, Gradient, Gradients, Map, Pass, Phase, Upstream};

impl<I: Isa, Q: Isa<Simd = I::Simd>> Cpu<I, Q> {
    pub(super) fn conv_bn_forward(
        &mut self,
        conv_bn: &ConvBn,
        input: &Map,
        skip: Option<&Map>,
    ) -> Result<Map> {
        let added = skip.map(FeatureMaps::of).transpose()?.map(FeatureMaps::term);
        if self.convolutions.phase() == Phase::Infer {
            return self.infer(conv_bn, input, added);
        }
        let (convolved, sums) = self.convolve(conv_bn, input, Finish::Measure)?;
        let statistics = match conv_bn.norm.pinned {
            true => Statistics::running(&conv_bn.norm)?,
            false => Statistics::of_batch(&conv_bn.norm, &sums, convolved.shape.pixels())?,
        };
        let convolved = Arc::new(convolved);
        let affine = statistics.affine(&conv_bn.norm, conv_bn.relu)?;
        let (planes, pending, winners) = if conv_bn.pool {
            let pooled = self.max_pool(conv_bn, &convolved, &affine);
            (Arc::new(pooled.values), Some(affine), pooled.winners)
        } else if let Some(added) = added {
            let mut sum = Planes::new(&self.pool, convolved.shape);
            let add = || Source::Sum(&convolved, &affine, added).write_to(self.isa, &mut sum);
            self.profile.time(conv_bn, Pass::Add, 0, add);
            (Arc::new(sum), None, None)
        } else {
            (convolved.clone(), Some(affine), None)
        };
        let input = input.clone();
        let skip = skip.cloned();
        let tape = Some(Tape { input, convolved, statistics, relu: conv_bn.relu, skip, winners });
        Ok(FeatureMaps { planes, pending, tape }.into_map())
    }

    pub(super) fn conv_bn_backward(
        &mut self,
        conv_bn: &mut ConvBn,
        output: &Map,
        gradient: Gradient,
        upstream: Upstream,
    ) -> Result<Gradients> {
        let tape = FeatureMaps::<I::Element>::of(output)?.tape()?;
        let MapGradient { mut planes, sums } = gradient.open::<MapGradient<I::Element>>();
        let pixels = tape.convolved.shape.pixels();
        let mix = tape.statistics.backward(&mut conv_bn.norm, &sums, pixels)?;
        let skip = tape.skip.is_some().then(|| {
            let sums = sums.iter().map(|&[sum, _, shortcut]| [sum, shortcut, 0.0]).collect();
            Gradient::new(MapGradient { planes: planes.clone(), sums })
        });
        if let Some(winners) = &tape.winners {
            let mut unpooled = Planes::new(&self.pool, tape.convolved.shape);
            self.profile.time(conv_bn, Pass::Pool, 0, || {
                max_pool::backward(self.isa, &planes, winners, &mut unpooled)
            });
            planes = Arc::new(unpooled);
        }
        let source = Source::Mix([&tape.convolved, &planes], &mix);

        if self.convolutions.phase() == Phase::Unfrozen {
            let input = tape.input.open::<Activation<I::Element>>().source();
            let out = self.profile.time(conv_bn, Pass::WeightGradient, pixels, || {
                self.convolutions.weight_gradient(conv_bn, input, source)
            })?;
            conv_bn.weight.gradient = Some(out);
        }

        let (share, whole) = match upstream {
            Upstream::Nothing => return Ok(Gradients { input: None, skip }),
            Upstream::Share => (None, false),
            Upstream::Whole(share) => (share, true),
        };
        let input = FeatureMaps::of(&tape.input)?;
        let finish = if whole { input.gradient(share.is_some())? } else { Finish::Store };
        let mut planes = match share {
            Some(share) => Arc::into_inner(share.open::<MapGradient<I::Element>>().planes)
                .context("a share of a gradient is still in use")?,
            None => Planes::new(&self.pool, input.planes.shape),
        };
        let sink = Sink::new(&mut planes, finish);
        let sums = self.profile.time(conv_bn, Pass::DataGradient, pixels, || {
            self.convolutions.convolve(conv_bn, Direction::Backward, source, sink)
        })?;
        let input = Some(Gradient::new(MapGradient { planes: Arc::new(planes), sums }));
        Ok(Gradients { input, skip })
    }

    /// Returns the result, and the sums that `finish` takes of it.
    fn convolve(
        &mut self,
        conv_bn: &ConvBn,
        input: &Map,
        finish: Finish<I::Element>,
    ) -> Result<(Planes<I::Element>, Totals)> {
        let source = input.open::<Activation<I::Element>>().source();
        let size = conv_bn.conv.output_size(source.shape().size);
        let shape = Shape { size, channels: conv_bn.conv.outputs, ..source.shape() };
        let mut result = Planes::new(&self.pool, shape);
        let sink = Sink::new(&mut result, finish);
        let convolve = || self.convolutions.convolve(conv_bn, Direction::Forward, source, sink);
        let sums = self.profile.time(conv_bn, Pass::Forward, shape.pixels(), convolve)?;
        Ok((result, sums))
    }

    fn max_pool(
        &mut self,
        conv_bn: &ConvBn,
        input: &Planes<I::Element>,
        affine: &Affine,
    ) -> max_pool::Pooled<I::Element> {
        let remember = self.convolutions.phase() == Phase::Unfrozen;
        self.profile.time(conv_bn, Pass::Pool, 0, || {
            max_pool::forward(self.isa, &self.pool, input, affine, remember)
        })
    }

    /// The statistics are known beforehand, so the whole layer is one pass.
    fn infer(
        &mut self,
        conv_bn: &ConvBn,
        input: &Map,
        skip: Option<Term<I::Element>>,
    ) -> Result<Map> {
        let affine = Statistics::running(&conv_bn.norm)?.affine(&conv_bn.norm, conv_bn.relu)?;
        let (planes, pending) = if conv_bn.pool {
            let (convolved, _) = self.convolve(conv_bn, input, Finish::Store)?;
            (self.max_pool(conv_bn, &convolved, &affine).values, Some(affine))
        } else {
            (self.convolve(conv_bn, input, Finish::Activate(&affine, skip))?.0, None)
        };
        Ok(FeatureMaps { planes: Arc::new(planes), pending, tape: None }.into_map())
    }
}
