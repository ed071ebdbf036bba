//! The Bayesian bootstrap.
//!
//! A resample gives each group of images an exponential weight. Unlike drawing with replacement,
//! that never loses a rare label's only image, and no ranking needs to be sorted again.

use std::array;

use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;

use super::statistics::student;
use super::{Groups, Metrics};
use crate::random::{Purpose, generator};

/// This many resamples are measured at once, side by side in vector registers.
pub(super) const LANES: usize = 32;
const RESAMPLES: usize = 16 * LANES;
/// The share of the resamples beyond each end of an interval.
const TAIL: f64 = 0.025;

/// The metrics of each resample.
pub(super) struct Resamples {
    metrics: Vec<Metrics>,
    groups: f64,
}

impl Resamples {
    /// `measure` gives the metrics in each of [`LANES`] resamples.
    pub fn draw(groups: &Groups, measure: impl Fn(&Weights) -> [Metrics; LANES] + Sync) -> Self {
        let blocks = (0..RESAMPLES / LANES).into_par_iter();
        let metrics = blocks.flat_map_iter(|block| measure(&Weights::draw(groups, block)));
        Self { metrics: metrics.collect(), groups: groups.count() as f64 }
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = f64> {
        self.metrics.iter().filter_map(move |metrics| metrics.get(name))
    }

    /// How far a metric's 95% interval reaches below and above it. That is measured from the
    /// resamples' median, because a mean over many rare labels shifts by more than it spreads.
    pub fn reach(&self, name: &str) -> [f64; 2] {
        let mut values: Vec<_> = self.values(name).collect();
        values.sort_unstable_by(f64::total_cmp);
        let quantile = |share: f64| values[(share * values.len() as f64) as usize];
        // Few groups understate their own spread, and the weights narrow it further.
        let widening = student(self.groups) / student(f64::INFINITY)
            * ((self.groups + 1.0) / (self.groups - 1.0)).sqrt();
        [TAIL, 1.0 - TAIL].map(|share| widening * (quantile(share) - quantile(0.5)))
    }
}

/// Each image's weight in each of [`LANES`] resamples.
pub(super) struct Weights(Vec<[f32; LANES]>);

impl Weights {
    /// The seed is fixed, so that every command gives the same interval for the same outputs.
    fn draw(groups: &Groups, block: usize) -> Self {
        let mut random = generator(0, Purpose::Bootstrap, [block as u64, 0]);
        let of_group: Vec<[f32; LANES]> =
            (0..groups.count()).map(|_| array::from_fn(|_| random.sample(Exp1))).collect();
        Self(groups.of_image().iter().map(|&group| of_group[group]).collect())
    }

    /// The weight of `images` together.
    #[inline]
    pub(super) fn total(&self, images: impl Iterator<Item = usize>) -> [f32; LANES] {
        let mut totals = [0.0; LANES];
        for image in images {
            for (total, weight) in totals.iter_mut().zip(&self.0[image]) {
                *total += weight;
            }
        }
        totals
    }

    /// The weighted sum of `terms`, each with its image.
    pub(super) fn sum(&self, terms: impl Iterator<Item = (usize, f64)>) -> [f64; LANES] {
        let mut sums = [0.0; LANES];
        for (image, term) in terms {
            for (sum, &weight) in sums.iter_mut().zip(&self.0[image]) {
                *sum += f64::from(weight) * term;
            }
        }
        sums
    }
}

#[cfg(test)]
impl Weights {
    /// Gives every resample the same `weights`.
    pub(super) fn fixed(weights: impl Iterator<Item = f32>) -> Self {
        Self(weights.map(|weight| [weight; LANES]).collect())
    }
}
