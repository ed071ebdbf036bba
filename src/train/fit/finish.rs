//! What the loop leaves once its last stage has run.

use anyhow::{Context, Result};

use super::{Fit, Purpose};
use crate::model::Model;
use crate::train::inputs::Inputs;
use crate::train::plan::Planned;
use crate::train::{Epoch, Familiar, Stage, Validation, survey};

pub struct Fitted {
    pub history: Vec<Epoch>,
    /// The index in `history` of the epoch whose weights the model now has.
    pub kept: usize,
    /// The stage of the kept epoch.
    pub stage: Stage,
    /// The kept weights' outputs on the validation images.
    pub validation: Validation,
    /// A fold's model is never saved, so it has none.
    pub familiar: Option<Familiar>,
    /// The stages that ran and were not undone.
    pub(in crate::train) stages: Vec<usize>,
    /// The outputs were multiplied by this at the end, to calibrate their probabilities.
    pub(in crate::train) rescaling: f64,
}

impl Fit<'_> {
    /// Gives the model the weights that are kept, and their final scale.
    pub(super) fn finish(mut self, model: &mut Model) -> Result<Fitted> {
        self.wait_for_writer();
        let learner = self.learner;
        let current = self.state.current_row().context("no stage of the run left a result")?;
        let kept = match self.learner.config.keep_best {
            true => self.state.history.len() - 1 - self.state.epochs_since_best(),
            false => current,
        };
        let last = self.state.history[kept].stage;
        let Planned { stage, items, .. } = &self.plan.0[last];
        let outputs = if kept == current {
            self.latest
        } else {
            model.set_tensors(&self.best)?;
            self.best_outputs
        };
        // A later stage may have changed the blocks that the kept activations came from.
        let mut activations = self.activations.filter(|_| kept == current);
        let stages = [stage.clone()];
        let inputs = Inputs::prepare(learner, model, &stages, &mut activations, |_, _| Ok(()))?;
        let is_spared = items.len() < learner.dataset.train.len();
        let unseen = if is_spared { &learner.aside.held[..] } else { &[] };

        let (validation, rescaling) = match self.purpose {
            Purpose::CrossValidated(folds) => (folds.validation.clone(), folds.rescaling(last)),
            _ => {
                let valid = &learner.dataset.valid;
                let mut validation = outputs
                    .map_or_else(|| inputs.outputs(learner, model, valid, |_, _| Ok(())), Ok)?;
                let rescaling = survey::rescaling(learner, model, &inputs, unseen)?;
                validation.outputs.iter_mut().for_each(|output| *output *= rescaling as f32);
                (validation, rescaling)
            }
        };
        if rescaling != 1.0 {
            model.scale_outputs(rescaling)?;
        }
        if rescaling != 1.0 || validation.is_cross_validated {
            self.state.history[kept].metrics = validation.score(learner.task)?.metrics;
        }
        let familiar = match self.purpose {
            Purpose::Fold => None,
            _ if stage.probe && unseen.is_empty() => Some(survey::familiar(
                learner,
                model,
                &inputs,
                &learner.aside.untaught(learner.dataset),
            )?),
            _ => Some(survey::familiar(learner, model, &inputs, unseen)?),
        };
        let stages = self.state.kept_stages();
        let planned = stages.iter().map(|&stage| &self.plan.0[stage]).filter(|it| !it.stage.probe);
        let taught = planned.map(|it| it.items).max_by_key(|items| items.len()).unwrap_or_default();
        let validation = Validation {
            taught: Some(
                taught.iter().filter_map(|&item| learner.dataset.digest_of(item)).collect(),
            ),
            doubted: self.state.doubts.map(|doubts| survey::doubted(learner, doubts)),
            ..validation
        };
        let history = self.state.history;
        let stage = stage.clone();
        Ok(Fitted { history, kept, stage, validation, familiar, stages, rescaling })
    }
}
