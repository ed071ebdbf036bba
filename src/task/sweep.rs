//! The score of a multi-label model at each threshold, from outputs that were kept.

use anyhow::Result;
use serde::Serialize;

use super::counts::{Counts, recall_macro};
use super::statistics::largest;
use super::tuning::{self, Curve, candidate};
use super::{Evidence, SweepMetric, TaskSpec, Threshold, Tuning};

/// A label on a smaller share of the images is rare.
const RARE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SweepPoint {
    pub threshold: f64,
    pub score: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    pub metric: SweepMetric,
    /// The top of `curve`; of equally good thresholds, the lowest.
    pub best: SweepPoint,
    /// The score at each threshold, when all labels share it.
    pub curve: Vec<SweepPoint>,
    /// What predicting no label scores.
    pub baseline: f64,
    /// What choosing one threshold scores on images that had no part in the choice.
    pub cross_validated: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_label: Option<PerLabel>,
    /// What the model's own thresholds score, cross-validated if these images chose them. Those
    /// for a need are left out, since they stay whatever the sweep finds.
    pub current: f64,
    /// What a threshold of 0.5 scores.
    pub untuned: f64,
    /// This is set if accuracy is tuned and some labels are rare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recall: Option<RecallCost>,
    /// The task with the chosen thresholds: each label's own if they beat a shared one.
    #[serde(skip)]
    pub tuned: TaskSpec,
}

/// The mean recall of the rare labels, which accuracy gives up cheaply.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RecallCost {
    pub rare_labels: usize,
    /// The recall at the thresholds that accuracy chooses.
    pub by_accuracy: f64,
    /// The recall at those that F1 would choose.
    pub by_f1: f64,
}

impl RecallCost {
    fn of(curves: &[Curve], per_label: bool) -> Option<Self> {
        let is_rare = |counts: &Counts| counts.prevalence().is_some_and(|share| share < RARE);
        let rare = |metric| {
            let chosen = curves.iter().zip(tuning::choose(curves, metric, per_label));
            chosen.map(|(curve, index)| curve.counts[index]).filter(is_rare)
        };
        let rare_labels = rare(SweepMetric::Accuracy).count();
        (rare_labels > 0).then(|| Self {
            rare_labels,
            by_accuracy: recall_macro(rare(SweepMetric::Accuracy)),
            by_f1: recall_macro(rare(SweepMetric::F1)),
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PerLabel {
    /// What choosing a threshold for each label scores on images that had no part in the choice.
    pub cross_validated: f64,
    pub labels: Vec<LabelThreshold>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LabelThreshold {
    pub name: String,
    pub threshold: f64,
    /// How many validation images have the label.
    pub support: usize,
}

impl Sweep {
    pub fn new(
        spec: &TaskSpec,
        evidence: &Evidence,
        metric: SweepMetric,
        per_label: bool,
    ) -> Result<Self> {
        let TaskSpec::MultiLabel { labels, .. } = spec else {
            return Err(spec.no_threshold());
        };
        let tuner = evidence.tuner(labels)?;
        let curves = tuner.curves(|_| true);
        let scores = tuning::shared_scores(&curves, metric);
        let point = |index| SweepPoint { threshold: candidate(index), score: scores[index] };
        let best = point(largest(&scores));

        let per_label = per_label.then(|| PerLabel {
            cross_validated: tuner.hold_out(metric, true).score,
            labels: (labels.iter().zip(&curves).zip(tuning::choose(&curves, metric, true)))
                .map(|((name, curve), index)| LabelThreshold {
                    name: name.clone(),
                    threshold: candidate(index),
                    support: curve.counts[index].support() as usize,
                })
                .collect(),
        });
        let cross_validated = tuner.hold_out(metric, false).score;
        let own = per_label.as_ref().filter(|own| own.cross_validated > cross_validated);
        let recall = RecallCost::of(&curves, own.is_some());
        let tuning = Tuning {
            metric,
            images: evidence.id.clone(),
            per_label: own.map(PerLabel::thresholds).transpose()?,
        };
        let silent = curves.iter().map(|curve| curve.counts[0].unpredicted());
        Ok(Self {
            metric,
            best,
            curve: (0..scores.len()).map(point).collect(),
            baseline: metric.of(silent),
            cross_validated,
            current: evidence
                .assess(&spec.without_needs())?
                .metrics
                .get(metric.metric().name)
                .unwrap_or(0.0),
            untuned: scores[scores.len() / 2],
            recall: recall.filter(|_| metric == SweepMetric::Accuracy),
            per_label,
            tuned: TaskSpec::MultiLabel {
                labels: labels.clone(),
                threshold: best.threshold.try_into()?,
                tuning: Some(tuning),
                needs: spec.needs().to_vec(),
            },
        })
    }

    /// The cross-validated score of [`Self::tuned`].
    pub fn expected(&self) -> f64 {
        let per_label = self.per_label.as_ref().map(|own| own.cross_validated);
        per_label.unwrap_or(0.0).max(self.cross_validated)
    }

    /// Whether [`Self::tuned`] beats both the model's own thresholds and no tuning at all.
    pub fn is_better(&self) -> bool {
        self.expected() > self.current.max(self.untuned)
    }
}

impl PerLabel {
    fn thresholds(&self) -> Result<Vec<Threshold>> {
        self.labels.iter().map(|label| label.threshold.try_into()).collect()
    }
}
