//! The training loop.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::activations::KeptActivations;
use super::ahead::ahead;
use super::checkpoint::Writer;
use super::features::Features;
use super::inputs::Inputs;
use super::pace::{Pace, Work};
use super::plan::{Plan, Planned};
use super::schedule::one_cycle;
use super::state::{SmoothedLoss, Taken, UNDONE};
use super::trial::{SOLVED, Verdict};
use super::{
    Checkpoint, CrossValidation, Epoch, Event, Familiar, Interrupted, Learner, Observer, Stage,
    State, Validation,
};
use crate::kernels::Backlog;
use crate::model::{Adjustment, Model, Tensors};
use crate::optim::AdamW;
use crate::run::LockedRun;
use crate::task::Metrics;

pub struct Fitted {
    pub history: Vec<Epoch>,
    /// The index in `history` of the epoch whose weights the model now has.
    pub kept: usize,
    /// That epoch's stage.
    pub stage: Stage,
    /// Those weights' outputs.
    pub validation: Validation,
    /// A fold has none.
    pub familiar: Option<Familiar>,
    /// The stages that ran and were not undone.
    pub(super) stages: Vec<usize>,
    /// What the outputs were multiplied by at the end, to make their probabilities true.
    pub(super) rescaling: f64,
}

/// What a model is trained for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// To be saved, and scored on the validation side.
    Validated,
    /// Only to be scored.
    Fold,
    /// To be saved, with the score of its folds.
    CrossValidated(&'a CrossValidation),
}

/// Where the loop starts from.
pub enum Start {
    /// With the rate finder's answer, if the config asks for one.
    Fresh(Option<f64>),
    /// With a model that has the checkpoint's weights.
    Resumed(Box<Checkpoint>),
}

impl Start {
    pub fn found_rate(&self) -> Option<f64> {
        match self {
            Self::Fresh(rate) => *rate,
            Self::Resumed(checkpoint) => checkpoint.state.found_rate,
        }
    }
}

impl Learner<'_> {
    /// Trains `model` through the config's stages, keeping a checkpoint and the history in `run`.
    pub fn fit(
        &self,
        model: &mut Model,
        start: Start,
        purpose: Purpose,
        run: &LockedRun,
        observer: &dyn Observer,
    ) -> Result<Fitted> {
        let (state, moments, best, fallback) = match start {
            Start::Fresh(found_rate) => {
                (State::new(found_rate), None, Tensors::new(), Tensors::new())
            }
            Start::Resumed(checkpoint) => {
                let Checkpoint { state, optimiser, best, fallback, .. } = *checkpoint;
                (state, Some(optimiser), best, fallback)
            }
        };
        let fit = Fit {
            learner: self,
            purpose,
            plan: &self.plan(state.found_rate),
            state,
            unread: Backlog::default(),
            activations: None,
            latest: None,
            fallback,
            best,
            best_outputs: None,
            run,
            writer: Writer::new(run.checkpoint(), self.config.checkpoint_seconds),
            clock: Instant::now(),
            pace: Pace::default(),
            observer,
        };
        fit.all_stages(model, moments)
    }
}

struct Fit<'a> {
    learner: &'a Learner<'a>,
    purpose: Purpose<'a>,
    plan: &'a Plan<'a>,
    state: State,
    /// The losses that `state` still lacks.
    unread: Backlog<Taken>,
    activations: Option<Arc<KeptActivations>>,
    /// The outputs of the latest weights that were validated and not undone, unless they were made
    /// before the run was resumed.
    latest: Option<Validation>,
    /// The weights from before the trial that is under way.
    fallback: Tensors,
    best: Tensors,
    /// The outputs of `best`, unless they were made before the run was resumed.
    best_outputs: Option<Validation>,
    run: &'a LockedRun,
    writer: Writer,
    clock: Instant,
    pace: Pace,
    observer: &'a dyn Observer,
}

impl<'a> Fit<'a> {
    fn planned(&self) -> &'a Planned<'a> {
        &self.plan.0[self.state.stage]
    }

    fn note(&self, message: &str) {
        self.observer.progress().note(message);
    }

    fn all_stages(mut self, model: &mut Model, mut moments: Option<Tensors>) -> Result<Fitted> {
        ensure!(
            self.state.stage < self.plan.0.len(),
            "the checkpoint lies past the end of this run's stages"
        );
        self.observer.event(Event::Started { history: &self.state.history });
        while self.state.stage < self.plan.0.len() {
            self.run_stage(model, moments.take())?;
            self.state.next_stage();
            while let Some(Planned { stage, .. }) = self.plan.0.get(self.state.stage)
                && let Some(reason) = self.reason_to_skip(stage)?
            {
                // One line is enough for all the stages that wait for one trial.
                if self.state.trial_gain != Some(UNDONE) {
                    self.note(&format!("skipping the next {} stage: {reason}", stage.phase()));
                }
                if stage.trial.is_some() && stage.after_gain.is_none() {
                    self.state.trial_gain = Some(UNDONE);
                }
                self.state.next_stage();
            }
        }
        let is_on_host = self.learner.compute.device().is_cpu();
        let fitted = self.finish(model)?;
        // The host needs the room for the results. A GPU would plan every layer again for the report.
        if is_on_host {
            model.release_buffers();
        }
        Ok(fitted)
    }

    fn reason_to_skip(&self, stage: &Stage) -> Result<Option<String>> {
        match self.purpose {
            Purpose::CrossValidated(folds) => {
                Ok((!folds.keeps(self.state.stage)).then(|| "most folds did without it".into()))
            }
            _ => self.learner.reason_to_skip(stage, &self.state, self.latest.as_ref()),
        }
    }

    /// `moments` are the optimiser's, if a checkpoint was taken within this stage.
    fn run_stage(&mut self, model: &mut Model, moments: Option<Tensors>) -> Result<()> {
        let (learner, planned) = (self.learner, self.planned());
        let stage = &planned.stage;
        model.release_buffers();
        let mut optimiser = learner.optimiser(model, stage)?;
        if let Some(moments) = moments {
            optimiser.restore(&moments, self.state.stage_steps(planned.steps_per_row) as u64)?;
        }
        let stages: Vec<_> =
            self.plan.0[self.state.stage..].iter().map(|it| it.stage.clone()).collect();
        let mut activations = self.activations.take();
        let inputs = learner.inputs(model, &stages, &mut activations, |model, seen| {
            self.after_batch(model, &optimiser, seen)
        })?;
        self.activations = activations;
        if stage.trial.is_some() && !self.begin_trial(model, &inputs)? {
            return Ok(());
        }
        if stage.probe_loss
            && learner.wants_caution()
            && self.state.stage_steps(planned.steps_per_row) == 0
            && let Some(features) = self.solved_features(model)?
        {
            self.wait_for_writer();
            self.state.calibration =
                Some(learner.solve_cautiously(model, &features, planned.items)?.calibration);
        }

        let before = stage.trial.and_then(|_| self.latest.take());
        let mut verdict = None;
        while self.state.epoch < stage.rows() && !self.stops_early(stage) {
            match &inputs {
                Inputs::Features(features) if stage.is_solved() => {
                    self.wait_for_writer();
                    self.state.loss = SmoothedLoss::default();
                    let solution = learner.solve(model, features, planned.items)?;
                    self.state.loss.add(solution.loss);
                    if self.state.stage == 0 && learner.has_labels() {
                        self.state.doubts = Some(solution.doubts);
                    }
                    self.state.probe_suffices = solution.suffices;
                    self.state.calibration = Some(solution.calibration);
                }
                _ => self.train_epoch(model, &inputs, &mut optimiser)?,
            }
            if let Some(calibration) = self.state.calibration.clone().filter(|_| stage.probe_loss) {
                self.wait_for_writer();
                learner.centre(model, (&inputs, planned.items), &calibration)?;
            }
            // Weights that are about to be thrown away are not worth a validation.
            if stage.rows() == 1 {
                verdict = self.judge_trial(model, &inputs)?;
                if verdict.is_some_and(|verdict| !verdict.is_kept) {
                    break;
                }
            }
            let validation =
                learner.outputs(model, &inputs, &learner.dataset.valid, |model, validated| {
                    self.after_batch(model, &optimiser, inputs.kept().max(validated))
                })?;
            self.close_epoch(model, stage, &validation)?;
            self.latest = Some(validation);
        }
        match verdict.map_or_else(|| self.judge_trial(model, &inputs), |it| Ok(Some(it)))? {
            Some(verdict) if verdict.is_kept => {
                self.state.trial_gain = Some(verdict.gain.max(0.0));
                self.fallback.clear();
            }
            Some(_) => {
                self.undo_trial(model)?;
                self.latest = before;
            }
            None => {}
        }
        Ok(())
    }

    /// Measures what the trial has to beat, unless a checkpoint holds that. It returns whether the
    /// trial is worth running.
    fn begin_trial(&mut self, model: &mut Model, inputs: &Inputs) -> Result<bool> {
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
                Some(learner.solve(model, &features, &learner.aside.rest)?.calibration);
        }
        let errors = learner.errors_aside(model, inputs)?;
        if errors.share <= SOLVED {
            self.note("skipping the trial: there is hardly anything left to learn");
            self.undo_trial(model)?;
            return Ok(false);
        }
        self.state.errors_before = Some(errors.each);
        Ok(true)
    }

    /// Those of the solved probe that the model is, if it is one.
    fn solved_features(&self, model: &mut Model) -> Result<Option<Arc<Features>>> {
        let learner = self.learner;
        let stage =
            self.state.current_row().map(|row| &self.plan.0[self.state.history[row].stage].stage);
        let Some(probe) = stage.filter(|stage| stage.is_solved()) else { return Ok(None) };
        let suits = learner.size(probe) == learner.size(&self.planned().stage);
        let images = learner.images(probe, self.activations.clone().filter(|_| suits));
        learner.features(model, probe, &images, |_, _| Ok(())).map(Some)
    }

    /// `None` for a stage that is no trial.
    fn judge_trial(&self, model: &mut Model, inputs: &Inputs) -> Result<Option<Verdict>> {
        let (Some(wanted), Some(before)) = (self.planned().stage.trial, &self.state.errors_before)
        else {
            return Ok(None);
        };
        let after = self.learner.errors_aside(model, inputs)?.each;
        let verdict = Verdict::new(before, &after, wanted.0, self.learner.dataset.train.len());
        self.note(&verdict.describe(before.len()));
        Ok(Some(verdict))
    }

    fn undo_trial(&mut self, model: &mut Model) -> Result<()> {
        model.set_tensors(&std::mem::take(&mut self.fallback))?;
        self.state.undo_stage();
        Ok(())
    }

    fn train_epoch(
        &mut self,
        model: &mut Model,
        inputs: &Inputs,
        optimiser: &mut AdamW,
    ) -> Result<()> {
        let (learner, planned) = (self.learner, self.planned());
        let steps = planned.steps_per_row;
        let batches = planned
            .batches(learner.seed, self.state.history.len())
            .take(steps)
            .skip(self.state.batch);
        ahead(learner.compute, batches.map(|(items, pass)| inputs.load(&items, pass)), |batches| {
            for batch in batches {
                let settings =
                    one_cycle(&planned.stage, self.state.stage_steps(steps), planned.steps());
                let adjustment =
                    Adjustment { reader: self.writer.reader(), ..optimiser.next_step(settings)? };
                let calibration =
                    self.state.calibration.as_ref().filter(|_| planned.stage.probe_loss);
                let loss =
                    learner.learn(model, &batch?, calibration, self.state.steps, adjustment)?;
                self.unread.push(self.state.next_step(settings.rates[2], steps), loss);
                self.read_losses(self.state.batch == steps)?;
                self.after_batch(model, optimiser, inputs.kept())?;
            }
            Ok(())
        })
    }

    /// Takes in the losses that are due, or `all`.
    fn read_losses(&mut self, all: bool) -> Result<()> {
        while let Some((taken, loss)) = self.unread.pop(all)? {
            let loss = loss[0];
            ensure!(
                loss.is_finite(),
                "the loss is not finite ({loss}) at step {} of {} epoch {}, where the learning \
                 rate was {:.1e}. {}",
                taken.batch,
                self.planned().stage.phase(),
                self.state.epoch,
                taken.lr,
                self.divergence_advice(),
            );
            self.state.add_loss(taken, loss);
        }
        Ok(())
    }

    /// Reports progress, and writes a checkpoint if one is due or the run is interrupted. So far
    /// in this epoch, `forward` images have gone through the body without training.
    fn after_batch(&mut self, model: &Model, optimiser: &AdamW, forward: usize) -> Result<()> {
        let started = std::mem::replace(&mut self.clock, Instant::now());
        let lasted = (self.clock - started).as_secs_f64();
        self.state.seconds += lasted;
        let work = Work::new(self.plan, &self.state, forward);
        if let Some(estimate) = self.pace.estimate(&work, lasted) {
            self.note(&estimate);
        }
        self.observer.event(Event::Batch {
            stage: &self.planned().stage,
            epoch: self.state.epoch,
            train_loss: Some(self.state.loss.get()).filter(|loss| !loss.is_nan()),
            done: work.share_done(),
        });
        let interrupted = self.observer.interrupted();
        if interrupted || !self.writer.is_busy() {
            self.wait_for_writer();
        }
        if interrupted || self.writer.is_due() {
            self.read_losses(true)?;
            self.writer.start(Checkpoint {
                state: self.state.clone(),
                model: model.live_tensors()?,
                optimiser: optimiser.live_tensors(),
                best: self.best.clone(),
                fallback: self.fallback.clone(),
            })?;
        }
        if interrupted {
            self.wait_for_writer();
            return Err(Interrupted.into());
        }
        Ok(())
    }

    fn close_epoch(&mut self, model: &Model, stage: &Stage, validation: &Validation) -> Result<()> {
        let metrics = match self.purpose {
            Purpose::CrossValidated(folds) => folds.metrics(self.state.stage, self.state.epoch)?,
            _ => self.finite_metrics(stage, validation)?,
        };
        self.observer.event(Event::Epoch(self.state.next_epoch(stage, metrics)));
        if self.learner.config.keep_best && self.state.epochs_since_best() == 0 {
            (self.best, self.best_outputs) = (model.tensors()?, Some(validation.clone()));
        }
        self.tolerate(Epoch::save_all(self.run, &self.state.history));
        Ok(())
    }

    /// Finite outputs can still be so far off that their loss overflows.
    fn finite_metrics(&self, stage: &Stage, validation: &Validation) -> Result<Metrics> {
        if validation.outputs.iter().all(|output| output.is_finite()) {
            let metrics = validation.score(self.learner.task)?.metrics;
            if metrics.iter().all(|(_, value)| value.is_finite()) {
                return Ok(metrics);
            }
        }
        bail!(
            "the validation loss is not finite after {} epoch {}, where the learning rate peaks \
             at {:.1e}. {}",
            stage.phase(),
            self.state.epoch,
            stage.rates()[2],
            self.divergence_advice(),
        )
    }

    fn divergence_advice(&self) -> String {
        let key = self.learner.config.key_of(self.state.stage, "lr");
        let found = self.learner.config.key_of_found_rate();
        let finder = if key == found { ", or let `onecycle lr-find` suggest a rate" } else { "" };
        format!("No model was saved; lower `{key}`{finder}")
    }

    fn stops_early(&self, stage: &Stage) -> bool {
        let patience = self.learner.config.patience;
        let stalled = patience.filter(|&patience| self.state.is_stalled(patience));
        if let Some(patience) = stalled {
            self.note(&format!(
                "the {} stage stops early: valid_loss has not improved, with a patience of {patience}",
                stage.phase()
            ));
        }
        stalled.is_some()
    }

    fn finish(mut self, model: &mut Model) -> Result<Fitted> {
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
        let inputs = learner.inputs(model, &stages, &mut activations, |_, _| Ok(()))?;
        let is_spared = items.len() < learner.dataset.train.len();
        let unseen = if is_spared { &learner.aside.held[..] } else { &[] };

        let (validation, rescaling) = match self.purpose {
            Purpose::CrossValidated(folds) => (folds.validation.clone(), folds.rescaling(last)),
            _ => {
                let valid = &learner.dataset.valid;
                let mut validation = outputs
                    .map_or_else(|| learner.outputs(model, &inputs, valid, |_, _| Ok(())), Ok)?;
                let rescaling = learner.rescaling(model, &inputs, unseen)?;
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
            _ if stage.probe && unseen.is_empty() => {
                Some(learner.familiar(model, &inputs, &learner.aside.untaught(learner.dataset))?)
            }
            _ => Some(learner.familiar(model, &inputs, unseen)?),
        };
        let stages = self.state.kept_stages();
        let planned = stages.iter().map(|&stage| &self.plan.0[stage]).filter(|it| !it.stage.probe);
        let taught = planned.map(|it| it.items).max_by_key(|items| items.len()).unwrap_or_default();
        let validation = Validation {
            taught: Some(
                taught.iter().filter_map(|&item| learner.dataset.digest_of(item)).collect(),
            ),
            doubted: self.state.doubts.map(|doubts| learner.doubted(doubts)),
            ..validation
        };
        let (history, stage) = (self.state.history, stage.clone());
        Ok(Fitted { history, kept, stage, validation, familiar, stages, rescaling })
    }

    /// Waits until no checkpoint is being written, so that the weights may change.
    fn wait_for_writer(&mut self) {
        let written = self.writer.wait();
        self.tolerate(written);
    }

    /// A full disk may be cleared before the run ends, so it is no reason to stop learning.
    fn tolerate(&self, written: Result<()>) {
        if let Err(error) = written {
            self.note(&format!("warning: {error:#}; any earlier copy is still whole"));
        }
    }
}
