//! Averaging the predictions of several models.
//!
//! Their raw outputs cannot be averaged, since each model has its own scale for values and its own
//! view of the image.

use anyhow::{Result, bail, ensure};

use super::tta::log;
use super::vocabulary::list;
use super::{Prediction, Task, TaskSpec};
use crate::data::{Size, TaskKind, View};

impl TaskSpec {
    /// Requires that `other` answers with the same labels, points or values, in the same order.
    pub fn require_same_question(&self, other: &Self) -> Result<()> {
        ensure!(
            self.kind() == other.kind(),
            "the first is a {} model, and the second a {} model",
            self.kind(),
            other.kind()
        );
        ensure!(
            self.has_confidences() == other.has_confidences(),
            "only one of them gives its points a confidence"
        );
        let [ours, theirs] = [self, other].map(Self::answer_names);
        for (which, own, rest) in [("first", &ours, &theirs), ("second", &theirs, &ours)] {
            let extra: Vec<_> = own.iter().filter(|name| !rest.contains(name)).cloned().collect();
            if !extra.is_empty() {
                bail!("only the {which} predicts {}", list(&extra));
            }
        }
        ensure!(ours == theirs, "they predict in different orders: {}", list(&ours));
        Ok(())
    }

    /// The names of the labels, the points or the values.
    pub fn answer_names(&self) -> Vec<String> {
        match self {
            Self::MultiLabel { labels, .. } | Self::SingleLabel { labels, .. } => labels.clone(),
            Self::Points { count, names, .. } if names.is_empty() => {
                (0..*count).map(|index| index.to_string()).collect()
            }
            Self::Points { names, .. } => names.clone(),
            Self::Values { columns, .. } => columns.iter().map(|it| it.name.clone()).collect(),
        }
    }

    /// The mean of some models' predictions for one image. `task`, which is of this kind, chooses
    /// labels from the mean probabilities by its own thresholds.
    pub fn average(&self, task: &dyn Task, predictions: &[&Prediction]) -> Prediction {
        let mean = |number: &dyn Fn(&Prediction) -> f64| {
            predictions.iter().map(|each| number(each)).sum::<f64>() / predictions.len() as f64
        };
        match predictions[0] {
            Prediction::Labels { probabilities, .. } => {
                let logit = |label: usize| {
                    let probability = mean(&|each| each.probabilities()[label].1.into());
                    match self.kind() {
                        TaskKind::MultiLabel => (log(probability) - log(1.0 - probability)) as f32,
                        _ => log(probability) as f32,
                    }
                };
                let outputs: Vec<_> = (0..probabilities.len()).map(logit).collect();
                // Labels do not depend on the view.
                task.predict(&outputs, &View::whole(Size::square(1)))
            }
            Prediction::Points { points, names, confidences } => {
                // A model that has not seen a point only guesses where it is.
                let weight = |each: &Prediction, index: usize| {
                    each.confidences().get(index).map_or(1.0, |it| it.max(f32::MIN_POSITIVE).into())
                };
                let total = |index: usize| mean(&|each| weight(each, index));
                let point = |index: usize| {
                    [0, 1].map(|axis| {
                        let weighted = mean(&|each| {
                            weight(each, index) * f64::from(each.points()[index][axis])
                        });
                        (weighted / total(index)) as f32
                    })
                };
                Prediction::Points {
                    points: (0..points.len()).map(point).collect(),
                    names: names.clone(),
                    confidences: (0..confidences.len()).map(|index| total(index) as f32).collect(),
                }
            }
            Prediction::Values { values } => {
                let value = |(index, (name, _)): (usize, &(String, f64))| {
                    (name.clone(), mean(&|each| each.values()[index].1))
                };
                Prediction::Values { values: values.iter().enumerate().map(value).collect() }
            }
        }
    }
}
