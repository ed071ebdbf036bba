//! What scoring a validation set gives.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::counts::{Counts, Outcomes};
use super::vocabulary::list;
use super::{Groups, Intervals, Metrics};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Scores {
    /// `valid_loss`, then the task's own. An epoch's names never depend on the images.
    /// `balanced_accuracy` and the finer scores of points come only with intervals.
    pub metrics: Metrics,
    /// The task's own metrics have intervals if groups were given to resample.
    pub intervals: Intervals,
    /// Whether each image was judged by thresholds that other images chose, because it helped to
    /// choose the model's own.
    pub cross_validated: bool,
    pub baseline: Baseline,
    /// A row for each label, point or numeric column.
    pub breakdown: Vec<Breakdown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confusion: Option<Confusion>,
    /// What a reader needs to know about the figures, such as what they leave out.
    pub notes: Vec<String>,
    /// Each reason not to rely on the model or on these figures.
    pub verdicts: Vec<String>,
    /// This is set if some of the images, but not all, are of groups that training has too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Unseen>,
    /// Each image's loss, or `None` for an image whose targets are all masked.
    #[serde(skip)]
    pub losses: Vec<Option<f32>>,
}

/// The scores on the images of groups that training does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unseen {
    pub images: usize,
    pub metrics: Metrics,
    pub intervals: Intervals,
}

/// What a predictor scores that never looks at an image.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Baseline {
    /// A phrase such as "predicting no label".
    pub description: String,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Serialize)]
pub struct Breakdown {
    pub name: String,
    /// A metric that is undefined for this row is absent.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// Only a label's recall has an interval.
    pub intervals: Intervals,
    /// How many validation images have this label or value.
    pub support: usize,
    /// These underlie a label's metrics, and are all 0 for a value.
    #[serde(skip)]
    pub counts: Counts,
}

impl Breakdown {
    /// The metric called `name`, unless it is a share of no images, which `metrics` has as 0.
    pub fn defined(&self, name: &str) -> Option<f64> {
        let value = self.metrics.get(name)?;
        match name {
            "precision" => self.counts.defined_precision(),
            "recall" if self.support == 0 => None,
            _ => Some(value),
        }
    }

    pub(super) fn of_label(
        name: &str,
        outcomes: &Outcomes,
        average_precision: Option<f64>,
        groups: Option<&Groups>,
    ) -> Self {
        let counts = outcomes.counts();
        let metrics =
            [("precision", counts.precision()), ("recall", counts.recall()), ("f1", counts.f1())];
        let ap = average_precision.map(|ap| ("ap", ap));
        Self {
            name: name.to_owned(),
            metrics: Metrics::new(metrics.into_iter().chain(ap)),
            intervals: outcomes.intervals(groups),
            support: counts.support() as usize,
            counts,
        }
    }
}

/// The labels that no validation image has, as a list for a message.
pub(super) fn absent(breakdown: &[Breakdown]) -> Option<String> {
    let absent = breakdown.iter().filter(|label| label.support == 0);
    let absent: Vec<_> = absent.map(|label| label.name.clone()).collect();
    (!absent.is_empty()).then(|| list(&absent))
}

/// Image counts by actual and then predicted class. The table is sparse, since there may be
/// thousands of classes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Confusion(BTreeMap<String, BTreeMap<String, usize>>);

impl Confusion {
    pub(super) fn add(&mut self, actual: &str, predicted: &str) {
        let row = self.0.entry(actual.to_owned()).or_default();
        *row.entry(predicted.to_owned()).or_default() += 1;
    }

    /// Every class that an image has or was given, sorted.
    pub fn classes(&self) -> Vec<&str> {
        let classes = self.cells().flat_map(|(actual, predicted, _)| [actual, predicted]);
        classes.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn count(&self, actual: &str, predicted: &str) -> usize {
        self.0.get(actual).and_then(|row| row.get(predicted)).map_or(0, |&count| count)
    }

    /// (actual, predicted, count) off the diagonal, the most frequent first.
    pub fn mistakes(&self) -> Vec<(&str, &str, usize)> {
        let mut mistakes: Vec<_> = self.cells().filter(|cell| cell.0 != cell.1).collect();
        mistakes.sort_by_key(|cell| std::cmp::Reverse(cell.2));
        mistakes
    }

    fn cells(&self) -> impl Iterator<Item = (&str, &str, usize)> {
        self.0.iter().flat_map(|(actual, row)| {
            row.iter().map(move |(predicted, &count)| (&**actual, &**predicted, count))
        })
    }
}
