//! 95% intervals for metrics.
//!
//! A validation set shows only the mistakes that it happens to hold. So each kind of interval
//! allows for a group of images that is worse than any it has, and none has a width of 0.

use std::array;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bootstrap::{LANES, Resamples, Weights};
use super::statistics::{Z, student, variance};
use super::{Groups, Metrics};

/// What the imagined groups of a share weigh, one all right and one all wrong, in real groups.
const IMAGINED_WEIGHT: f64 = 0.5;
/// An imagined group's squared distance from the mean error, in squares of that mean.
const IMAGINED_SPREAD: f64 = 10.0;
/// Images that understate a long-tailed error understate its spread too. Simulations need this
/// much more than Student's t.
const TAIL_ALLOWANCE: f64 = 1.12;

/// An error that two or three groups cannot pin down to this factor gets no interval.
const MOST_FACTOR: f64 = 1000.0;

/// `[low, high]` for each metric that has an interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intervals(BTreeMap<String, [f64; 2]>);

impl<'a> FromIterator<(&'a str, [f64; 2])> for Intervals {
    fn from_iter<I: IntoIterator<Item = (&'a str, [f64; 2])>>(intervals: I) -> Self {
        Self(intervals.into_iter().map(|(name, ends)| (name.to_owned(), ends)).collect())
    }
}

impl Intervals {
    pub fn get(&self, name: &str) -> Option<[f64; 2]> {
        self.0.get(name).copied()
    }

    pub(super) fn insert(&mut self, name: &str, ends: [f64; 2]) {
        self.0.insert(name.into(), ends);
    }

    /// Gives intervals for errors and R². `measure` gives the metrics of `estimate` in each of
    /// [`LANES`] resamples. An error is skewed and cannot be negative, so its interval is a factor
    /// each way.
    pub(super) fn of_errors(
        groups: Option<&Groups>,
        estimate: &Metrics,
        measure: impl Fn(&Weights) -> [Metrics; LANES] + Sync,
    ) -> Self {
        let Some(groups) = groups else { return Self::default() };
        let resamples = Resamples::draw(groups, measure);
        let count = groups.effective_count();
        let interval = |(name, value)| {
            let scale = ErrorScale::of(name);
            let error = scale.to_mean(value);
            // An error of exactly 0 has no size to take a factor of.
            if error <= 0.0 {
                return None;
            }
            let logs =
                resamples.values(name).map(|value| scale.to_mean(value).max(1e-9 * error).ln());
            // The resamples' weights understate a variance by this factor.
            let seen = variance(&logs.collect::<Vec<_>>()) * (count + 1.0) / (count - 1.0).max(1.0);
            let deviation = (seen + IMAGINED_SPREAD / count.powi(2)).sqrt();
            let factor = (TAIL_ALLOWANCE * student(count) * deviation).exp();
            let [a, b] = [error / factor, error * factor].map(|end| scale.to_metric(end));
            (factor < MOST_FACTOR).then_some((name, [a.min(b), a.max(b)]))
        };
        estimate.iter().filter_map(interval).collect()
    }

    /// Gives intervals for errors that are means. Each of `parts` has an image, how many of the
    /// terms are its own, and their means.
    pub(super) fn of_mean_errors(
        groups: Option<&Groups>,
        estimate: &Metrics,
        parts: impl Iterator<Item = (usize, usize, Metrics)>,
    ) -> Self {
        let parts: Vec<_> = groups.map(|_| parts.collect()).unwrap_or_default();
        Self::of_errors(groups, estimate, |weights| {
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

/// How a metric stands to the mean of positive terms behind it.
#[derive(Clone, Copy)]
enum ErrorScale {
    Mean,
    Root,
    Complement,
}

impl ErrorScale {
    fn of(name: &str) -> Self {
        match name {
            "rmse" => Self::Root,
            "r2" => Self::Complement,
            _ => Self::Mean,
        }
    }

    fn to_mean(self, metric: f64) -> f64 {
        match self {
            Self::Mean => metric,
            Self::Root => metric * metric,
            Self::Complement => 1.0 - metric,
        }
    }

    fn to_metric(self, mean: f64) -> f64 {
        match self {
            Self::Root => mean.sqrt(),
            _ => self.to_mean(mean),
        }
    }
}

/// One image's part in a share.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub image: usize,
    pub weight: f64,
    /// The share of the image's answers that are right, from 0 to 1.
    pub success: f64,
}

impl Trial {
    pub fn plain(image: usize, is_right: bool) -> Self {
        Self { image, weight: 1.0, success: is_right.into() }
    }
}

/// Wilson's interval for the weighted mean of `trials`, of which there is at least one. They count
/// as that many independent ones as would vary as much as their groups do.
pub(super) fn of_share(groups: &Groups, trials: impl Iterator<Item = Trial>) -> [f64; 2] {
    let mut by_group = BTreeMap::<_, [f64; 2]>::new();
    for Trial { image, weight, success } in trials {
        let [total, right] = by_group.entry(groups.of_image()[image]).or_default();
        *total += weight;
        *right += weight * success;
    }
    let sum = |term: &dyn Fn([f64; 2]) -> f64| by_group.values().copied().map(term).sum::<f64>();
    let total = sum(&|[total, _]| total);
    let right = sum(&|[_, right]| right);
    let typical = sum(&|[total, _]| total * total) / total;

    let imagined = IMAGINED_WEIGHT * typical;
    let centre = (right + imagined) / (total + 2.0 * imagined);
    let squares = sum(&|[total, right]| (right - centre * total).powi(2))
        + imagined * typical * (centre.powi(2) + (1.0 - centre).powi(2));
    // For images that stand alone and weigh the same, this is their number.
    let count = centre * (1.0 - centre) * total * (total + 2.0 * imagined) / squares;
    // Groups count as more than one trial each only by a variance that is itself an estimate.
    let least = total / typical;
    wilson(right / total, (count * (Z / student(least)).powi(2)).max(count.min(least)))
}

/// Wilson's interval for `share` of `count` trials. With the correction for continuity it covers
/// 95% at every count, as the plain one does only on average.
pub(super) fn wilson(share: f64, count: f64) -> [f64; 2] {
    [-1.0, 1.0].map(|side| {
        let corrected = share + side * 0.5 / count;
        if corrected <= 0.0 || corrected >= 1.0 {
            return corrected.clamp(0.0, 1.0);
        }
        let root = (count * corrected * (1.0 - corrected) + Z * Z / 4.0).sqrt();
        (count * corrected + Z * Z / 2.0 + side * Z * root) / (count + Z * Z)
    })
}
