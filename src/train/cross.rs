//! Scoring a recipe on data that has no validation side. Each fold is trained as a run of its own,
//! and the last model then takes the stages that most of them kept, on every image.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Aside, Checkpoint, Epoch, Event, Fitted, Learner, Observer, Purpose, Start, Validation, fit,
};
use crate::model::{Model, Tensors};
use crate::progress::{Progress, Silent};
use crate::run::{LockedRun, json};
use crate::task::Metrics;

pub struct CrossValidation {
    /// Each image's outputs, from the fold that left it out.
    pub(super) validation: Validation,
    folds: Vec<Fold>,
}

/// How one fold's training went.
#[derive(Serialize, Deserialize)]
struct Fold {
    history: Vec<Epoch>,
    stages: Vec<usize>,
    rescaling: f64,
}

/// Trains the folds that `run` does not have yet. `model` makes a new model, or the one of a
/// checkpoint's weights.
pub fn cross_validate(
    learner: &Learner,
    model: impl Fn(Option<&Tensors>) -> Result<Model>,
    found_rate: Option<f64>,
    run: &LockedRun,
    observer: &dyn Observer,
) -> Result<CrossValidation> {
    let count = learner.dataset.folds.len();
    observer
        .progress()
        .note(&format!("cross-validating in {count} folds, and then training on all images"));
    let mut all = Validation { is_cross_validated: true, ..Validation::default() };
    let mut folds = Vec::new();
    for fold in 0..count {
        let run = run.fold(fold)?;
        if !run.summary().exists() {
            let dataset = &learner.dataset.fold(fold);
            let aside = &Aside::draw(dataset, learner.seed, &Default::default());
            let (mut model, start) = if run.checkpoint().exists() {
                let checkpoint = Checkpoint::load(&run.checkpoint())?;
                (model(Some(&checkpoint.model))?, Start::Resumed(Box::new(checkpoint)))
            } else {
                (model(None)?, Start::Fresh(found_rate))
            };
            let quiet = Quiet { observer, fold, count };
            let Fitted { history, mut validation, stages, rescaling, .. } = fit(
                &Learner { dataset, aside, ..*learner },
                &mut model,
                start,
                Purpose::Fold,
                &run,
                &quiet,
            )?;
            validation.identify(dataset);
            validation.save(&run.validation())?;
            json::save(&run.summary(), &Fold { history, stages, rescaling })?;
        }
        let Validation { images, outputs, .. } = Validation::load(&run.validation())?;
        all.images.extend(images);
        all.outputs.extend(outputs);
        folds.push(json::load(&run.summary())?);
    }
    Ok(CrossValidation { validation: all, folds })
}

impl CrossValidation {
    pub(super) fn keeps(&self, stage: usize) -> bool {
        2 * self.folds.iter().filter(|fold| fold.stages.contains(&stage)).count() > self.folds.len()
    }

    /// The mean of the folds' figures after that epoch, or after their last one before it.
    pub(super) fn metrics(&self, stage: usize, epoch: u32) -> Result<Metrics> {
        let rows = self.folds.iter().filter_map(|fold| {
            fold.history.iter().rfind(|row| row.stage == stage && row.epoch <= epoch)
        });
        let rows: Vec<_> = rows.map(|row| &row.metrics).collect();
        let mean = |name| {
            let values: Vec<_> = rows.iter().filter_map(|row| row.get(name)).collect();
            (name, values.iter().sum::<f64>() / values.len() as f64)
        };
        let first = rows.first().context("no fold ran this stage")?;
        Ok(Metrics::new(first.iter().map(|(name, _)| mean(name))))
    }

    /// The mean of what the folds that ended with `stage` multiplied their outputs by.
    pub(super) fn rescaling(&self, stage: usize) -> f64 {
        let alike = self.folds.iter().filter(|fold| fold.stages.last() == Some(&stage));
        let factors: Vec<_> = alike.map(|fold| fold.rescaling).collect();
        if factors.is_empty() { 1.0 } else { factors.iter().sum::<f64>() / factors.len() as f64 }
    }
}

/// Passes on a fold's progress and the user's interruption, but neither its epochs nor its notes.
struct Quiet<'a> {
    observer: &'a dyn Observer,
    fold: usize,
    count: usize,
}

impl Observer for Quiet<'_> {
    fn progress(&self) -> &dyn Progress {
        &Silent
    }

    fn event(&self, event: Event) {
        match event {
            Event::Started { .. } => self.observer.event(Event::Started { history: &[] }),
            Event::Batch { stage, epoch, train_loss, work } => {
                // The model that learns from every image comes last.
                let work = work.of_fit(self.fold, self.count + 1);
                self.observer.event(Event::Batch { stage, epoch, train_loss, work });
            }
            Event::Epoch(_) => {}
        }
    }

    fn interrupted(&self) -> bool {
        self.observer.interrupted()
    }
}
