//! Scores as a user should see them: with intervals and a verdict, and not flattered by tuning.

use anyhow::Result;

use super::multi_label::{Columns, MultiLabel};
use super::tuning::{FOLDS, HeldOut, Tuner};
use super::vocabulary::Vocabulary;
use super::{Groups, Sample, Scores, TaskSpec, Unseen, check_outputs, verdict};

/// A smaller share of images from training's groups cannot move a score much.
const MANY_SEEN: f64 = 0.05;

/// A model's outputs on a validation set.
pub struct Evidence<'a> {
    /// The head's raw outputs, a row per sample.
    pub outputs: &'a [f32],
    pub samples: Vec<Sample<'a>>,
    pub groups: Groups,
    /// For each sample, whether training had images of its group.
    pub is_seen: Vec<bool>,
    /// The same images have the same id, whatever their names, order and annotations.
    pub id: String,
}

impl<'a> Evidence<'a> {
    /// Where these very images chose the thresholds, each is judged by those that the images of
    /// the other folds would have chosen. A threshold for a need gets a note instead, since the
    /// other folds may be too few to promise what all the images did.
    pub fn assess(&self, spec: &TaskSpec) -> Result<Scores> {
        let held_out = match spec {
            TaskSpec::MultiLabel { labels, tuning: Some(tuning), .. }
                if tuning.images == self.id =>
            {
                let tuner = self.tuner(labels)?;
                let mut held_out = tuner.hold_out(tuning.metric, tuning.per_label.is_some());
                for (label, threshold) in spec.need_thresholds()? {
                    held_out.fix(label, threshold);
                }
                Some(held_out)
            }
            _ => None,
        };
        let all: Vec<_> = (0..self.samples.len()).collect();
        let mut scores = self.score(spec, held_out.as_ref(), &all)?;
        if held_out.is_some() {
            scores.cross_validated = true;
            scores.notes.push(format!(
                "these images chose the thresholds, so what depends on them is cross-validated in \
                 {} folds",
                FOLDS.min(self.groups.count())
            ));
        }
        scores.notes.extend(spec.needs().iter().map(|need| need.note(&self.id)));
        scores.notes.extend(self.groups.caveat());
        scores.verdicts = verdict::of(&scores, spec.kind(), all.len(), self.groups.count());

        let unseen: Vec<_> = all.iter().copied().filter(|&image| !self.is_seen[image]).collect();
        if unseen.len() < all.len() {
            let seen = all.len() - unseen.len();
            let is_grave = seen as f64 >= MANY_SEEN * all.len() as f64;
            let messages = if is_grave { &mut scores.verdicts } else { &mut scores.notes };
            messages.push(format!(
                "{seen} of the {} validation images are of a group, such as a person or a video, that \
                 training has too, so new groups may score worse",
                all.len()
            ));
            // There may be no such images, or none that can be scored.
            scores.unseen =
                self.score(spec, held_out.as_ref(), &unseen).ok().map(|scores| Unseen {
                    images: unseen.len(),
                    metrics: scores.metrics,
                    intervals: scores.intervals,
                });
        }
        Ok(scores)
    }

    /// Chooses thresholds for a multi-label model of these `labels`.
    pub(super) fn tuner(&self, labels: &[String]) -> Result<Tuner> {
        check_outputs(self.outputs, self.samples.len(), labels.len())?;
        let columns = Columns::new(&Vocabulary::new(labels)?, self.outputs, &self.samples)?;
        Ok(Tuner::new(columns.labels(), &self.groups))
    }

    /// The outputs and samples of some of the images.
    pub(super) fn part(&self, images: &[usize]) -> (Vec<f32>, Vec<Sample<'a>>) {
        let width = self.outputs.len() / self.samples.len().max(1);
        let outputs = images.iter().flat_map(|image| &self.outputs[image * width..][..width]);
        (outputs.copied().collect(), images.iter().map(|&image| self.samples[image]).collect())
    }

    fn score(
        &self,
        spec: &TaskSpec,
        held_out: Option<&HeldOut>,
        images: &[usize],
    ) -> Result<Scores> {
        let task = match (spec, held_out) {
            (TaskSpec::MultiLabel { labels, .. }, Some(held_out)) => Box::new(MultiLabel {
                vocabulary: Vocabulary::new(labels)?,
                thresholds: spec.thresholds().unwrap_or_default(),
                held_out: Some(held_out.part(images)),
            }),
            _ => spec.build()?,
        };
        let (outputs, samples) = self.part(images);
        let groups = Groups::new(images.iter().map(|&image| self.groups.of_image()[image]));
        // One image shows no spread.
        task.score_with(&outputs, &samples, Some(&groups).filter(|groups| groups.count() > 1))
    }
}
