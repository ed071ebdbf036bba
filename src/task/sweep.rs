//! The score of a multi-label model at each threshold, from outputs that were kept.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use serde::Serialize;

use super::multi_label::{Rankings, accuracy_multi, f1_macro};
use super::vocabulary::Vocabulary;
use super::{Sample, TaskSpec, check_outputs};

/// 29 thresholds, evenly from 0.05 to 0.95. Each is one division, so the middle one is exactly ½.
fn thresholds() -> impl Iterator<Item = f64> {
    (14..=266).step_by(9).map(|share| f64::from(share) / 280.0)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SweepMetric {
    /// `accuracy_multi`.
    #[default]
    Accuracy,
    /// `f1_macro`.
    F1,
}

impl FromStr for SweepMetric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "accuracy" => Ok(Self::Accuracy),
            "f1" => Ok(Self::F1),
            _ => bail!("expected accuracy or f1"),
        }
    }
}

impl fmt::Display for SweepMetric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SweepPoint {
    pub threshold: f64,
    pub score: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sweep {
    pub metric: SweepMetric,
    /// Of equally good thresholds, the lowest.
    pub best: SweepPoint,
    pub curve: Vec<SweepPoint>,
    /// What predicting no label scores.
    pub baseline: f64,
}

pub fn sweep(
    spec: &TaskSpec,
    outputs: &[f32],
    samples: &[Sample],
    metric: SweepMetric,
) -> Result<Sweep> {
    let TaskSpec::MultiLabel { labels, .. } = spec else {
        return Err(spec.no_threshold());
    };
    check_outputs(outputs, samples.len(), labels.len())?;
    let rankings = Rankings::new(&Vocabulary::new(labels)?, outputs, samples)?;
    let score = |threshold| match metric {
        SweepMetric::Accuracy => accuracy_multi(&rankings.counts(threshold)),
        SweepMetric::F1 => f1_macro(&rankings.counts(threshold)),
    };
    let curve: Vec<_> =
        thresholds().map(|threshold| SweepPoint { threshold, score: score(threshold) }).collect();
    let better =
        |best: SweepPoint, &next: &SweepPoint| if next.score > best.score { next } else { best };
    let best = curve.iter().fold(curve[0], better);
    Ok(Sweep { metric, best, curve, baseline: score(1.0) })
}
