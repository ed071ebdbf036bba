//! The outcomes of predicting one label.

use std::array;
use std::iter::Sum;
use std::ops::{Add, Sub};

use super::bootstrap::{LANES, Weights};
use super::intervals::{Trial, of_share};
use super::statistics::{mean, ratio};
use super::{Groups, Intervals};

/// Numbers of images or, in a resample, their weights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub true_positives: f64,
    pub false_positives: f64,
    pub false_negatives: f64,
    pub true_negatives: f64,
}

impl Counts {
    /// The outcomes for the same images if the label is never predicted.
    pub fn unpredicted(self) -> Self {
        Self {
            false_negatives: self.support(),
            true_negatives: self.true_negatives + self.false_positives,
            ..Self::default()
        }
    }

    /// How many images have the label.
    pub fn support(self) -> f64 {
        self.true_positives + self.false_negatives
    }

    pub fn right(self) -> f64 {
        self.true_positives + self.true_negatives
    }

    pub fn wrong(self) -> f64 {
        self.false_positives + self.false_negatives
    }

    /// The share of images with the label, which is the average precision of a constant score.
    pub fn prevalence(self) -> Option<f64> {
        (self.support() > 0.0).then(|| self.support() / (self.right() + self.wrong()))
    }

    pub fn precision(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    /// `None` for a label that is never given.
    pub fn defined_precision(self) -> Option<f64> {
        (self.true_positives + self.false_positives > 0.0).then(|| self.precision())
    }

    pub fn recall(self) -> f64 {
        ratio(self.true_positives, self.support())
    }

    pub fn f1(self) -> f64 {
        let hits = 2.0 * self.true_positives;
        ratio(hits, hits + self.wrong())
    }

    fn zip(self, other: Self, join: fn(f64, f64) -> f64) -> Self {
        Self {
            true_positives: join(self.true_positives, other.true_positives),
            false_positives: join(self.false_positives, other.false_positives),
            false_negatives: join(self.false_negatives, other.false_negatives),
            true_negatives: join(self.true_negatives, other.true_negatives),
        }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, f64::sub)
    }
}

/// The share of image x label cells that are right. Whole numbers add exactly, so equally good
/// thresholds tie.
pub fn accuracy_multi(labels: impl Iterator<Item = Counts>) -> f64 {
    let all: Counts = labels.sum();
    ratio(all.right(), all.right() + all.wrong())
}

pub fn f1_macro(labels: impl Iterator<Item = Counts>) -> f64 {
    macro_mean(labels, Counts::f1)
}

/// For a single-label task, this is the balanced accuracy.
pub(super) fn recall_macro(labels: impl Iterator<Item = Counts>) -> f64 {
    macro_mean(labels, Counts::recall)
}

/// A label that no image has cannot be scored, and is left out.
fn macro_mean(labels: impl Iterator<Item = Counts>, figure: fn(Counts) -> f64) -> f64 {
    mean(labels.filter(|label| label.support() > 0.0).map(figure)).unwrap_or(0.0)
}

/// One label's outcomes as a rising threshold passes each of `bins` in turn. A bin holds the images
/// between two thresholds, counted as if the label were predicted for all of them.
pub(super) fn as_threshold_rises(bins: &[Counts]) -> impl Iterator<Item = Counts> {
    let all: Counts = bins.iter().copied().sum();
    let drop_out = |counts: &mut Counts, &bin: &Counts| {
        *counts = *counts - bin + bin.unpredicted();
        Some(*counts)
    };
    bins.iter().scan(all, drop_out)
}

/// The images behind [`Counts`], except the true negatives, which are nearly all of them.
#[derive(Default)]
pub struct Outcomes {
    true_positives: Vec<usize>,
    false_positives: Vec<usize>,
    false_negatives: Vec<usize>,
    true_negatives: usize,
    /// These images may or may not have the label, so no figure counts them.
    unknown: Vec<usize>,
}

impl Outcomes {
    /// Each of `images` says whether the label was predicted, and whether the image has it.
    pub fn new(images: impl Iterator<Item = (bool, impl Into<Option<bool>>)>) -> Self {
        let mut outcomes = Self::default();
        for (image, (is_predicted, has_label)) in images.enumerate() {
            match (is_predicted, has_label.into()) {
                (true, Some(true)) => outcomes.true_positives.push(image),
                (true, Some(false)) => outcomes.false_positives.push(image),
                (false, Some(true)) => outcomes.false_negatives.push(image),
                (false, Some(false)) => outcomes.true_negatives += 1,
                (_, None) => outcomes.unknown.push(image),
            }
        }
        outcomes
    }

    pub(super) fn unknown(&self) -> &[usize] {
        &self.unknown
    }

    pub fn counts(&self) -> Counts {
        Counts {
            true_positives: self.true_positives.len() as f64,
            false_positives: self.false_positives.len() as f64,
            false_negatives: self.false_negatives.len() as f64,
            true_negatives: self.true_negatives as f64,
        }
    }

    /// Each image that has the label is a trial, which succeeds if the label was found.
    pub(super) fn positives(&self) -> impl Iterator<Item = Trial> {
        let found = self.true_positives.iter().map(|&image| Trial::plain(image, true));
        found.chain(self.false_negatives.iter().map(|&image| Trial::plain(image, false)))
    }

    pub(super) fn mistakes(&self) -> impl Iterator<Item = usize> {
        self.false_positives.iter().chain(&self.false_negatives).copied()
    }

    /// Gives the recall an interval, if there are `groups` and some image has the label.
    pub(super) fn intervals(&self, groups: Option<&Groups>) -> Intervals {
        let groups = groups.filter(|_| self.counts().support() > 0.0);
        groups.map(|groups| ("recall", of_share(groups, self.positives()))).into_iter().collect()
    }

    /// `everything` is the weight of all images.
    pub(super) fn resample(&self, weights: &Weights, everything: [f32; LANES]) -> [Counts; LANES] {
        let lists =
            [&self.true_positives, &self.false_positives, &self.false_negatives, &self.unknown];
        let totals = lists.map(|images| weights.total(images.iter().copied()));
        array::from_fn(|lane| {
            let [true_positives, false_positives, false_negatives, unknown] =
                totals.each_ref().map(|total| f64::from(total[lane]));
            let others = true_positives + false_positives + false_negatives + unknown;
            let true_negatives = f64::from(everything[lane]) - others;
            Counts { true_positives, false_positives, false_negatives, true_negatives }
        })
    }
}
