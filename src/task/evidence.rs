//! Scores as a user should see them: with intervals, and not flattered by tuning.

use anyhow::Result;

use super::multi_label::MultiLabel;
use super::tuning::FOLDS;
use super::vocabulary::Vocabulary;
use super::{Groups, Sample, Scores, Task, TaskSpec, sweep};

/// A model's outputs on a validation set.
pub struct Evidence<'a> {
    /// Raw, a row per sample.
    pub outputs: &'a [f32],
    pub samples: Vec<Sample<'a>>,
    pub groups: Groups,
    /// The same for the same images, whatever their names, order and annotations.
    pub id: String,
}

impl Evidence<'_> {
    /// Where these very images chose the thresholds, each is judged by those that the images of
    /// the other folds would have chosen.
    pub fn assess(&self, spec: &TaskSpec) -> Result<Scores> {
        let score =
            |task: &dyn Task| task.score_with(self.outputs, &self.samples, Some(&self.groups));
        let mut scores = match spec {
            TaskSpec::MultiLabel { labels, tuning: Some(tuning), .. }
                if tuning.images == self.id =>
            {
                let vocabulary = Vocabulary::new(labels)?;
                let tuner = sweep::tuner(&vocabulary, self)?;
                let mut scores = score(&MultiLabel {
                    vocabulary,
                    thresholds: spec.thresholds().unwrap_or_default(),
                    held_out: Some(tuner.hold_out(tuning.metric, tuning.per_label.is_some())),
                })?;
                scores.cross_validated = true;
                scores.notes.push(format!(
                    "these images chose the thresholds, so what depends on them is \
                     cross-validated in {} folds",
                    FOLDS.min(self.groups.count())
                ));
                scores
            }
            _ => score(&*spec.build()?)?,
        };
        scores.notes.extend(self.groups.caveat());
        Ok(scores)
    }
}
