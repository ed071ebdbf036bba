//! Several models that answer as one.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Answer, ModelFile, Novelty, Predictor};
use crate::kernels::Compute;
use crate::progress::Progress;

/// One model is an ensemble too, whose answers are that model's own.
pub struct Ensemble<'a> {
    /// Its thresholds turn the mean probabilities into labels.
    first: &'a ModelFile,
    members: Vec<Predictor<'a>>,
}

impl<'a> Ensemble<'a> {
    /// Refuses models that do not answer the same question.
    pub fn new(files: &'a [ModelFile], compute: &Compute, tta: bool) -> Result<Self> {
        let (first, others) = files.split_first().context("an ensemble needs a model")?;
        for other in others {
            first.card().task.require_same_question(&other.card().task).with_context(|| {
                format!("cannot average {} and {}", first.path.display(), other.path.display())
            })?;
        }
        let members = files.iter().map(|file| Predictor::new(file, compute, tta));
        Ok(Self { first, members: members.collect::<Result<_>>()? })
    }

    /// Warns if `--tta` can change nothing in the first model.
    pub fn warn_of_idle_tta(&self, progress: &dyn Progress) {
        self.members[0].warn_of_idle_tta(progress);
    }

    /// Warns if features could not be kept. All models share one store, so the first speaks for
    /// them.
    pub fn warn_of_store(&self, progress: &dyn Progress) {
        self.members[0].warn_of_store(progress);
    }

    /// How many files to give [`Self::answer`] at once.
    pub fn batch_size(&self) -> usize {
        self.members.iter().map(Predictor::batch_size).min().unwrap_or(1)
    }

    /// Returns the models' mean answer for each of `paths`, or why one of them has none. The
    /// embedding is the first model's.
    pub fn answer(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<Answer>>> {
        if let [only] = &mut self.members[..] {
            return only.answer(paths);
        }
        let mut by_image: Vec<_> = paths.iter().map(|_| Vec::new()).collect();
        for member in &mut self.members {
            for (answers, answer) in by_image.iter_mut().zip(member.answer(paths)?) {
                answers.push(answer);
            }
        }
        let mean = |answers: Vec<Result<Answer>>| {
            let mut answers = answers.into_iter().collect::<Result<Vec<_>>>()?;
            let predictions: Vec<_> = answers.iter().map(|answer| &answer.prediction).collect();
            let prediction = self.first.card().task.average(&*self.first.task, &predictions);
            let novelty = mean_novelty(&answers);
            Ok(Answer { prediction, novelty, embedding: answers.swap_remove(0).embedding })
        };
        Ok(by_image.into_iter().map(mean).collect())
    }
}

/// Averages over the models that have a novelty. An image is unfamiliar only if more than half of
/// them say so, which keeps that mark about as rare among ordinary images as it is for one model.
fn mean_novelty(answers: &[Answer]) -> Option<Novelty> {
    let each: Vec<_> = answers.iter().filter_map(|answer| answer.novelty.as_ref()).collect();
    (!each.is_empty()).then(|| Novelty {
        novelty: each.iter().map(|it| it.novelty).sum::<f32>() / each.len() as f32,
        unfamiliar: 2 * each.iter().filter(|it| it.unfamiliar).count() > each.len(),
    })
}
