//! One class for an image: a softmax over all of them.

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;
use rayon::prelude::*;

use super::counts::{Outcomes, recall_macro};
use super::intervals::{Trial, of_share};
use super::loss::{cross_entropy, log_sum_exp, softmax};
use super::ranking::Ranking;
use super::scores::absent;
use super::statistics::largest;
use super::vocabulary::{Vocabulary, labels_of};
use super::{
    Baseline, Breakdown, Confusion, Groups, Metrics, Prediction, Sample, Scores, Smoothing, Task,
    tta,
};
use crate::data::{Annotation, View};

const BALANCED: &str = "balanced_accuracy";

pub struct SingleLabel {
    pub vocabulary: Vocabulary,
    pub smoothing: Smoothing,
    /// A class that is the answer exactly when its probability is above this threshold.
    pub threshold: Option<(usize, f64)>,
}

impl Task for SingleLabel {
    fn outputs(&self) -> usize {
        self.vocabulary.names().len()
    }

    fn target(&self, sample: Sample) -> Result<Vec<Option<f32>>> {
        let Some(class) = self.vocabulary.index(class_of(sample)?) else {
            return Ok(vec![None; self.outputs()]);
        };
        let spread = self.spread();
        let mut target = vec![Some(spread as f32); self.outputs()];
        target[class] = Some((1.0 - self.smoothing.get() + spread) as f32);
        Ok(target)
    }

    fn loss_terms(&self, outputs: &Tensor, targets: &Tensor) -> Result<Tensor> {
        cross_entropy(outputs, targets)
    }

    fn measure(
        &self,
        outputs: &[f32],
        samples: &[Sample],
        groups: Option<&Groups>,
    ) -> Result<Scores> {
        let names = self.vocabulary.names();
        let mut confusion = Confusion::default();
        let mut actual = Vec::with_capacity(samples.len());
        let mut predicted = Vec::with_capacity(samples.len());
        for (logits, &sample) in outputs.chunks(names.len()).zip(samples) {
            let name = class_of(sample)?;
            let choice = self.answer(logits);
            confusion.add(name, &names[choice]);
            actual.push(self.vocabulary.index(name));
            predicted.push(choice);
        }
        ensure!(
            actual.iter().any(Option::is_some),
            "no validation image is of a class that the model was trained on"
        );

        let breakdown = self.breakdown(outputs, &actual, &predicted, groups);
        let right: usize = names.iter().map(|name| confusion.count(name, name)).sum();
        let supports: Vec<_> = breakdown.iter().map(|class| class.support).collect();
        let commonest = &breakdown[largest(&supports)];
        let share = |images: usize| images as f64 / samples.len() as f64;
        let mut metrics = vec![("accuracy", share(right))];
        let mut baseline = vec![("accuracy", share(commonest.support))];
        let mut intervals = Vec::new();
        if let Some(groups) = groups {
            let trials = || {
                let is_right = |image: usize| actual[image] == Some(predicted[image]);
                (0..samples.len()).map(move |image| Trial::plain(image, is_right(image)))
            };
            let balanced = trials().filter_map(|trial| {
                Some(Trial { weight: 1.0 / supports[actual[trial.image]?] as f64, ..trial })
            });
            let classes = supports.iter().filter(|&&support| support > 0).count();
            metrics.push((BALANCED, recall_macro(breakdown.iter().map(|class| class.counts))));
            baseline.push((BALANCED, 1.0 / classes as f64));
            intervals = vec![
                ("accuracy", of_share(groups, trials())),
                (BALANCED, of_share(groups, balanced)),
            ];
        }
        let unknown = self.vocabulary.unknown(samples)?.map(|unknown| {
            format!("counted as wrong and left out of the loss and the balanced accuracy, as no training image has them: {unknown}")
        });
        let absent = absent(&breakdown).map(|absent| {
            format!("left out of the balanced accuracy, as no validation image has them: {absent}")
        });
        Ok(Scores {
            intervals: intervals.into_iter().collect(),
            metrics: Metrics::new(metrics),
            baseline: Baseline {
                description: format!("always predicting {:?}", commonest.name),
                metrics: Metrics::new(baseline),
            },
            breakdown,
            confusion: Some(confusion),
            notes: unknown.into_iter().chain(absent).collect(),
            ..Scores::default()
        })
    }

    fn predict(&self, outputs: &[f32], _: &View) -> Prediction {
        let names = self.vocabulary.names();
        Prediction::labels(vec![names[self.answer(outputs)].clone()], names, softmax(outputs))
    }

    fn prior(&self, training: &[&Annotation]) -> Vec<f32> {
        self.vocabulary.shares(training).map(|share| share.ln() as f32).collect()
    }

    /// The entropy of a smoothed target.
    fn least_loss(&self) -> f64 {
        let others = self.outputs() as f64 - 1.0;
        let spread = self.spread();
        let term = |share: f64| if share > 0.0 { -share * share.ln() } else { 0.0 };
        term(1.0 - others * spread) + others * term(spread)
    }

    fn csv_header(&self) -> Vec<String> {
        self.vocabulary.csv_header("label")
    }

    fn blend(&self, plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>> {
        tta::blend_softmax(plain, augmented, self.outputs())
    }
}

impl SingleLabel {
    fn answer(&self, logits: &[f32]) -> usize {
        let Some((class, threshold)) = self.threshold else { return largest(logits) };
        let mut probabilities = softmax(logits);
        if probabilities[class] > threshold {
            return class;
        }
        // A precision would not hold if the class could still win below its threshold.
        probabilities[class] = f64::NEG_INFINITY;
        largest(&probabilities)
    }

    /// The share of a target that smoothing gives to each class.
    fn spread(&self) -> f64 {
        self.smoothing.get() / self.outputs() as f64
    }

    /// Scores each class against all the others.
    fn breakdown(
        &self,
        logits: &[f32],
        actual: &[Option<usize>],
        predicted: &[usize],
        groups: Option<&Groups>,
    ) -> Vec<Breakdown> {
        let classes = self.outputs();
        // Log-probabilities rank images as probabilities do, but sure answers do not round to ties.
        let normalisers: Vec<f64> = logits.par_chunks(classes).map(log_sum_exp).collect();
        let row = |(class, name): (usize, &String)| {
            let has_class = actual.iter().map(|&actual| actual == Some(class));
            let scores = (logits[class..].iter().step_by(classes).zip(&normalisers))
                .map(|(&logit, normaliser)| (f64::from(logit) - normaliser) as f32);
            let ap = Ranking::new(scores.zip(has_class.clone())).average_precision();
            let outcomes =
                Outcomes::new(predicted.iter().map(|&choice| choice == class).zip(has_class));
            Breakdown::of_label(name, &outcomes, ap, groups)
        };
        self.vocabulary.names().par_iter().enumerate().map(row).collect()
    }
}

fn class_of<'a>(sample: Sample<'a>) -> Result<&'a str> {
    match labels_of(sample.annotation)? {
        [class] => Ok(class),
        labels => bail!(
            "the model predicts one class per image, but an image has {} labels",
            labels.len()
        ),
    }
}
