//! How well one label's scores part its images from the others.

use super::scores::{mean, ratio};

/// The outcomes of predicting one label.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    true_positives: usize,
    false_positives: usize,
    false_negatives: usize,
    true_negatives: usize,
}

impl Counts {
    /// From whether the label was predicted for each image, and whether the image has it.
    pub fn new(images: impl Iterator<Item = (bool, bool)>) -> Self {
        let mut counts = Self::default();
        for outcome in images {
            match outcome {
                (true, true) => counts.true_positives += 1,
                (true, false) => counts.false_positives += 1,
                (false, true) => counts.false_negatives += 1,
                (false, false) => counts.true_negatives += 1,
            }
        }
        counts
    }

    /// How many images have the label.
    pub fn support(self) -> usize {
        self.true_positives + self.false_negatives
    }

    pub fn right(self) -> usize {
        self.true_positives + self.true_negatives
    }

    pub fn images(self) -> usize {
        self.right() + self.false_positives + self.false_negatives
    }

    pub fn precision(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    pub fn recall(self) -> f64 {
        ratio(self.true_positives, self.support())
    }

    pub fn f1(self) -> f64 {
        let hits = 2 * self.true_positives;
        ratio(hits, hits + self.false_positives + self.false_negatives)
    }
}

/// One label's scores in ascending order, so that any threshold is two binary searches.
pub struct Ranking {
    positives: Vec<f32>,
    negatives: Vec<f32>,
}

impl Ranking {
    /// From each image's score, and whether it has the label.
    pub fn new(images: impl ExactSizeIterator<Item = (f32, bool)>) -> Self {
        let mut positives = Vec::new();
        let mut negatives = Vec::with_capacity(images.len());
        for (score, has_label) in images {
            if has_label { &mut positives } else { &mut negatives }.push(score);
        }
        positives.sort_unstable_by(f32::total_cmp);
        negatives.sort_unstable_by(f32::total_cmp);
        Self { positives, negatives }
    }

    /// `predicted` must hold for every score above one for which it holds.
    pub fn counts(&self, predicted: impl Fn(f32) -> bool) -> Counts {
        let false_negatives = self.positives.partition_point(|&score| !predicted(score));
        let true_negatives = self.negatives.partition_point(|&score| !predicted(score));
        Counts {
            true_positives: self.positives.len() - false_negatives,
            false_positives: self.negatives.len() - true_negatives,
            false_negatives,
            true_negatives,
        }
    }

    /// The mean, over the label's images, of the precision at a threshold that just admits that
    /// image and its ties. Not interpolated, and `None` without such an image.
    pub fn average_precision(&self) -> Option<f64> {
        let precision = |&cut: &f32| self.counts(|score| score >= cut).precision();
        mean(self.positives.iter().map(precision))
    }

    /// The share of images with the label, which is the average precision of a constant score.
    pub fn prevalence(&self) -> Option<f64> {
        (!self.positives.is_empty()).then(|| self.counts(|_| true).precision())
    }
}
