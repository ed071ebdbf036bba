//! Choosing thresholds, and choosing them again without each fold of the images, so that the
//! choice can be scored on images that had no part in it.

use std::array;

use clap::ValueEnum;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::counts::{Counts, accuracy_multi, as_threshold_rises, f1_macro};
use super::loss::sigmoid;
use super::statistics::largest;
use super::{Groups, Metric, Threshold};

pub(super) const CANDIDATES: usize = 29;
pub(super) const FOLDS: usize = 10;

/// A label on fewer independent images than this keeps the shared threshold.
pub const FEW_POSITIVES: usize = 10;
/// A label's own threshold must beat the shared one by this many standard errors.
const CAUTION: f64 = 1.0;

/// The candidates run evenly from 0.05 to 0.95. Each is one division, so the middle one is exactly
/// ½.
pub(super) fn candidate(index: usize) -> f64 {
    (14 + 9 * index) as f64 / 280.0
}

/// How a model's thresholds were chosen, as its file keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    pub metric: SweepMetric,
    /// The [`Evidence::id`](super::Evidence::id) of the images that chose them.
    pub images: String,
    /// These are in the labels' order, and take the place of the shared threshold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_label: Option<Vec<Threshold>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum SweepMetric {
    /// The share of right answers, one for each image and label (also accuracy_multi)
    #[default]
    #[value(aliases = ["accuracy_multi", "accuracy-multi"])]
    Accuracy,
    /// The mean F1, in which a rare label counts as much as a common one (also f1_macro)
    #[value(aliases = ["f1_macro", "f1-macro"])]
    F1,
}

impl SweepMetric {
    /// The score that it stands for.
    pub fn metric(self) -> Metric<'static> {
        Metric::named(match self {
            Self::Accuracy => "accuracy_multi",
            Self::F1 => "f1_macro",
        })
    }

    pub(super) fn of(self, labels: impl Iterator<Item = Counts>) -> f64 {
        match self {
            Self::Accuracy => accuracy_multi(labels),
            Self::F1 => f1_macro(labels),
        }
    }

    /// What one label gains by a change of threshold, less a margin for chance. The unit depends
    /// on `from` alone.
    fn safe_gain(self, from: Counts, to: Counts) -> f64 {
        // What it is worth to admit one more positive, and what it costs to admit a negative.
        let (worth, cost) = match self {
            Self::Accuracy => (1.0, 1.0),
            Self::F1 => (2.0 - to.f1(), to.f1()),
        };
        let Counts { true_positives: positives, false_positives: negatives, .. } = to - from;
        // Both are Poisson counts. One more of each allows for those that happened not to occur.
        let variance =
            (positives.abs() + 1.0) * worth * worth + (negatives.abs() + 1.0) * cost * cost;
        positives * worth - negatives * cost - CAUTION * variance.sqrt()
    }
}

/// One label's outcomes at each candidate, on some of the images.
#[derive(Clone, Copy, Default)]
pub(super) struct Curve {
    pub counts: [Counts; CANDIDATES],
    /// How many groups of images have the label.
    pub positive_groups: usize,
}

/// One label's images in one fold, by how many candidates they pass.
#[derive(Clone, Copy, Default)]
struct Histogram {
    positives: [u32; CANDIDATES + 1],
    negatives: [u32; CANDIDATES + 1],
    positive_groups: usize,
}

impl Curve {
    fn of<'a>(folds: impl Iterator<Item = &'a Histogram>) -> Self {
        let mut curve = Self::default();
        for fold in folds {
            let bins: [Counts; CANDIDATES + 1] = array::from_fn(|passed| Counts {
                true_positives: f64::from(fold.positives[passed]),
                false_positives: f64::from(fold.negatives[passed]),
                ..Counts::default()
            });
            for (total, counts) in curve.counts.iter_mut().zip(as_threshold_rises(&bins)) {
                *total = *total + counts;
            }
            curve.positive_groups += fold.positive_groups;
        }
        curve
    }

    /// The candidate for this label, which is `shared` unless the images speak clearly against it.
    fn choose(&self, metric: SweepMetric, shared: usize) -> usize {
        let gains = self.counts.map(|counts| metric.safe_gain(self.counts[shared], counts));
        let best = largest(&gains);
        if self.positive_groups >= FEW_POSITIVES && gains[best] > 0.0 { best } else { shared }
    }
}

/// All that choosing thresholds needs of a validation set.
pub(super) struct Tuner {
    /// Each image's fold.
    folds: Vec<usize>,
    /// The shape is labels x folds.
    histograms: Vec<[Histogram; FOLDS]>,
}

impl Tuner {
    /// `labels` gives, for each label, each image's logit and whether it has the label.
    pub fn new<Images: Iterator<Item = (f32, Option<bool>)>>(
        labels: impl IndexedParallelIterator<Item = Images>,
        groups: &Groups,
    ) -> Self {
        let folds = groups.deal(FOLDS);
        let candidates: [f64; CANDIDATES] = array::from_fn(candidate);
        let count = |images: Images| {
            let mut histograms = [Histogram::default(); FOLDS];
            let mut is_counted = vec![false; groups.count()];
            for (((logit, has_label), &fold), &group) in images.zip(&folds).zip(groups.of_image()) {
                let Some(has_label) = has_label else { continue };
                let histogram = &mut histograms[fold];
                let probability = sigmoid(logit);
                let passed = candidates.partition_point(|&threshold| probability > threshold);
                if has_label {
                    histogram.positives[passed] += 1;
                    histogram.positive_groups += usize::from(!is_counted[group]);
                    is_counted[group] = true;
                } else {
                    histogram.negatives[passed] += 1;
                }
            }
            histograms
        };
        Self { histograms: labels.map(count).collect(), folds }
    }

    /// Each label's curve, on the folds that `include` names.
    pub fn curves(&self, include: impl Fn(usize) -> bool + Sync) -> Vec<Curve> {
        let curve = |folds: &[Histogram; FOLDS]| {
            Curve::of((0..FOLDS).filter(|&fold| include(fold)).map(|fold| &folds[fold]))
        };
        self.histograms.par_iter().map(curve).collect()
    }

    /// Chooses without each fold in turn.
    pub fn hold_out(&self, metric: SweepMetric, per_label: bool) -> HeldOut {
        let mut counts = vec![Counts::default(); self.histograms.len()];
        let mut choices = Vec::new();
        for fold in 0..FOLDS {
            let chosen = choose(&self.curves(|other| other != fold), metric, per_label);
            let unseen = self.curves(|other| other == fold);
            for ((total, curve), &index) in counts.iter_mut().zip(unseen).zip(&chosen) {
                *total = *total + curve.counts[index];
            }
            choices.push(chosen.into_iter().map(candidate).collect());
        }
        HeldOut { score: metric.of(counts.into_iter()), folds: self.folds.clone(), choices }
    }
}

/// For each image, the thresholds that the other folds chose.
pub(super) struct HeldOut {
    /// The cross-validated score.
    pub score: f64,
    folds: Vec<usize>,
    /// The shape is folds x labels.
    choices: Vec<Vec<f64>>,
}

impl HeldOut {
    pub fn threshold(&self, image: usize, label: usize) -> f64 {
        self.choices[self.folds[image]][label]
    }

    /// Judges every image by `threshold` for this label.
    pub fn fix(&mut self, label: usize, threshold: f64) {
        self.choices.iter_mut().for_each(|chosen| chosen[label] = threshold);
    }

    /// The same thresholds for some of the images, which are numbered anew.
    pub fn part(&self, images: &[usize]) -> Self {
        let folds = images.iter().map(|&image| self.folds[image]).collect();
        Self { score: self.score, folds, choices: self.choices.clone() }
    }
}

/// The score of each candidate as the threshold of all labels.
pub(super) fn shared_scores(curves: &[Curve], metric: SweepMetric) -> [f64; CANDIDATES] {
    array::from_fn(|index| metric.of(curves.iter().map(|curve| curve.counts[index])))
}

/// A candidate for each label.
pub(super) fn choose(curves: &[Curve], metric: SweepMetric, per_label: bool) -> Vec<usize> {
    let shared = largest(&shared_scores(curves, metric));
    let choice = |curve: &Curve| if per_label { curve.choose(metric, shared) } else { shared };
    curves.iter().map(choice).collect()
}
