//! The score of a multi-label model at each threshold, from outputs that were kept.

use anyhow::Result;
use serde::Serialize;

use super::multi_label::Columns;
use super::scores::largest;
use super::tuning::{self, Tuner, candidate};
use super::vocabulary::Vocabulary;
use super::{Evidence, SweepMetric, TaskSpec, Threshold, Tuning};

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
    /// With one threshold for all labels.
    pub curve: Vec<SweepPoint>,
    /// What predicting no label scores.
    pub baseline: f64,
    /// What choosing one threshold scores on images that had no part in the choice.
    pub cross_validated: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_label: Option<PerLabel>,
    /// The task with the chosen thresholds.
    #[serde(skip)]
    pub tuned: TaskSpec,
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
        let tuner = tuner(&Vocabulary::new(labels)?, evidence)?;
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
        let tuning = Tuning {
            metric,
            images: evidence.id.clone(),
            per_label: per_label.as_ref().map(PerLabel::thresholds).transpose()?,
        };
        let silent = curves.iter().map(|curve| curve.counts[0].unpredicted());
        Ok(Self {
            metric,
            best,
            curve: (0..scores.len()).map(point).collect(),
            baseline: metric.of(silent),
            cross_validated: tuner.hold_out(metric, false).score,
            per_label,
            tuned: TaskSpec::MultiLabel {
                labels: labels.clone(),
                threshold: best.threshold.try_into()?,
                tuning: Some(tuning),
            },
        })
    }
}

impl PerLabel {
    fn thresholds(&self) -> Result<Vec<Threshold>> {
        self.labels.iter().map(|label| label.threshold.try_into()).collect()
    }
}

pub(super) fn tuner(vocabulary: &Vocabulary, evidence: &Evidence) -> Result<Tuner> {
    let Evidence { outputs, samples, groups, .. } = evidence;
    super::check_outputs(outputs, samples.len(), vocabulary.names().len())?;
    Ok(Tuner::new(Columns::new(vocabulary, outputs, samples)?.labels(), groups))
}
