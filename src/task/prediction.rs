//! The model's answer for one image.

use serde::{Serialize, Serializer};

use super::TaskSpec;
use crate::data::{TaskKind, View};

/// Serialises as an object with the variant's fields.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Prediction {
    Labels {
        labels: Vec<String>,
        /// Every label that the model knows has one, in the model's order.
        #[serde(serialize_with = "as_map")]
        probabilities: Vec<(String, f32)>,
    },
    Points {
        /// Positions are in the pixels of the upright file.
        points: Vec<[f32; 2]>,
        names: Vec<String>,
        /// Confidences run from 0 to 1. Only the heat-map head gives them.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        confidences: Vec<f32>,
    },
    /// Values are in the targets' own units.
    Values {
        #[serde(serialize_with = "as_map")]
        values: Vec<(String, f64)>,
    },
}

impl Prediction {
    pub(super) fn labels(
        chosen: Vec<String>,
        names: &[String],
        probabilities: impl IntoIterator<Item = f64>,
    ) -> Self {
        let probabilities = probabilities.into_iter().map(|p| p as f32);
        Self::Labels {
            labels: chosen,
            probabilities: names.iter().cloned().zip(probabilities).collect(),
        }
    }

    /// A table's row, under [`Task::csv_header`](super::Task::csv_header).
    pub fn cells(&self) -> Vec<String> {
        match self {
            Self::Labels { labels, probabilities } => {
                let probabilities = probabilities.iter().map(|(_, p)| format!("{p:.6}"));
                let confidence = self.confidence().map(|it| format!("{it:.6}"));
                [labels.join(";")].into_iter().chain(probabilities).chain(confidence).collect()
            }
            Self::Points { points, confidences, .. } => {
                let coordinates = points.iter().flatten().map(|x| format!("{x:.2}"));
                coordinates.chain(confidences.iter().map(|it| format!("{it:.4}"))).collect()
            }
            Self::Values { values } => values.iter().map(|(_, value)| value.to_string()).collect(),
        }
    }

    pub fn is_finite(&self) -> bool {
        match self {
            Self::Labels { probabilities, .. } => probabilities.iter().all(|(_, p)| p.is_finite()),
            Self::Points { points, .. } => points.iter().flatten().all(|x| x.is_finite()),
            Self::Values { values } => values.iter().all(|(_, value)| value.is_finite()),
        }
    }

    /// A line to write under the image. Empty for points, which are drawn on it.
    pub fn caption(&self) -> String {
        match self {
            Self::Labels { labels, .. } if labels.is_empty() => "no label".to_owned(),
            Self::Labels { labels, .. } => labels.join(", "),
            Self::Points { .. } => String::new(),
            Self::Values { values } => {
                let values = values.iter().map(|&(_, value)| rounded(value).to_string());
                values.collect::<Vec<_>>().join(", ")
            }
        }
    }

    /// The labels that were chosen. Empty for the other tasks.
    pub fn chosen(&self) -> &[String] {
        match self {
            Self::Labels { labels, .. } => labels,
            _ => &[],
        }
    }

    /// Empty for the other tasks.
    pub fn probabilities(&self) -> &[(String, f32)] {
        match self {
            Self::Labels { probabilities, .. } => probabilities,
            _ => &[],
        }
    }

    /// The probability of the least sure of the answers "has it" and "has it not", one for each
    /// label. For one class of many, that is the probability of the class that was chosen.
    pub fn confidence(&self) -> Option<f32> {
        let of_answer = |(label, probability): &(String, f32)| {
            if self.chosen().contains(label) { *probability } else { 1.0 - probability }
        };
        self.probabilities().iter().map(of_answer).reduce(f32::min)
    }

    /// The distance to another answer, from 0 to 1. For a single label, it is the lead of the
    /// likeliest class over the next. For many labels, it is how far the least sure one lies from
    /// its threshold, as a share of the way to certainty. Points count as labels whose threshold is
    /// a half. Values have no margin.
    pub fn margin(&self, spec: &TaskSpec) -> Option<f32> {
        if let Self::Points { confidences, .. } = self {
            return confidences.iter().map(|it| (2.0 * it - 1.0).abs()).reduce(f32::min);
        }
        let mut probabilities: Vec<_> = self.probabilities().iter().map(|&(_, p)| p).collect();
        if spec.kind() == TaskKind::MultiLabel {
            let each = probabilities.into_iter().zip(spec.thresholds()?).map(|(p, threshold)| {
                let certainty = if f64::from(p) > threshold { 1.0 } else { 0.0 };
                ((f64::from(p) - threshold) / (certainty - threshold)) as f32
            });
            return each.reduce(f32::min);
        }
        probabilities.sort_unstable_by(|a, b| b.total_cmp(a));
        probabilities.first_chunk().map(|[first, second]| first - second)
    }

    /// Empty for the other tasks.
    pub fn points(&self) -> &[[f32; 2]] {
        match self {
            Self::Points { points, .. } => points,
            _ => &[],
        }
    }

    /// Each point's confidence, if the model gives them.
    pub fn confidences(&self) -> &[f32] {
        match self {
            Self::Points { confidences, .. } => confidences,
            _ => &[],
        }
    }

    /// Each point in the coordinates of `view`, with its confidence, which is 1 if it has none.
    pub fn marks(&self, view: &View) -> Vec<([f32; 2], f32)> {
        let confidences = self.confidences().iter().copied().chain(std::iter::repeat(1.0));
        self.points().iter().map(|&point| view.to_output(point)).zip(confidences).collect()
    }

    /// Empty for the other tasks.
    pub fn values(&self) -> &[(String, f64)] {
        match self {
            Self::Values { values } => values,
            _ => &[],
        }
    }
}

/// Rounds to four significant digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn as_map<S: Serializer>(
    pairs: &[(String, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
