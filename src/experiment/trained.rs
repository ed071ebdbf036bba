//! Finding a trained model, and its outputs on validation data.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::load::{Source, reread};
use super::setup::note_warnings;
use super::{Experiment, Request, root};
use crate::data::{Dataset, Keep, TaskKind};
use crate::kernels::Compute;
use crate::progress::Progress;
use crate::run::{Hardware, RUNS, Record, Run};
use crate::task::TaskSpec;
use crate::train::{ModelFile, Predictor, Validation};

/// With neither `run` nor `model`, `request` chooses among the runs under `runs/`.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub run: Option<PathBuf>,
    pub model: Option<PathBuf>,
    pub request: Request,
}

pub struct Trained {
    pub file: ModelFile,
    /// The run that the model lies in.
    run: Option<Run>,
    /// What the user asked for beyond choosing the run: other data to score on.
    request: Request,
}

impl Trained {
    pub fn find(selection: Selection) -> Result<Self> {
        let Selection { run, model, mut request } = selection;
        let (run, model) = match (run, model) {
            (_, Some(model)) if !model.is_dir() => {
                (Run::open(&model.with_file_name(".")).ok(), model)
            }
            (_, Some(folder)) | (Some(folder), None) => {
                let run = Run::open(&folder)?;
                ensure!(
                    run.is_finished(),
                    "{0} has no model yet; finish it with `onecycle train --resume {0}`",
                    folder.display()
                );
                (Some(run.clone()), run.model())
            }
            (None, None) => {
                let run = newest(&mut request)?;
                (Some(run.clone()), run.model())
            }
        };
        Ok(Self { file: ModelFile::open(&model)?, run, request })
    }

    /// The outputs that the run kept, if they answer the question, and otherwise a new pass.
    pub fn validation(
        &self,
        tta: bool,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<Validation> {
        let compute = || Compute::announced(hardware.options(), progress);
        self.validation_on(compute, tta, hardware, progress)
    }

    /// `compute` is called only for a new pass.
    pub(super) fn validation_on(
        &self,
        compute: impl FnOnce() -> Result<Compute>,
        tta: bool,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<Validation> {
        let Request { config, data, overrides } = &self.request;
        let same_question = !tta && config.is_none() && data.is_none() && overrides.is_empty();
        let kept = match self.kept()? {
            Some((kept, record)) if same_question && hardware.computes_as(record.hardware) => {
                return Ok(kept);
            }
            other => other.map(|(kept, _)| kept),
        };
        let trained_on = kept.as_ref().map(|kept| kept.trained_on.iter().copied().collect());
        let mut predictor = Predictor::new(&self.file, &compute()?, tta)?;
        predictor.warn_of_idle_tta(progress);
        let dataset = self.scoring_data(trained_on, progress)?;
        let items: Vec<_> = dataset.valid.iter().map(|&item| &dataset.items[item]).collect();
        if let TaskSpec::Values { columns, .. } = &self.file.card().task {
            let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            ensure!(
                names == dataset.columns,
                "the model predicts {}, but the data has {}",
                names.join(", "),
                dataset.columns.join(", ")
            );
        }
        let mut validation = predictor.validate(&items, progress)?;
        validation.identify(&dataset);
        if let Some(kept) = kept {
            self.warn_of_tuned_images(&kept, &validation, progress);
        }
        Ok(validation)
    }

    /// Only the whole set of images that chose the thresholds can be cross-validated.
    fn warn_of_tuned_images(&self, kept: &Validation, new: &Validation, progress: &dyn Progress) {
        let Some(tuning) = self.file.card().task.tuning() else { return };
        let both = kept.digests().intersection(&new.digests()).count();
        if both > 0 && tuning.images == kept.id() && tuning.images != new.id() {
            progress.note(&format!(
                "warning: {both} of these images helped to choose the model's thresholds, and \
                 may flatter them"
            ));
        }
    }

    /// The run that trained this very model.
    pub(super) fn own_run(&self) -> Result<Option<&Run>> {
        Ok(self.kept()?.and(self.run.as_ref()))
    }

    /// The data or config that the user named to score on.
    pub(super) fn other_data(&self) -> Option<String> {
        let Request { config, data, .. } = &self.request;
        data.clone().or(config.as_ref().map(|config| config.display().to_string()))
    }

    fn kept(&self) -> Result<Option<(Validation, Record)>> {
        let Some(run) = self.run.as_ref().filter(|run| run.validation().exists()) else {
            return Ok(None);
        };
        let kept = Validation::load(&run.validation())?;
        Ok((kept.model_id == self.file.card().id).then_some((kept, run.record()?)))
    }

    /// The data to score, with the items of it in `valid`.
    fn scoring_data(
        &self,
        trained_on: Option<HashSet<u128>>,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let config = (self.request.config.clone()).or(self.run.as_ref().map(Run::config));
        if config.is_none() && self.request.data.is_none() {
            bail!("a model file holds no images: name them with --data or --config");
        }
        let request = Request { config, ..self.request.clone() };
        let mut experiment = Experiment::load(&request, progress)?;
        let (data, kind) = (&mut experiment.config.data, self.file.card().task.kind());
        // One label to each image reads as single-label, but a multi-label model can be scored on it.
        if (data.task, kind) == (TaskKind::SingleLabel, TaskKind::MultiLabel) {
            data.task = kind;
        }
        ensure!(data.task == kind, "the model is {kind}, but the data is {}", data.task);

        // A run's own data is split as it was in training. Only a config's split can tell which
        // images a lone model has seen.
        let is_own = self.request.config.is_none() && request.data.is_none();
        let mut dataset = if is_own || (trained_on.is_none() && request.config.is_some()) {
            experiment.open_data(Keep::nothing(), progress)?
        } else {
            let root = root::fetch(&data.root, progress)?;
            // Other data has the run's columns, but may name its files differently.
            for name in [&mut data.table.file, &mut data.table.folder] {
                name.take_if(|name| !root.join(name).exists());
            }
            Dataset::open_for_scoring(data, &root, Keep::nothing(), progress)?
        };
        dataset.require_readable()?;
        note_warnings(&dataset, progress);
        match trained_on {
            Some(trained_on) => leave_out(&mut dataset, &trained_on, progress)?,
            None if dataset.train.is_empty() => progress.note(
                "warning: scoring every image; any that the model was trained on will flatter it",
            ),
            None => {}
        }
        Ok(dataset)
    }
}

fn leave_out(
    dataset: &mut Dataset,
    trained_on: &HashSet<u128>,
    progress: &dyn Progress,
) -> Result<()> {
    let Dataset { valid, store, .. } = dataset;
    let before = valid.len();
    valid.retain(|&item| !store.info(item).is_ok_and(|info| trained_on.contains(&info.digest)));
    if valid.len() < before {
        ensure!(
            !valid.is_empty(),
            "the model was trained on all {before} of these images, so none can score it"
        );
        progress.note(&format!(
            "leaving out {} images that the model was trained on",
            before - valid.len()
        ));
    }
    Ok(())
}

/// The newest finished run of `request`'s config that has its overrides, preferring one that was
/// trained on its data. Takes out of `request` what has served to choose the run.
fn newest(request: &mut Request) -> Result<Run> {
    let mut runs = finished_runs();
    let mut wanted = String::new();
    if let Some(config) = &request.config {
        let origin = Source::read(config)?.origin;
        runs.retain(|(_, record)| record.origin == origin);
        wanted = format!(" of {}", config.display());
    }
    for setting in std::mem::take(&mut request.overrides) {
        runs.retain(|(_, record)| {
            let [plain, changed] = [&[][..], std::slice::from_ref(&setting)]
                .map(|set| reread(&record.config, set)?.to_toml());
            plain.is_ok_and(|plain| changed.is_ok_and(|changed| plain == changed))
        });
        wanted += &format!(" with {setting}");
    }
    if let (Some(_), Some(data)) = (request.config.take(), &request.data) {
        let data = root::anchor(data, Path::new("."))?;
        let has_data = |record: &Record| {
            reread(&record.config, &[]).is_ok_and(|config| config.data.root == data)
        };
        if let Some((run, _)) = runs.iter().find(|(_, record)| has_data(record)) {
            request.data = None;
            return Ok(run.clone());
        }
    }
    let newest = runs.into_iter().next().map(|(run, _)| run);
    newest.with_context(|| {
        format!(
            "there is no finished run{wanted} under {RUNS}/; train one, or name one with --run or --model"
        )
    })
}

/// Newest first: the finished runs under `runs/`, and those that were put in a folder above
/// because the current one lies within their data.
pub(super) fn finished_runs() -> Vec<(Run, Record)> {
    let here = std::env::current_dir().unwrap_or_default();
    let above = (here.ancestors().skip(1))
        .flat_map(|folder| Run::finished(&folder.join(RUNS)))
        .filter(|(_, record)| {
            reread(&record.config, &[])
                .is_ok_and(|config| root::around_current_folder(&config.data.root).is_some())
        });
    let mut runs = Run::finished(Path::new(RUNS));
    runs.extend(above);
    runs.sort_by_key(|(_, record)| Reverse(record.started));
    runs
}
