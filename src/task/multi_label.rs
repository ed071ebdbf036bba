//! Any number of labels for an image: a sigmoid and a threshold for each.

use std::array;

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::bootstrap::{LANES, Resamples, Weights};
use super::counts::{Counts, Outcomes, accuracy_multi, f1_macro};
use super::intervals::{Trial, of_share, wilson};
use super::loss::{binary_cross_entropy, sigmoid};
use super::ranking::Ranking;
use super::scores::absent;
use super::statistics::mean;
use super::tuning::HeldOut;
use super::vocabulary::{Vocabulary, labels_of};
use super::{
    Baseline, Breakdown, Groups, Intervals, Metrics, Prediction, Sample, Scores, Task, tta,
};
use crate::data::{Annotation, View};

/// AP and F1 are taken to be biased by at most this much, divided by the number of images that have
/// the label.
const BIAS: f64 = 0.7;

pub struct MultiLabel {
    pub vocabulary: Vocabulary,
    /// Each label has its own threshold.
    pub thresholds: Vec<f64>,
    /// These replace `thresholds` in scoring the images that chose them.
    pub(super) held_out: Option<HeldOut>,
}

impl Task for MultiLabel {
    fn outputs(&self) -> usize {
        self.vocabulary.names().len()
    }

    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let mut target = vec![Some(0.0); self.outputs()];
        for (label, has_label) in marks(&self.vocabulary, sample)? {
            target[label] = has_label.map(f32::from);
        }
        Ok(target)
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        binary_cross_entropy(outputs, targets)
    }

    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        let columns = Columns::new(&self.vocabulary, outputs, samples)?;
        let (outcomes, rankings): (Vec<_>, Vec<_>) = (columns.labels().enumerate())
            .map(|(label, images)| {
                let images: Vec<_> = images.collect();
                (self.outcomes(label, &images), Ranking::of_known(&images))
            })
            .unzip();
        let counts: Vec<_> = outcomes.iter().map(Outcomes::counts).collect();
        let precisions: Vec<_> = rankings.par_iter().map(Ranking::average_precision).collect();
        let breakdown: Vec<_> = (self.vocabulary.names().iter().zip(&outcomes).zip(&precisions))
            .map(|((name, outcomes), &ap)| Breakdown::of_label(name, outcomes, ap, groups))
            .collect();

        let mut notes = Vec::new();
        if let Some(absent) = absent(&breakdown) {
            notes.push(format!(
                "left out of mAP and f1_macro, as no validation image has them: {absent}"
            ));
        }
        if let Some(unknown) = self.vocabulary.unknown(samples)? {
            notes.push(format!("left out of all scores, as no training image has them: {unknown}"));
        }

        let unknown: usize = outcomes.iter().map(|label| label.unknown().len()).sum();
        if unknown > 0 {
            notes.push(format!(
                "{unknown} of the {} pairs of an image and a label are unknown, and left out of all scores",
                outputs.len()
            ));
        }

        let overall = metrics(counts.iter().copied(), precisions.into_iter().flatten());
        Ok(Scores {
            intervals: groups
                .map(|groups| intervals(groups, &overall, &outcomes, &rankings))
                .unwrap_or_default(),
            metrics: overall,
            baseline: Baseline {
                description: "predicting no label".to_owned(),
                metrics: metrics(
                    counts.iter().map(|counts| counts.unpredicted()),
                    counts.iter().filter_map(|counts| counts.prevalence()),
                ),
            },
            breakdown,
            notes,
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], _: &View) -> Prediction {
        let names = self.vocabulary.names();
        let chosen = (names.iter().zip(outputs).zip(&self.thresholds))
            .filter(|&((_, &logit), &threshold)| passes(logit, threshold))
            .map(|((name, _), _)| name.clone());
        Prediction::labels(chosen.collect(), names, outputs.iter().copied().map(sigmoid))
    }

    fn prior(&self, training: &[&Annotation]) -> Vec<f32> {
        let shares = self.vocabulary.shares(training);
        shares.map(|share| (share / (1.0 - share)).ln() as f32).collect()
    }

    fn csv_header(&self) -> Vec<String> {
        self.vocabulary.csv_header("labels")
    }

    fn blend(&self, plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>> {
        tta::blend_sigmoid(plain, augmented)
    }
}

impl MultiLabel {
    fn outcomes(&self, label: usize, images: &[(f32, Option<bool>)]) -> Outcomes {
        let threshold = |image| match &self.held_out {
            Some(held_out) => held_out.threshold(image, label),
            None => self.thresholds[label],
        };
        let outcome = |(image, &(logit, has_label))| (passes(logit, threshold(image)), has_label);
        Outcomes::new(images.iter().enumerate().map(outcome))
    }
}

fn passes(logit: f32, threshold: f64) -> bool {
    sigmoid(logit) > threshold
}

/// The labels that an image has, and with `None` those that it may or may not have.
fn marks(
    vocabulary: &Vocabulary,
    sample: Sample,
) -> Result<impl Iterator<Item = (usize, Option<bool>)>> {
    let present = vocabulary.indices(labels_of(sample.annotation)?);
    let unknown = vocabulary.indices(sample.annotation.unknown());
    Ok(present.map(|label| (label, Some(true))).chain(unknown.map(|label| (label, None))))
}

/// A validation set, to be read label by label.
pub struct Columns<'a> {
    /// The shape is images x labels.
    logits: &'a [f32],
    /// The shape is labels x images.
    present: Vec<Option<bool>>,
    images: usize,
}

impl<'a> Columns<'a> {
    pub fn new(vocabulary: &Vocabulary, logits: &'a [f32], samples: &[Sample]) -> Result<Self> {
        let mut present = vec![Some(false); logits.len()];
        for (image, &sample) in samples.iter().enumerate() {
            for (label, has_label) in marks(vocabulary, sample)? {
                present[label * samples.len() + image] = has_label;
            }
        }
        Ok(Self { logits, present, images: samples.len() })
    }

    /// Whether each image has `label`, if that is known.
    pub fn present(&self, label: usize) -> &[Option<bool>] {
        &self.present[label * self.images..][..self.images]
    }

    /// For each label, each image's logit and whether it has the label, if that is known.
    pub fn labels(
        &self,
    ) -> impl IndexedParallelIterator<Item = impl Iterator<Item = (f32, Option<bool>)> + Send> {
        let labels = self.logits.len() / self.images;
        self.present.par_chunks(self.images).enumerate().map(move |(label, present)| {
            self.logits[label..].iter().step_by(labels).copied().zip(present.iter().copied())
        })
    }
}

fn intervals(
    groups: &Groups,
    estimate: &Metrics,
    outcomes: &[Outcomes],
    rankings: &[Ranking],
) -> Intervals {
    let images = groups.of_image().len();
    let mut mistakes = vec![0.0; images];
    outcomes.iter().flat_map(Outcomes::mistakes).for_each(|image| mistakes[image] += 1.0);
    let mut known = vec![outcomes.len() as f64; images];
    outcomes.iter().flat_map(Outcomes::unknown).for_each(|&image| known[image] -= 1.0);
    let trials = (0..images).filter(|&image| known[image] > 0.0).map(|image| Trial {
        image,
        weight: known[image] / outcomes.len() as f64,
        success: 1.0 - mistakes[image] / known[image],
    });
    if trials.clone().next().is_none() {
        return Intervals::default();
    }
    let accuracy = ("accuracy_multi", of_share(groups, trials));

    // A mean over the labels is no surer than a mean of shares of their own images would be.
    let positives =
        |label: &Outcomes| groups.effective_count_of(label.positives().map(|trial| trial.image));
    let positives: Vec<_> = outcomes.iter().map(positives).filter(|&count| count > 0.0).collect();
    let Some(rarity) = mean(positives.iter().map(|count| count.recip())) else {
        return [accuracy].into_iter().collect();
    };
    let resamples =
        Resamples::draw(groups, |weights| resample(outcomes, rankings, images, weights));
    let interval = |name| {
        let value = estimate.get(name).unwrap_or(0.0);
        let [below, above] = resamples.reach(name);
        let [low, high] = wilson(value, positives.len() as f64 / rarity);
        let [below, above] = [below.min(low - value), above.max(high - value)];
        // On few images of a label both figures are biased, which no mean over labels undoes.
        let bias = BIAS * rarity;
        (name, [(value - below.hypot(bias)).max(0.0), (value + above.hypot(bias)).min(1.0)])
    };
    [accuracy, interval("map"), interval("f1_macro")].into_iter().collect()
}

fn resample(
    outcomes: &[Outcomes],
    rankings: &[Ranking],
    images: usize,
    weights: &Weights,
) -> [Metrics; LANES] {
    let everything = weights.total(0..images);
    let counts: Vec<_> = outcomes.iter().map(|label| label.resample(weights, everything)).collect();
    let precisions: Vec<_> = rankings.iter().filter_map(|label| label.resample(weights)).collect();
    array::from_fn(|lane| {
        metrics(counts.iter().map(|label| label[lane]), precisions.iter().map(|label| label[lane]))
    })
}

fn metrics(
    counts: impl Iterator<Item = Counts> + Clone,
    average_precisions: impl Iterator<Item = f64>,
) -> Metrics {
    Metrics::new([
        ("accuracy_multi", accuracy_multi(counts.clone())),
        ("map", mean(average_precisions).unwrap_or(0.0)),
        ("f1_macro", f1_macro(counts)),
    ])
}
