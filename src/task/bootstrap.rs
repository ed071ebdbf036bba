//! 95% intervals for metrics, by the Bayesian bootstrap.
//!
//! A resample gives each group of images an exponential weight. Unlike drawing with replacement,
//! that never loses a rare label's only image, and no ranking needs to be sorted again.

use std::array;
use std::collections::BTreeMap;

use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Groups, Metrics};
use crate::random::{Purpose, generator};

/// So many resamples are measured at once, side by side in vector registers.
pub(super) const LANES: usize = 32;
const RESAMPLES: usize = 16 * LANES;
/// The share of the resamples beyond each end of an interval.
const TAIL: f64 = 0.025;

/// `[low, high]` for each metric that has an interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intervals(BTreeMap<String, [f64; 2]>);

impl Intervals {
    pub fn get(&self, name: &str) -> Option<[f64; 2]> {
        self.0.get(name).copied()
    }

    /// `measure` gives the metrics of `estimate` in each of [`LANES`] resamples. There are no
    /// intervals without `groups`, or for one image.
    pub(super) fn new(
        groups: Option<&Groups>,
        estimate: &Metrics,
        measure: impl Fn(&Weights) -> [Metrics; LANES] + Sync,
    ) -> Self {
        let Some(groups) = groups.filter(|groups| groups.count() > 1) else {
            return Self::default();
        };
        let resamples: Vec<_> = (0..RESAMPLES / LANES)
            .into_par_iter()
            .flat_map_iter(|block| measure(&Weights::draw(groups, block)))
            .collect();
        let interval = |(name, estimate): (&str, f64)| {
            let values = resamples.iter().filter_map(|metrics| metrics.get(name));
            let (least, most) = Metrics::bounds(name);
            let ends = reach(values.collect()).map(|reach| reach * widening(groups.count()));
            (name.to_owned(), ends.map(|reach| (estimate + reach).clamp(least, most)))
        };
        Self(estimate.iter().map(interval).collect())
    }

    /// For metrics that are means. `parts` has an image, how many of the terms are its own, and
    /// their means.
    pub(super) fn of_means(
        groups: Option<&Groups>,
        estimate: &Metrics,
        parts: impl Iterator<Item = (usize, usize, Metrics)>,
    ) -> Self {
        let parts: Vec<_> = groups.map(|_| parts.collect()).unwrap_or_default();
        Self::new(groups, estimate, |weights| {
            let total = |figure: &dyn Fn(&Metrics) -> f64| {
                let terms = parts.iter();
                weights.sum(terms.map(|(image, count, own)| (*image, *count as f64 * figure(own))))
            };
            let terms = total(&|_| 1.0);
            let totals: Vec<_> = (estimate.iter())
                .map(|(name, _)| (name, total(&|own| own.get(name).unwrap_or(0.0))))
                .collect();
            array::from_fn(|lane| {
                Metrics::new(totals.iter().map(|(name, total)| (*name, total[lane] / terms[lane])))
            })
        })
    }
}

/// How far `values` reach below and above their median. They are not taken as they lie, because
/// a mean over many rare labels shifts under resampling by more than it spreads.
fn reach(mut values: Vec<f64>) -> [f64; 2] {
    values.sort_unstable_by(f64::total_cmp);
    let quantile = |share: f64| values[(share * values.len() as f64) as usize];
    [TAIL, 1.0 - TAIL].map(|share| quantile(share) - quantile(0.5))
}

/// Few groups understate their own spread. This makes the interval of a mean Student's: the
/// first factor is the series of t / z at 97.5%, and the second undoes the weights' narrowing.
fn widening(groups: usize) -> f64 {
    let freedom = (groups - 1) as f64;
    (1.0 + 1.21 / freedom + 1.44 / freedom.powi(2)) * (1.0 + 2.0 / freedom).sqrt()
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
    /// The same in every resample.
    pub(super) fn fixed(weights: impl Iterator<Item = f32>) -> Self {
        Self(weights.map(|weight| [weight; LANES]).collect())
    }
}
