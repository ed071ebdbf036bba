//! The loop's part in a trial: what it starts from, its verdict, and undoing it.

use std::sync::Arc;

use anyhow::Result;

use super::Fit;
use crate::model::Model;
use crate::train::features::FeatureTable;
use crate::train::inputs::Inputs;
use crate::train::probe;
use crate::train::state::UNDONE;
use crate::train::trial::{SOLVED, Verdict, errors_aside};

impl Fit<'_> {
    /// Measures what the trial has to beat, unless a checkpoint holds that. It returns whether the
    /// trial is worth running.
    pub(super) fn begin_trial(&mut self, model: &mut Model, inputs: &Inputs) -> Result<bool> {
        if self.state.errors_before.is_some() {
            return Ok(true);
        }
        let learner = self.learner;
        if !learner.aside.can_judge() {
            self.note("skipping the trial: there are too few training images to judge it by");
            self.state.trial_gain = Some(UNDONE);
            return Ok(false);
        }
        self.wait_for_writer();
        self.fallback = model.tensors()?;
        self.state.begin_trial();
        if let Some(features) = self.solved_features(model)? {
            self.state.calibration =
                Some(probe::solve(learner, model, &features, &learner.aside.rest)?.calibration);
        }
        let errors = errors_aside(learner, model, inputs)?;
        if errors.share <= SOLVED {
            self.note("skipping the trial: there is hardly anything left to learn");
            self.undo_trial(model)?;
            return Ok(false);
        }
        self.state.errors_before = Some(errors.each);
        Ok(true)
    }

    /// If the model's latest stage was a solved probe, this returns the features that it was solved
    /// on.
    pub(super) fn solved_features(&self, model: &mut Model) -> Result<Option<Arc<FeatureTable>>> {
        let learner = self.learner;
        let stage =
            self.state.current_row().map(|row| &self.plan.0[self.state.history[row].stage].stage);
        let Some(probe) = stage.filter(|stage| stage.is_solved()) else { return Ok(None) };
        let suits = learner.size(probe) == learner.size(&self.planned().stage);
        let images = Inputs::images(learner, probe, self.activations.clone().filter(|_| suits));
        images.features(learner, model, probe, |_, _| Ok(())).map(Some)
    }

    /// Gives `None` for a stage that is no trial.
    pub(super) fn judge_trial(
        &self,
        model: &mut Model,
        inputs: &Inputs,
    ) -> Result<Option<Verdict>> {
        let (Some(wanted), Some(before)) = (self.planned().stage.trial, &self.state.errors_before)
        else {
            return Ok(None);
        };
        let after = errors_aside(self.learner, model, inputs)?.each;
        let verdict = Verdict::new(before, &after, wanted.0, self.learner.dataset.train.len());
        self.note(&verdict.describe(before.len()));
        Ok(Some(verdict))
    }

    pub(super) fn undo_trial(&mut self, model: &mut Model) -> Result<()> {
        model.set_tensors(&std::mem::take(&mut self.fallback))?;
        self.state.undo_stage();
        Ok(())
    }
}
