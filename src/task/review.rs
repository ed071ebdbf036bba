//! A closer look at a model of labels, for the report: each label's precision-recall curve, its
//! outcomes at every threshold, and the annotations that the model doubts.

use anyhow::Result;
use rayon::prelude::*;

use super::counts::as_threshold_rises;
use super::loss::{log_sum_exp, sigmoid};
use super::multi_label::Columns;
use super::ranking::Ranking;
use super::vocabulary::Vocabulary;
use super::{Counts, Sample, TaskSpec};

/// Outcomes are counted at thresholds from 0 to 1 in this many steps.
const THRESHOLD_STEPS: usize = 100;
const CURVE_POINTS: usize = 50;
/// The model may contradict the data only for a label with at least this average precision, on at
/// least this many images.
const TRUSTED_PRECISION: f64 = 0.6;
const TRUSTED_SUPPORT: usize = 5;
/// The probability from which the model is sure that a label is there.
const FIRM_YES: f64 = 0.9;
/// This is stricter, because a small or hidden thing is easily missed though it is there.
const FIRM_NO: f64 = 0.005;

pub struct Review {
    /// For each label, (recall, precision) as the threshold falls.
    pub curves: Vec<Vec<(f64, f64)>>,
    /// The shape is thresholds x labels. It is empty for a single-label task.
    pub by_threshold: Vec<Vec<Counts>>,
    /// The most doubtful come first.
    pub suspects: Vec<Suspect>,
}

/// A label that an image probably has and is not given, or is given and probably lacks.
pub struct Suspect {
    pub image: usize,
    pub label: usize,
    /// Whether the data gives the image this label.
    pub is_given: bool,
    pub probability: f64,
}

impl Review {
    /// `None` unless the task is one of labels. `outputs` have been scored, and so checked.
    pub fn of(spec: &TaskSpec, outputs: &[f32], samples: &[Sample]) -> Result<Option<Self>> {
        let (labels, is_multi, firm_yes) = match spec {
            TaskSpec::MultiLabel { labels, .. } => (labels, true, FIRM_YES),
            // Smoothing teaches the model never to be quite sure.
            TaskSpec::SingleLabel { labels, label_smoothing, .. } => {
                (labels, false, FIRM_YES * (1.0 - label_smoothing.get()))
            }
            _ => return Ok(None),
        };
        let normalisers: Option<Vec<_>> =
            (!is_multi).then(|| outputs.par_chunks(labels.len()).map(log_sum_exp).collect());
        // A score ranks images as the probability does, but sure answers do not round to ties.
        let score = |image: usize, logit: f32| match &normalisers {
            Some(normalisers) => (f64::from(logit) - normalisers[image]) as f32,
            None => logit,
        };
        let probability = |score| if is_multi { sigmoid(score) } else { f64::from(score).exp() };

        let columns = Columns::new(&Vocabulary::new(labels)?, outputs, samples)?;
        let reviewed = columns.labels().enumerate().map(|(label, images)| {
            let scored = images.enumerate().map(|(image, (logit, has))| (score(image, logit), has));
            let scored: Vec<_> = scored.collect();
            let images: Vec<_> =
                scored.iter().map(|&(score, has)| (probability(score), has)).collect();
            let ranking = Ranking::of_known(&scored);
            let mut doubted = Vec::new();
            if ranking.average_precision() >= Some(TRUSTED_PRECISION) {
                doubted = suspects(label, &images, firm_yes);
                // An image of the wrong class is named once, for the class that it seems to be.
                doubted.retain(|suspect| is_multi || !suspect.is_given);
            }
            (thinned(ranking.curve().collect()), (is_multi.then(|| counts(&images)), doubted))
        });
        let (curves, (by_label, suspects)): (_, (Vec<_>, Vec<_>)) = reviewed.unzip();

        let mut suspects: Vec<_> = suspects.into_iter().flatten().collect();
        let doubt = |suspect: &Suspect| (f64::from(suspect.is_given) - suspect.probability).abs();
        suspects.sort_by(|a, b| doubt(b).total_cmp(&doubt(a)));
        let by_threshold = (0..=THRESHOLD_STEPS)
            .filter(|_| is_multi)
            .map(|step| by_label.iter().flatten().map(|counts| counts[step]).collect());
        Ok(Some(Self { curves, by_threshold: by_threshold.collect(), suspects }))
    }
}

/// The very number that the threshold's decimal digits parse to.
pub fn threshold_at(step: usize) -> f64 {
    step as f64 / THRESHOLD_STEPS as f64
}

/// One label's outcomes at each threshold, from each image's probability and whether it has it.
fn counts(images: &[(f64, Option<bool>)]) -> Vec<Counts> {
    let thresholds: Vec<_> = (0..=THRESHOLD_STEPS).map(threshold_at).collect();
    // The images are binned by how many thresholds they pass.
    let mut bins = vec![Counts::default(); thresholds.len()];
    for &(probability, has_label) in images {
        let Some(has_label) = has_label else { continue };
        let bin = &mut bins[thresholds.partition_point(|&threshold| probability > threshold)];
        *if has_label { &mut bin.true_positives } else { &mut bin.false_positives } += 1.0;
    }
    as_threshold_rises(&bins).collect()
}

/// The images for which the model firmly disagrees with the data about one label.
fn suspects(label: usize, images: &[(f64, Option<bool>)], firm_yes: f64) -> Vec<Suspect> {
    let side = |has_label| {
        images.iter().filter(move |image| image.1 == Some(has_label)).map(|image| image.0)
    };
    let mut without: Vec<_> = side(false).collect();
    if side(true).count().min(without.len()) < TRUSTED_SUPPORT {
        return Vec::new();
    }
    // A rare label is unlikely everywhere, so it must also be less likely than it mostly is.
    let middle = without.len() / 2;
    let low = without.select_nth_unstable_by(middle, f64::total_cmp).1.min(FIRM_NO);
    let suspect = |(image, &(probability, is_given)): (usize, &(f64, Option<bool>))| {
        let is_given = is_given?;
        let is_doubted = if is_given { probability <= low } else { probability >= firm_yes };
        is_doubted.then_some(Suspect { image, label, is_given, probability })
    };
    images.iter().enumerate().filter_map(suspect).collect()
}

/// Keeps evenly spaced points of `curve` and its last one, and adds a start at a recall of 0.
fn thinned(curve: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    let stride = curve.len().div_ceil(CURVE_POINTS).max(1);
    let start = curve.first().map(|&(_, precision)| (0.0, precision));
    start.into_iter().chain(curve.chunks(stride).flat_map(<[_]>::last).copied()).collect()
}
