//! The training loop.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::checkpoint::Writer;
use super::schedule::one_cycle;
use super::{Checkpoint, Epoch, Event, Interrupted, Learner, Observer, Stage, State, Validation};
use crate::data::{Pass, shuffled};
use crate::model::{Model, Tensors};
use crate::optim::AdamW;
use crate::run::LockedRun;
use crate::task::Metrics;

/// A training step costs about this many forward passes. Only the time estimate depends on it.
const STEP_COST: f64 = 3.0;

const DIVERGED: &str =
    "No model was saved; lower `train.lr`, or let `onecycle lr-find` suggest a rate";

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
            Start::Resumed(checkpoint) => {
                model.set_tensors(&{ checkpoint.model })?;
                (checkpoint.state, Some(checkpoint.optimiser), checkpoint.best)
            }
        };
        let stages = self.config.stages(state.found_rate);
        let fit = Fit {
            learner: self,
            model,
            stages: &stages,
            state,
            best,
            run,
            writer: Writer::new(run.checkpoint(), self.config.checkpoint_seconds),
            clock: Instant::now(),
            observer,
        };
        fit.all_stages(moments)
    }
}

/// Checkpoints are taken only within an epoch, so a resumed run always has a validation pass
/// ahead of it, and the last pass's outputs need not be in the checkpoint.
struct Fit<'a> {
    learner: &'a Learner<'a>,
    model: &'a mut Model,
    stages: &'a [Stage],
    state: State,
    best: Tensors,
    run: &'a LockedRun,
    writer: Writer,
    clock: Instant,
    observer: &'a dyn Observer,
}

impl Fit<'_> {
    fn all_stages(mut self, mut moments: Option<Tensors>) -> Result<Fitted> {
        let (config, stages) = (self.learner.config, self.stages);
        self.observer.event(Event::Started { history: &self.state.history });
        let mut latest = None;
        while let Some(stage) = stages.get(self.state.stage) {
            let mut optimiser = AdamW::new(self.model, stage.frozen, config.weight_decay as f32)?;
            if let Some(moments) = moments.take() {
                optimiser
                    .restore(&moments, self.state.stage_steps(self.learner.batches()) as u64)?;
            }
            while self.state.epoch < stage.epochs && !self.stops_early(stage) {
                self.train_epoch(stage, &mut optimiser)?;
                let validation = self.validate_epoch(stage, &optimiser)?;
                self.close_epoch(stage, &validation)?;
                latest = Some(validation);
            }
            self.state.next_stage();
        }
        let latest = latest.context("the checkpoint lies past the end of this run's stages")?;
        self.finish(latest)
    }

    fn train_epoch(&mut self, stage: &Stage, optimiser: &mut AdamW) -> Result<()> {
        let learner = self.learner;
        let (loader, batches) = (learner.loader(stage), learner.batches());
        let epoch = self.state.history.len() as u64;
        let order = shuffled(&learner.dataset.train, learner.seed, epoch);
        for items in order.chunks_exact(learner.batch_size()).skip(self.state.batch) {
            let batch = loader.batch(items, Pass::Train { epoch })?;
            let settings =
                one_cycle(stage, self.state.stage_steps(batches), stage.epochs as usize * batches);
            let step = epoch * batches as u64 + self.state.batch as u64;
            let loss = learner.step(self.model, optimiser, stage, &batch, step, settings)?;
            ensure!(
                loss.is_finite(),
                "the loss is not finite ({loss}) at step {} of {} epoch {}, where the learning \
                 rate was {:.1e}. {DIVERGED}",
                self.state.batch,
                stage.phase(),
                self.state.epoch,
                settings.rates[2],
            );
            self.state.loss.add(loss);
            self.state.batch += 1;
            self.after_batch(stage, optimiser, 0)?;
        }
        Ok(())
    }

    fn validate_epoch(&mut self, stage: &Stage, optimiser: &AdamW) -> Result<Validation> {
        let mut validation = Validation::default();
        for items in self.learner.dataset.valid.chunks(self.learner.batch_size()) {
            self.learner.validate(self.model, stage, items, &mut validation)?;
            self.after_batch(stage, optimiser, validation.images.len())?;
        }
        Ok(validation)
    }

    /// Reports progress, and writes a checkpoint if one is due or the run is interrupted.
    fn after_batch(&mut self, stage: &Stage, optimiser: &AdamW, validated: usize) -> Result<()> {
        let started = std::mem::replace(&mut self.clock, Instant::now());
        self.state.seconds += (self.clock - started).as_secs_f64();
        self.observer.event(Event::Batch {
            stage,
            epoch: self.state.epoch,
            train_loss: self.state.loss.get(),
            done: self.share_done(stage, validated),
        });
        let interrupted = self.observer.interrupted();
        if interrupted || !self.writer.is_busy() {
            let written = self.writer.wait();
            self.tolerate(written);
        }
        if interrupted || self.writer.is_due() {
            self.writer.start(Checkpoint {
                state: self.state.clone(),
                model: self.model.tensors()?,
                optimiser: optimiser.tensors()?,
                best: self.best.clone(),
            });
        }
        if interrupted {
            let written = self.writer.wait();
            self.tolerate(written);
            return Err(Interrupted.into());
        }
        Ok(())
    }

    fn close_epoch(&mut self, stage: &Stage, validation: &Validation) -> Result<()> {
        let epoch = Epoch {
            stage: self.state.stage,
            phase: stage.phase().to_owned(),
            epoch: self.state.epoch,
            train_loss: self.state.loss.get(),
            metrics: self.finite_metrics(stage, validation)?,
            seconds: self.state.seconds,
        };
        self.observer.event(Event::Epoch(&epoch));
        self.state.next_epoch(epoch);
        if self.learner.config.keep_best && self.state.epochs_since_best() == 0 {
            self.best = self.model.tensors()?;
        }
        self.tolerate(Epoch::save_all(&self.run.history(), &self.state.history));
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
             at {:.1e}. {DIVERGED}",
            stage.phase(),
            self.state.epoch,
            stage.lr.0[2],
        )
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

    fn finish(self, latest: Validation) -> Result<Fitted> {
        let rewind = if self.learner.config.keep_best { self.state.epochs_since_best() } else { 0 };
        let kept = self.state.history.len() - 1 - rewind;
        let stage = self.stages[self.state.history[kept].stage].clone();
        let validation = if rewind == 0 {
            latest
        } else {
            self.model.set_tensors(&self.best)?;
            let mut validation = Validation::default();
            for items in self.learner.dataset.valid.chunks(self.learner.batch_size()) {
                self.learner.validate(self.model, &stage, items, &mut validation)?;
            }
            validation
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

    fn share_done(&self, stage: &Stage, validated: usize) -> f64 {
        let learner = self.learner;
        let work = |stage: &Stage, batches: usize, validated: usize| {
            let passes = STEP_COST * (batches * learner.batch_size()) as f64 + validated as f64;
            passes * learner.size(stage).area() as f64
        };
        let epoch = |stage: &Stage| work(stage, learner.batches(), learner.dataset.valid.len());
        let whole = |stages: &[Stage]| -> f64 {
            stages.iter().map(|stage| f64::from(stage.epochs) * epoch(stage)).sum()
        };
        let done = whole(&self.stages[..self.state.stage])
            + f64::from(self.state.epoch) * epoch(stage)
            + work(stage, self.state.batch, validated);
        done / whole(self.stages)
    }
}
