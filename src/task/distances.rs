//! The scores of points, from how far each prediction lies from its target.

use super::intervals::{Trial, of_share};
use super::statistics::mean;
use super::{Breakdown, Counts, Groups, Intervals, Metrics};
use crate::quantile::quantile;

/// A point counts as confident from this confidence up. It is the cutoff that DeepLabCut's users
/// know.
pub const CONFIDENT: f32 = 0.6;
/// The pixels of `within_5px`.
const NEAR: f64 = 5.0;

/// One prediction beside its target.
#[derive(Clone, Copy)]
pub(super) struct Miss {
    pub image: usize,
    pub point: usize,
    /// The distance in the file's pixels.
    pub pixels: f64,
    /// The mean squared error of the two coordinates, where the network's image spans [-1, 1].
    pub squared: f64,
    pub confidence: Option<f32>,
}

impl Miss {
    fn is_near(&self) -> bool {
        self.pixels <= NEAR
    }

    fn is_confident(&self) -> bool {
        self.confidence >= Some(CONFIDENT)
    }
}

/// The misses are in the order of their images.
pub(super) struct Misses(Vec<Miss>);

impl FromIterator<Miss> for Misses {
    fn from_iter<I: IntoIterator<Item = Miss>>(misses: I) -> Self {
        Self(Vec::from_iter(misses))
    }
}

impl Misses {
    /// The two means and, `in_full`, each other figure that is defined.
    pub(super) fn metrics(&self, in_full: bool) -> Metrics {
        let mut figures = means(&self.0).to_vec();
        if in_full {
            figures.extend(self.details());
        }
        Metrics::new(figures)
    }

    pub(super) fn intervals(&self, groups: &Groups) -> Intervals {
        let share = |holds: &dyn Fn(&Miss) -> bool| {
            of_share(groups, self.0.iter().map(|miss| Trial::plain(miss.image, holds(miss))))
        };
        let median = self.quantile(0.5);
        let mut intervals = mean_intervals(groups, &self.0, |misses| Metrics::new(means(misses)));
        // The median is as uncertain as the share of the misses that lie below it.
        let below = share(&|miss| Some(miss.pixels) <= median);
        if let [Some(low), Some(high)] = [below[0].min(0.5), below[1]].map(|it| self.quantile(it)) {
            intervals.insert("median_error", [low, high]);
        }
        intervals.insert("within_5px", share(&Miss::is_near));
        if self.has_confidences() {
            intervals.insert("confident", share(&Miss::is_confident));
        }
        let error = |misses: &[Miss]| Metrics::new(mean_pixels(misses).map(|it| ("error", it)));
        if let Some(ends) = mean_intervals(groups, &self.confident(), error).get("error") {
            intervals.insert("confident_error", ends);
        }
        intervals
    }

    pub(super) fn by_point(&self, names: &[String]) -> Vec<Breakdown> {
        let mut points: Vec<_> = names.iter().map(|_| Self(Vec::new())).collect();
        self.0.iter().for_each(|&miss| points[miss.point].0.push(miss));
        let row = |(name, own): (&String, Self)| {
            let mean = mean_pixels(&own.0).map(|mean| ("pixel_error", mean));
            Breakdown {
                name: name.clone(),
                metrics: Metrics::new(mean.into_iter().chain(own.details())),
                intervals: Intervals::default(),
                support: own.0.len(),
                counts: Counts::default(),
            }
        };
        names.iter().zip(points).map(row).collect()
    }

    fn details(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let share = |holds: fn(&Miss) -> bool| mean(self.0.iter().map(|it| holds(it).into()));
        let figures = [
            ("median_error", self.quantile(0.5)),
            ("within_5px", share(Miss::is_near)),
            ("confident", share(Miss::is_confident).filter(|_| self.has_confidences())),
            ("confident_error", mean_pixels(&self.confident())),
        ];
        figures.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    fn has_confidences(&self) -> bool {
        self.0.iter().any(|miss| miss.confidence.is_some())
    }

    fn confident(&self) -> Vec<Miss> {
        self.0.iter().copied().filter(Miss::is_confident).collect()
    }

    /// The least distance that `share` of them do not exceed.
    fn quantile(&self, share: f64) -> Option<f64> {
        quantile(self.0.iter().map(|miss| miss.pixels), share)
    }
}

fn means(misses: &[Miss]) -> [(&'static str, f64); 2] {
    [
        ("mse", mean(misses.iter().map(|miss| miss.squared)).unwrap_or(0.0)),
        ("pixel_error", mean_pixels(misses).unwrap_or(0.0)),
    ]
}

fn mean_pixels(misses: &[Miss]) -> Option<f64> {
    mean(misses.iter().map(|miss| miss.pixels))
}

fn mean_intervals(
    groups: &Groups,
    misses: &[Miss],
    means: impl Fn(&[Miss]) -> Metrics,
) -> Intervals {
    let images = misses.chunk_by(|a, b| a.image == b.image);
    let parts = images.map(|own| (own[0].image, own.len(), means(own)));
    Intervals::of_mean_errors(Some(groups), &means(misses), parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_is_given_overall_and_for_each_point_where_it_is_defined() {
        let rows = [(0, 1.0, 0.9), (1, 40.0, 0.1), (0, 3.0, 0.6), (1, 6.0, 0.5), (0, 5.0, 0.2)];
        let misses = Misses::from_iter(rows.into_iter().enumerate().map(
            |(index, (point, pixels, confidence))| Miss {
                image: index / 2,
                point,
                pixels,
                squared: 0.5,
                confidence: Some(confidence),
            },
        ));
        let names = ["pixel_error", "median_error", "within_5px", "confident", "confident_error"];
        let figures = |metrics: &Metrics| names.map(|name| metrics.get(name));
        let overall = misses.metrics(true);
        assert_eq!(figures(&overall), [11.0, 5.0, 0.6, 0.4, 2.0].map(Some));
        let points = misses.by_point(&["nose", "tail", "ear"].map(String::from));
        assert_eq!(
            figures(&points[1].metrics),
            [Some(23.0), Some(6.0), Some(0.0), Some(0.0), None]
        );
        assert_eq!((figures(&points[2].metrics), points[2].support), ([None; 5], 0));

        let intervals =
            Misses::from_iter((0..40).map(|image| Miss { image, ..misses.0[image % 5] }))
                .intervals(&Groups::new(0..40));
        for (name, value) in overall.iter() {
            let [low, high] = intervals.get(name).unwrap();
            assert!(low <= value && value < high, "{name}: {value} in {low} to {high}");
        }
    }
}
