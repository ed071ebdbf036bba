//! Batch normalisation's arithmetic per channel. The passes over the pixels belong to
//! [`super::source`] and [`super::sink`].

use anyhow::Result;
use candle_core::{Device, Tensor};

use super::planes::Row;
use super::source::{Affine, Mix};
use crate::kernels::{BatchNorm, host};

/// The mean and the deviation that each channel is normalised by.
pub struct Statistics(Vec<Channel>);

struct Channel {
    mean: f64,
    /// The reciprocal of the standard deviation.
    rstd: f64,
    /// `rstd` times the learned scale.
    gain: f64,
}

impl Statistics {
    fn new(norm: &BatchNorm, moments: impl Iterator<Item = (f64, f64)>) -> Result<Self> {
        let channels =
            moments.zip(norm.scale.value.to_vec1::<f32>()?).map(|((mean, variance), scale)| {
                let rstd = (variance + BatchNorm::EPSILON).sqrt().recip();
                Channel { mean, rstd, gain: rstd * f64::from(scale) }
            });
        Ok(Self(channels.collect()))
    }

    pub fn running(norm: &BatchNorm) -> Result<Self> {
        let moments = norm
            .running_mean
            .to_vec1::<f32>()?
            .into_iter()
            .zip(norm.running_variance.to_vec1::<f32>()?);
        Self::new(norm, moments.map(|(mean, variance)| (mean.into(), variance.into())))
    }

    /// `sums` has each channel's sum over `count` values, and that of their squares. This also
    /// moves the running statistics.
    pub fn of_batch(norm: &BatchNorm, sums: &[[f64; 3]], count: usize) -> Result<Self> {
        let moments = sums.iter().map(|[sum, squares, _]| {
            let mean = sum / count as f64;
            (mean, (squares / count as f64 - mean * mean).clamp(0.0, f64::INFINITY))
        });
        let blend = |running: &Tensor, batch: &mut dyn Iterator<Item = f64>| {
            host::write(running, |running| {
                for (running, batch) in running.iter_mut().zip(batch) {
                    *running += (BatchNorm::MOMENTUM * (batch - f64::from(*running))) as f32;
                }
                Ok(())
            })
        };
        let unbiasing = BatchNorm::unbiasing(count);
        blend(&norm.running_mean, &mut moments.clone().map(|(mean, _)| mean))?;
        blend(
            &norm.running_variance,
            &mut moments.clone().map(|(_, variance)| variance * unbiasing),
        )?;
        Self::new(norm, moments)
    }

    pub fn affine(&self, norm: &BatchNorm, relu: bool) -> Result<Affine> {
        let shifts = self.0.iter().zip(norm.shift.value.to_vec1::<f32>()?);
        Ok(Affine {
            scale: Row::split(self.0.iter().map(|channel| channel.gain as f32)),
            shift: Row::split(
                shifts.map(|(channel, shift)| {
                    (f64::from(shift) - channel.mean * channel.gain) as f32
                }),
            ),
            floor: if relu { 0.0 } else { Affine::NO_FLOOR },
        })
    }

    /// Sets the gradients of the scale and shift, from the sums over `count` pixels of the output's
    /// gradient `g` and of `g * z`, where `z` is what was normalised.
    ///
    /// Returns the mix of `z` and `g` that is the gradient of `z`.
    pub fn backward(&self, norm: &mut BatchNorm, sums: &[[f64; 3]], count: usize) -> Result<Mix> {
        // Pinned statistics do not depend on the batch, so no gradient flows through them.
        let part = if norm.pinned { 0.0 } else { 1.0 / count as f64 };
        let channels = self.0.iter().zip(sums).map(|(channel, &[of_shift, products, _])| {
            let of_scale = (products - channel.mean * of_shift) * channel.rstd;
            let slope = -channel.gain * channel.rstd * of_scale * part;
            let offset = -channel.gain * of_shift * part - slope * channel.mean;
            [of_scale, of_shift, slope, offset, channel.gain].map(|value| value as f32)
        });
        let channels: Vec<_> = channels.collect();
        let column = |index: usize| channels.iter().map(move |channel| channel[index]);
        norm.scale.gradient = Some(Tensor::from_iter(column(0), &Device::Cpu)?);
        norm.shift.gradient = Some(Tensor::from_iter(column(1), &Device::Cpu)?);
        Ok(Mix {
            factors: [Row::split(column(2)), Row::split(column(4))],
            offset: Row::split(column(3)),
        })
    }
}
