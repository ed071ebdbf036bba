//! A run from its folder's creation, or from its checkpoint, to its end.

use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};

use super::earlier::Earlier;
use super::load::reread;
use super::settings::FREE_KEYS;
use super::setup::Setup;
use super::shared::Shared;
use super::{Experiment, Outcome, Request, Summary, shareable};
use crate::data::{DataDigest, SplitVersion};
use crate::model::{Model, Tensors};
use crate::progress::{Progress, Silent};
use crate::run::{Hardware, LockedRun, RUNS, Record, Run};
use crate::train::{
    Checkpoint, Observer, Plan, Purpose, Rate, Start, cross_validate, find_rate, fit,
};

/// A run shorter than this hardly moves the head or the normalisation's running statistics.
const FEW_STEPS: usize = 30;

/// An unfinished run that this process holds the lock of.
pub struct Training {
    experiment: Experiment,
    run: LockedRun,
    record: Record,
    hardware: Hardware,
    shared: Arc<Shared>,
    is_new: bool,
    clock: Instant,
}

pub enum Resumption {
    Unfinished(Box<Training>),
    Finished(Box<Summary>),
}

/// How a run of a grid was found.
pub enum Claim {
    Ours(Box<Training>),
    Finished,
    /// Another process is training it.
    Busy,
}

impl Training {
    /// Creates the run folder, `out` or a new one under `runs/`, before any slow work, so that
    /// there is something to resume whenever the process is killed.
    pub fn start(experiment: Experiment, out: Option<&Path>, hardware: Hardware) -> Result<Self> {
        let record = new_record(&experiment, hardware)?;
        let run = match out {
            Some(folder) => {
                experiment.require_outside_data(folder)?;
                LockedRun::create(folder, &record)?
            }
            None => LockedRun::create_numbered(
                &experiment.output_folder().join(RUNS),
                &experiment.name,
                &record,
            )?,
        };
        Ok(Self::new(experiment, run, record, hardware))
    }

    /// Begins or continues the run in `folder`, whose name stands for `experiment` and `data`.
    pub(super) fn claim(
        experiment: &Experiment,
        folder: &Path,
        data: &DataDigest,
        hardware: Hardware,
        shared: &Arc<Shared>,
    ) -> Result<Claim> {
        // A finished run needs no lock, and may be read-only.
        if Run::open(folder).is_ok_and(|run| run.is_finished()) {
            return Ok(Claim::Finished);
        }
        let record = Record {
            data: Some(data.clone()),
            in_grid: Some(true),
            ..new_record(experiment, hardware)?
        };
        let Some(run) = LockedRun::claim(folder, &record)? else {
            return Ok(Claim::Busy);
        };
        run.tidy();
        if run.is_finished() {
            return Ok(Claim::Finished);
        }
        Ok(Claim::Ours(Box::new(Self {
            shared: shared.clone(),
            is_new: !run.checkpoint().exists(),
            ..Self::new(experiment.clone(), run, record, hardware)
        })))
    }

    fn new(experiment: Experiment, run: LockedRun, record: Record, hardware: Hardware) -> Self {
        let shared = Arc::default();
        let clock = Instant::now();
        Self { experiment, run, record, hardware, shared, is_new: true, clock }
    }

    /// `request` may say where the data is now; any other change to the config is refused.
    pub fn resume(
        run: Run,
        request: &Request,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<Resumption> {
        if run.is_finished() {
            let summary = Summary::load(&run)?;
            // It may have been killed before it had tidied up, or be read-only.
            if let Ok(run) = run.lock() {
                run.tidy();
            }
            return Ok(Resumption::Finished(summary.into()));
        }
        let run = run.lock()?;
        run.tidy();
        if run.is_finished() {
            return Ok(Resumption::Finished(Summary::load(&run)?.into()));
        }
        let record = run.record()?;
        if !run.config().exists() {
            run.save_config(&record.config)?;
        }
        let request =
            Request { config: request.config.clone().or(Some(run.config())), ..request.clone() };
        let mut experiment = Experiment::load(&request, progress)?;
        let mut began = reread(&record.config, &[])?;
        experiment.config.keep_split_of(&record);
        began.keep_split_of(&record);
        let mut changed = experiment.config.differences(&began)?;
        changed.retain(|key| !FREE_KEYS.contains(&key.as_str()));
        ensure!(
            changed.is_empty(),
            "cannot resume {}: {} changed since it began. Undo that, or start a new run",
            run.folder().display(),
            changed.join(", ")
        );
        experiment.earlier = record.from.as_deref().map(Earlier::open).transpose()?.map(Arc::new);
        let hardware = hardware.or(record.hardware);
        let training = Self { is_new: false, ..Self::new(experiment, run, record, hardware) };
        Ok(Resumption::Unfinished(Box::new(training)))
    }

    /// Whether it starts from the beginning.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn folder(&self) -> &Path {
        self.run.folder()
    }

    pub fn experiment(&self) -> &Experiment {
        &self.experiment
    }

    /// Trains to the end and writes the results. A new run that fails before its first step
    /// leaves no folder.
    pub fn run(mut self, observer: &dyn Observer) -> Result<Outcome> {
        let experiment = self.experiment.clone();
        let shared = self.shared.clone();
        let prepared = shared
            .compute(self.hardware.options())
            .and_then(|compute| experiment.set_up(compute, &shared, observer.progress()))
            .and_then(|setup| Ok((self.prepare(&setup, observer.progress())?, setup)));
        let ((mut model, start), setup) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => {
                if self.is_new {
                    self.run.discard();
                }
                return Err(error);
            }
        };
        let learner = setup.learner();
        let mut folds = None;
        if !setup.dataset.folds.is_empty() {
            let model = |weights: Option<&Tensors>| {
                weights.map_or_else(|| setup.new_model(&Silent), |it| setup.stored_model(it))
            };
            folds = Some(cross_validate(&learner, model, start.found_rate(), &self.run, observer)?);
        }
        let purpose = folds.as_ref().map_or(Purpose::Validated, Purpose::CrossValidated);
        let fitted = fit(&learner, &mut model, start, purpose, &self.run, observer)?;
        setup.finish(&self.run, fitted, model, self.clock, observer.progress())
    }

    fn prepare(&mut self, setup: &Setup, progress: &dyn Progress) -> Result<(Model, Start)> {
        self.require_same_data(setup)?;
        if self.run.checkpoint().exists() {
            let checkpoint = Checkpoint::load(&self.run.checkpoint())?;
            let model = setup.stored_model(&checkpoint.model)?;
            announce(setup, progress);
            return Ok((model, Start::Resumed(Box::new(checkpoint))));
        }
        let mut model = setup.new_model(progress)?;
        announce(setup, progress);
        let mut found_rate = None;
        if setup.config.train.lr == Some(Rate::Auto) {
            let rate = find_rate(&setup.learner(), &mut model, progress)?.valley;
            progress.note(&format!("the rate finder chose lr = {rate:.2e}"));
            found_rate = Some(rate);
        }
        Ok((model, Start::Fresh(found_rate)))
    }

    fn require_same_data(&mut self, setup: &Setup) -> Result<()> {
        let digest = setup.dataset.digest();
        match &self.record.data {
            Some(recorded) => {
                let changed = digest.changes(recorded);
                ensure!(
                    changed.is_empty(),
                    "cannot resume {}: the data's {} changed since it began. \
                     Restore the data, or start a new run",
                    self.folder().display(),
                    changed.join(" and ")
                );
            }
            None => {
                self.record.data = Some(digest);
                self.run.save_record(&self.record)?;
            }
        }
        // The data may have moved.
        let config = setup.config.to_toml()?;
        if config != self.record.config {
            self.run.save_config(&config)?;
            self.record.config = config;
            self.run.save_record(&self.record)?;
        }
        Ok(())
    }
}

fn announce(setup: &Setup, progress: &dyn Progress) {
    let learner = setup.learner();
    let config = setup.config;
    progress.note(&format!(
        "{}: {} training and {} validation images, {} outputs; {} on {}",
        config.data.task,
        setup.dataset.train.len(),
        setup.dataset.valid.len(),
        setup.task.outputs(),
        config.model.arch,
        setup.compute,
    ));
    if learner.batch_size() < config.train.batch_size {
        progress
            .note(&format!("the batch shrinks to the {} training images", learner.batch_size()));
    }
    let plan = Plan::new(&learner, None);
    progress.note(&format!("the plan: {}", plan.describe()));
    let steps = plan.steps();
    if steps < FEW_STEPS {
        progress.note(&format!(
            "warning: the run has only {steps} steps, and may learn little; \
             raise `{}` or lower `train.batch_size`",
            config.train.key_of(0, "epochs"),
        ));
    }
}

fn new_record(experiment: &Experiment, hardware: Hardware) -> Result<Record> {
    Ok(Record {
        origin: experiment.origin.clone(),
        started: SystemTime::now(),
        hardware,
        config: experiment.config.to_toml()?,
        data: None,
        data_name: Some(shareable::source(&experiment.config.data.root)),
        in_grid: Some(false),
        split_version: SplitVersion::default(),
        answers: experiment.answers.clone(),
        from: experiment.earlier.as_ref().map(|earlier| earlier.folder.clone()),
    })
}
