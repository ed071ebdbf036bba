//! How well one label's scores part its images from the others.

use std::array;

use super::bootstrap::{LANES, Weights};
use super::statistics::ratio;

/// One label's images, the highest score first.
pub struct Ranking {
    positives: Vec<Ranked>,
    /// Only negatives that score at least as high as some positive are kept, since the others
    /// affect no precision.
    negatives: Vec<Ranked>,
}

#[derive(Clone, Copy)]
struct Ranked {
    score: f32,
    image: u32,
}

impl Ranking {
    /// Takes each image's score, and whether it has the label.
    pub fn new(images: impl ExactSizeIterator<Item = (f32, bool)>) -> Self {
        let mut positives = Vec::new();
        let mut negatives = Vec::with_capacity(images.len());
        for (image, (score, has_label)) in (0..).zip(images) {
            if has_label { &mut positives } else { &mut negatives }.push(Ranked { score, image });
        }
        let lowest = positives.iter().map(|ranked| ranked.score).fold(f32::INFINITY, f32::min);
        negatives.retain(|ranked| ranked.score >= lowest);
        for side in [&mut positives, &mut negatives] {
            side.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        }
        Self { positives, negatives }
    }

    /// Ranks only the images for which it is known whether they have the label.
    pub fn of_known(images: &[(f32, Option<bool>)]) -> Self {
        // Below every positive, they affect no precision.
        let last = (f32::NEG_INFINITY, false);
        Self::new(images.iter().map(|&(score, has)| has.map_or(last, |has| (score, has))))
    }

    /// The mean, over the label's images, of the precision at a threshold that just admits that
    /// image and its ties. It is not interpolated, and is `None` without such an image.
    pub fn average_precision(&self) -> Option<f64> {
        let add = |(area, from): (f64, f64), (recall, precision): (f64, f64)| {
            (area + (recall - from) * precision, recall)
        };
        (!self.positives.is_empty()).then(|| self.curve().fold((0.0, 0.0), add).0)
    }

    /// (recall, precision) each time that a falling threshold reaches a positive.
    pub fn curve(&self) -> impl Iterator<Item = (f64, f64)> {
        let mut hits = 0.0;
        let mut admitted = 0.0;
        self.steps().map(move |(positives, negatives)| {
            hits += positives.len() as f64;
            admitted += (positives.len() + negatives.len()) as f64;
            (hits / self.positives.len() as f64, hits / admitted)
        })
    }

    /// [`Self::average_precision`] in each resample.
    pub(super) fn resample(&self, weights: &Weights) -> Option<[f64; LANES]> {
        let total = |side: &[Ranked]| weights.total(side.iter().map(|one| one.image as usize));
        let [mut hits, mut sum] = [[0.0; LANES]; 2];
        let mut admitted = [f32::MIN_POSITIVE; LANES];
        for (positives, negatives) in self.steps() {
            let found = total(positives);
            let others = total(negatives);
            for lane in 0..LANES {
                hits[lane] += found[lane];
                admitted[lane] += found[lane] + others[lane];
                sum[lane] += found[lane] * hits[lane] / admitted[lane];
            }
        }
        (!self.positives.is_empty())
            .then(|| array::from_fn(|lane| ratio(sum[lane].into(), hits[lane].into())))
    }

    /// The positives and negatives that come in each time that a falling threshold reaches a
    /// positive.
    fn steps(&self) -> impl Iterator<Item = (&[Ranked], &[Ranked])> {
        let mut rest = &self.negatives[..];
        self.positives.chunk_by(|a, b| a.score == b.score).map(move |tied| {
            let above = rest.iter().take_while(|other| other.score >= tied[0].score).count();
            let negatives;
            (negatives, rest) = rest.split_at(above);
            (tied, negatives)
        })
    }
}
