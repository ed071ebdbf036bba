//! The training loop.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::ahead::ahead;
use super::checkpoint::Writer;
use super::learner::Inputs;
use super::pace::{Pace, Work};
use super::schedule::one_cycle;
use super::state::Taken;
use super::{Checkpoint, Epoch, Event, Interrupted, Learner, Observer, Stage, State, Validation};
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
}

/// Where the loop starts from.
pub enum Start {
    /// With the rate finder's answer, if the config asks for one.
    Fresh(Option<f64>),
    /// With a model that has the checkpoint's weights.
    Resumed(Checkpoint),
}

impl Learner<'_> {
    /// Trains `model` through the config's stages, keeping a checkpoint and the history in `run`.
    pub fn fit(
        &self,
        model: &mut Model,
        start: Start,
        run: &LockedRun,
        observer: &dyn Observer,
    ) -> Result<Fitted> {
        let (state, moments, best) = match start {
            Start::Fresh(found_rate) => (State::new(found_rate), None, Tensors::new()),
            Start::Resumed(Checkpoint { state, optimiser, best, model }) => {
                drop(model);
                (state, Some(optimiser), best)
            }
        };
        let stages = self.config.stages(state.found_rate);
        let fit = Fit {
            learner: self,
            stages: &stages,
            state,
            unread: Backlog::default(),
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

/// Checkpoints are taken only within an epoch, so a resumed run always has a validation pass
/// ahead of it, and the last pass's outputs need not be in the checkpoint.
struct Fit<'a> {
    learner: &'a Learner<'a>,
    stages: &'a [Stage],
    state: State,
    /// The losses that `state` still lacks.
    unread: Backlog<Taken>,
    best: Tensors,
    /// The outputs of `best`, unless they were made before the run was resumed.
    best_outputs: Option<Validation>,
    run: &'a LockedRun,
    writer: Writer,
    clock: Instant,
    pace: Pace,
    observer: &'a dyn Observer,
}

impl Fit<'_> {
    fn all_stages(mut self, model: &mut Model, mut moments: Option<Tensors>) -> Result<Fitted> {
        let (learner, stages) = (self.learner, self.stages);
        self.observer.event(Event::Started { history: &self.state.history });
        let mut latest = None;
        while let Some(stage) = stages.get(self.state.stage) {
            if let Some(latest) = &latest
                && let Some(reason) = learner.reason_to_skip(stage, &self.state.history, latest)?
            {
                let phase = stage.phase();
                self.observer
                    .progress()
                    .note(&format!("skipping the next {phase} stage: {reason}"));
                self.state.next_stage();
                continue;
            }
            model.release_buffers();
            let mut optimiser = learner.optimiser(model, stage)?;
            if let Some(moments) = moments.take() {
                let steps = self.state.stage_steps(learner.steps_per_row(stage));
                optimiser.restore(&moments, steps as u64)?;
            }
            let inputs = learner
                .inputs(model, stage, |model, seen| self.after_batch(model, &optimiser, seen))?;
            while self.state.epoch < stage.rows() && !self.stops_early(stage) {
                self.train_epoch(model, &inputs, &mut optimiser)?;
                let validation = learner.validate(model, &inputs, |model, validated| {
                    self.after_batch(model, &optimiser, inputs.kept().max(validated))
                })?;
                self.close_epoch(model, stage, &validation)?;
                latest = Some(validation);
            }
            self.state.next_stage();
        }
        // The host needs the room for the results. A GPU would plan every layer again for the report.
        if learner.compute.device().is_cpu() {
            model.release_buffers();
        }
        let latest = latest.context("the checkpoint lies past the end of this run's stages")?;
        self.finish(model, latest)
    }

    fn train_epoch(
        &mut self,
        model: &mut Model,
        inputs: &Inputs,
        optimiser: &mut AdamW,
    ) -> Result<()> {
        let (learner, stage) = (self.learner, &self.stages[self.state.stage]);
        let (steps, whole) = (learner.steps_per_row(stage), learner.steps_of(stage));
        let lessons = learner.lessons(self.state.history.len()).take(steps).skip(self.state.batch);
        ahead(learner.compute, lessons.map(|lesson| inputs.lesson(lesson)), |lessons| {
            for lesson in lessons {
                let settings = one_cycle(stage, self.state.stage_steps(steps), whole);
                let adjustment =
                    Adjustment { reader: self.writer.reader(), ..optimiser.next_step(settings)? };
                let loss = learner.learn(model, &lesson?, self.state.steps, adjustment)?;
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
                self.stages[self.state.stage].phase(),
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
        let work = Work::new(self.learner, self.stages, &self.state, forward);
        if let Some(estimate) = self.pace.estimate(&work, lasted) {
            self.observer.progress().note(&estimate);
        }
        self.observer.event(Event::Batch {
            stage: &self.stages[self.state.stage],
            epoch: self.state.epoch,
            train_loss: Some(self.state.loss.get()).filter(|loss| !loss.is_nan()),
            done: work.share_done(),
        });
        let interrupted = self.observer.interrupted();
        if interrupted || !self.writer.is_busy() {
            let written = self.writer.wait();
            self.tolerate(written);
        }
        if interrupted || self.writer.is_due() {
            self.read_losses(true)?;
            self.writer.start(Checkpoint {
                state: self.state.clone(),
                model: model.live_tensors()?,
                optimiser: optimiser.live_tensors(),
                best: self.best.clone(),
            })?;
        }
        if interrupted {
            let written = self.writer.wait();
            self.tolerate(written);
            return Err(Interrupted.into());
        }
        Ok(())
    }

    fn close_epoch(&mut self, model: &Model, stage: &Stage, validation: &Validation) -> Result<()> {
        let metrics = self.finite_metrics(stage, validation)?;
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
            stage.lr.0[2],
            self.divergence_advice(),
        )
    }

    fn divergence_advice(&self) -> String {
        // The finder tries only the first stage.
        let [key, found] = [self.state.stage, 0].map(|at| self.learner.config.key_of(at, "lr"));
        let finder = if key == found { ", or let `onecycle lr-find` suggest a rate" } else { "" };
        format!("No model was saved; lower `{key}`{finder}")
    }

    fn stops_early(&self, stage: &Stage) -> bool {
        let patience = self.learner.config.patience;
        let stalled = patience.filter(|&patience| self.state.is_stalled(patience));
        if let Some(patience) = stalled {
            self.observer.progress().note(&format!(
                "the {} stage stops early: valid_loss has not improved, with a patience of {patience}",
                stage.phase()
            ));
        }
        stalled.is_some()
    }

    fn finish(self, model: &mut Model, latest: Validation) -> Result<Fitted> {
        let rewind = if self.learner.config.keep_best { self.state.epochs_since_best() } else { 0 };
        let kept = self.state.history.len() - 1 - rewind;
        let stage = self.stages[self.state.history[kept].stage].clone();
        let validation = if rewind == 0 {
            latest
        } else {
            model.set_tensors(&self.best)?;
            match self.best_outputs {
                Some(outputs) => outputs,
                None => {
                    self.learner.validate(model, &self.learner.images(&stage), |_, _| Ok(()))?
                }
            }
        };
        Ok(Fitted { history: self.state.history, kept, stage, validation })
    }

    /// A full disk may be cleared before the run ends, so it is no reason to stop learning.
    fn tolerate(&self, written: Result<()>) {
        if let Err(error) = written {
            self.observer
                .progress()
                .note(&format!("warning: {error:#}; any earlier copy is still whole"));
        }
    }
}
