//! The training loop.

mod finish;
mod trials;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::activations::KeptActivations;
use super::ahead::ahead;
use super::checkpoint::Writer;
use super::inputs::Inputs;
use super::plan::{Plan, Planned};
use super::schedule::one_cycle;
use super::state::{SmoothedLoss, Taken, UNDONE};
use super::step::take_step;
use super::{
    Checkpoint, CrossValidation, Epoch, Event, Interrupted, Learner, Observer, Stage, State,
    Validation, Work, payoff, probe,
};
use crate::kernels::Backlog;
use crate::model::{Adjustment, Model, Tensors};
use crate::optim::AdamW;
use crate::run::LockedRun;
use crate::task::Metrics;

pub use finish::Fitted;

/// What a model is trained for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// It will be saved, and scored on the validation side.
    Validated,
    /// It will only be scored.
    Fold,
    /// It will be saved with the score of its folds.
    CrossValidated(&'a CrossValidation),
}

/// Where the loop starts from.
pub enum Start {
    /// A new run carries the rate finder's answer, if the config asks for one.
    Fresh(Option<f64>),
    /// The model must already have this checkpoint's weights.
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

/// Trains `model` through the config's stages, keeping a checkpoint and the history in `run`.
pub fn fit(
    learner: &Learner,
    model: &mut Model,
    start: Start,
    purpose: Purpose,
    run: &LockedRun,
    observer: &dyn Observer,
) -> Result<Fitted> {
    let (state, moments, best, fallback) = match start {
        Start::Fresh(found_rate) => (State::new(found_rate), None, Tensors::new(), Tensors::new()),
        Start::Resumed(checkpoint) => {
            let Checkpoint { state, optimiser, best, fallback, .. } = *checkpoint;
            (state, Some(optimiser), best, fallback)
        }
    };
    let fit = Fit {
        learner,
        purpose,
        plan: &Plan::new(learner, state.found_rate),
        state,
        unread: Backlog::default(),
        activations: None,
        latest: None,
        fallback,
        best,
        best_outputs: None,
        run,
        writer: Writer::new(run.checkpoint(), learner.config.checkpoint_seconds),
        clock: Instant::now(),
        observer,
    };
    fit.all_stages(model, moments)
}

struct Fit<'a> {
    learner: &'a Learner<'a>,
    purpose: Purpose<'a>,
    plan: &'a Plan<'a>,
    state: State,
    /// The losses that have not been read into `state` yet.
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
    observer: &'a dyn Observer,
}

impl<'a> Fit<'a> {
    fn planned(&self) -> &'a Planned<'a> {
        &self.plan.0[self.state.stage]
    }

    /// The number of the epoch that is under way, counted from 1 through the whole run.
    fn epoch_number(&self) -> usize {
        self.state.history.len() + 1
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
            _ => payoff::reason_to_skip(self.learner, stage, &self.state, self.latest.as_ref()),
        }
    }

    /// `moments` are the optimiser's, if a checkpoint was taken within this stage.
    fn run_stage(&mut self, model: &mut Model, moments: Option<Tensors>) -> Result<()> {
        let learner = self.learner;
        let planned = self.planned();
        let stage = &planned.stage;
        model.release_buffers();
        let mut optimiser = learner.optimiser(model, stage)?;
        if let Some(moments) = moments {
            optimiser.restore(&moments, self.state.stage_steps(planned.steps_per_row) as u64)?;
        }
        let stages: Vec<_> =
            self.plan.0[self.state.stage..].iter().map(|it| it.stage.clone()).collect();
        let mut activations = self.activations.take();
        let inputs = Inputs::prepare(learner, model, &stages, &mut activations, |model, seen| {
            self.after_batch(model, &optimiser, seen)
        })?;
        self.activations = activations;
        if stage.trial.is_some() && !self.begin_trial(model, &inputs)? {
            return Ok(());
        }
        if stage.probe_loss
            && probe::wants_caution(learner)
            && self.state.stage_steps(planned.steps_per_row) == 0
            && let Some(features) = self.solved_features(model)?
        {
            self.wait_for_writer();
            self.state.calibration = Some(
                probe::solve_cautiously(learner, model, &features, planned.items)?.calibration,
            );
        }

        let before = stage.trial.and_then(|_| self.latest.take());
        let mut verdict = None;
        while self.state.epoch < stage.rows() && !self.stops_early(stage) {
            match &inputs {
                Inputs::Features(features) if stage.is_solved() => {
                    self.wait_for_writer();
                    self.state.loss = SmoothedLoss::default();
                    let solution = probe::solve(learner, model, features, planned.items)?;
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
                probe::centre(learner, model, &inputs, planned.items, &calibration)?;
            }
            // Weights that are about to be thrown away are not worth a validation.
            if stage.rows() == 1 {
                verdict = self.judge_trial(model, &inputs)?;
                if verdict.is_some_and(|verdict| !verdict.is_kept) {
                    break;
                }
            }
            let validation =
                inputs.outputs(learner, model, &learner.dataset.valid, |model, validated| {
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

    fn train_epoch(
        &mut self,
        model: &mut Model,
        inputs: &Inputs,
        optimiser: &mut AdamW,
    ) -> Result<()> {
        let learner = self.learner;
        let planned = self.planned();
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
                    take_step(learner, model, &batch?, calibration, self.state.steps, adjustment)?;
                self.unread.push(self.state.next_step(settings.rates[2], steps), loss);
                self.read_losses(self.state.batch == steps)?;
                self.after_batch(model, optimiser, inputs.kept())?;
            }
            Ok(())
        })
    }

    /// Reads the losses that are due into the state, or every one if `all` is set.
    fn read_losses(&mut self, all: bool) -> Result<()> {
        while let Some((taken, loss)) = self.unread.pop(all)? {
            let loss = loss[0];
            ensure!(
                loss.is_finite(),
                "the loss is not finite ({loss}) at step {} of epoch {} ({}), where the learning \
                 rate was {:.1e}. {}",
                taken.batch,
                self.epoch_number(),
                self.planned().stage.phase(),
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
        self.state.seconds += (self.clock - started).as_secs_f64();
        // This fit comes after those of any folds.
        let folds = self.learner.dataset.folds.len();
        self.observer.event(Event::Batch {
            stage: &self.planned().stage,
            epoch: self.epoch_number(),
            train_loss: Some(self.state.loss.get()).filter(|loss| !loss.is_nan()),
            work: Work::new(self.plan, &self.state, forward).of_fit(folds, folds + 1),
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
            "the validation loss is not finite after epoch {} ({}), where the learning rate peaks \
             at {:.1e}. {}",
            self.epoch_number(),
            stage.phase(),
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
                "the {} stage stops early: the validation loss has not improved, with a patience of {patience}",
                stage.phase()
            ));
        }
        stalled.is_some()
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
