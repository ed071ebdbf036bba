//! Any number of labels for an image: a sigmoid and a threshold for each.

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::loss::{binary_cross_entropy, sigmoid};
use super::ranking::{Counts, Ranking};
use super::scores::{mean, ratio};
use super::vocabulary::{Vocabulary, labels_of, list};
use super::{Baseline, Breakdown, Metrics, Prediction, Sample, Scores, Task, Threshold, tta};
use crate::data::{Annotation, View};

pub struct MultiLabel {
    pub vocabulary: Vocabulary,
    pub threshold: Threshold,
}

impl Task for MultiLabel {
    fn outputs(&self) -> usize {
        self.vocabulary.names().len()
    }

    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let mut target = vec![Some(0.0); self.outputs()];
        for label in known_labels(&self.vocabulary, sample)? {
            target[label] = Some(1.0);
        }
        Ok(target)
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        binary_cross_entropy(outputs, targets)
    }

    fn measure(&self, outputs: &[f32], samples: &[Sample]) -> Result<Scores> {
        let rankings = Rankings::new(&self.vocabulary, outputs, samples)?;
        let counts = rankings.counts(self.threshold.get());
        let precisions: Vec<_> = rankings.0.par_iter().map(Ranking::average_precision).collect();
        let breakdown: Vec<_> = (self.vocabulary.names().iter().zip(&counts).zip(&precisions))
            .map(|((name, &counts), &ap)| Breakdown::of_label(name, counts, ap))
            .collect();

        let mut notes = Vec::new();
        let absent = breakdown.iter().filter(|label| label.support == 0);
        let absent: Vec<_> = absent.map(|label| label.name.clone()).collect();
        if !absent.is_empty() {
            notes.push(format!(
                "left out of mAP, as no validation image has them: {}",
                list(&absent)
            ));
        }
        if let Some(unknown) = self.vocabulary.unknown(samples)? {
            notes.push(format!("left out of all scores, as no training image has them: {unknown}"));
        }

        Ok(Scores {
            metrics: metrics(&counts, precisions.into_iter()),
            baseline: Baseline {
                description: "predicting no label".to_owned(),
                metrics: metrics(&rankings.counts(1.0), rankings.0.iter().map(Ranking::prevalence)),
            },
            breakdown,
            notes,
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], _: &View) -> Prediction {
        let names = self.vocabulary.names();
        let chosen = (names.iter().zip(outputs))
            .filter(|&(_, &logit)| passes(logit, self.threshold.get()))
            .map(|(name, _)| name.clone());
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

/// The one comparison behind metrics, sweeps and predictions.
fn passes(logit: f32, threshold: f64) -> bool {
    sigmoid(logit) > threshold
}

fn known_labels(vocabulary: &Vocabulary, sample: Sample) -> Result<Vec<usize>> {
    let labels = labels_of(sample.annotation)?;
    Ok(labels.iter().filter_map(|name| vocabulary.index(name)).collect())
}

/// The logits of a validation set, sorted label by label.
pub struct Rankings(Vec<Ranking>);

impl Rankings {
    pub fn new(vocabulary: &Vocabulary, logits: &[f32], samples: &[Sample]) -> Result<Self> {
        let labels = vocabulary.names().len();
        // labels x images
        let mut present = vec![false; logits.len()];
        for (image, &sample) in samples.iter().enumerate() {
            for label in known_labels(vocabulary, sample)? {
                present[label * samples.len() + image] = true;
            }
        }
        let rankings = present.par_chunks(samples.len()).enumerate().map(|(label, present)| {
            let column = logits[label..].iter().step_by(labels);
            Ranking::new(column.copied().zip(present.iter().copied()))
        });
        Ok(Self(rankings.collect()))
    }

    pub fn counts(&self, threshold: f64) -> Vec<Counts> {
        let counts = |ranking: &Ranking| ranking.counts(|logit| passes(logit, threshold));
        self.0.iter().map(counts).collect()
    }
}

/// The share of image x label cells that are right. It is summed in whole numbers, so that equally
/// good thresholds tie exactly.
pub fn accuracy_multi(labels: &[Counts]) -> f64 {
    ratio(labels.iter().map(|c| c.right()).sum(), labels.iter().map(|c| c.images()).sum())
}

pub fn f1_macro(labels: &[Counts]) -> f64 {
    mean(labels.iter().map(|counts| counts.f1())).unwrap_or(0.0)
}

fn metrics(counts: &[Counts], average_precisions: impl Iterator<Item = Option<f64>>) -> Metrics {
    Metrics::new([
        ("accuracy_multi", accuracy_multi(counts)),
        ("map", mean(average_precisions.flatten()).unwrap_or(0.0)),
        ("f1_macro", f1_macro(counts)),
    ])
}
