//! The images that a model is scored on in a new pass.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::load::reread;
use super::setup::note_warnings;
use super::{Experiment, Override, Request, Trained, root};
use crate::data::{Dataset, Exposure, Keep, SplitVersion, TaskKind, layout};
use crate::progress::Progress;
use crate::run::{Record, Run, tensor_file};
use crate::task::TaskSpec;
use crate::train::Validation;

impl Trained {
    /// The data to score, with the items of it in `valid`. `kept` is what the model's run knows.
    pub(super) fn scoring_data(
        &self,
        kept: Option<&(Validation, Record)>,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let is_idle = |setting: &&Override| !setting.is_of_data() && !setting.covers("seed");
        if let Some(setting) = self.request.overrides.iter().find(is_idle) {
            bail!(
                "{setting} would do nothing: the model is trained already, and only `seed` and the \
                 keys of [data] change what it is scored on"
            );
        }
        let config = (self.request.config.clone()).or(self.run.as_ref().map(Run::config));
        if config.is_none() && self.request.data.is_none() {
            bail!("a model file holds no images: name them with --data or --config");
        }
        let request = Request { config, ..self.request.clone() };
        let mut experiment = Experiment::load_unfitted(&request, progress)?;
        let data = &mut experiment.config.data;
        let kind = self.file.card().task.kind();
        // Data with one label for each image reads as single-label, but a multi-label model can be
        // scored on it.
        if (data.task, kind) == (TaskKind::SingleLabel, TaskKind::MultiLabel) {
            data.task = kind;
        }
        ensure!(data.task == kind, "the model is {kind}, but the data is {}", data.task);

        // A run's own data is split as it was in training. Only a config's split can tell which
        // images a lone model has seen.
        let is_own = self.request.config.is_none() && request.data.is_none();
        if let Some(run) = self.run.as_ref().filter(|_| is_own) {
            experiment.config.keep_split_of(&run.record()?);
        } else if kept.is_none() && tensor_file::is_of_first_release(&self.file.path, "model")? {
            experiment.config.data.split.version = SplitVersion::First;
        }
        let is_split_as_trained = is_own || (kept.is_none() && request.config.is_some());
        let mut dataset = if is_split_as_trained && !self.is_tested {
            let mut dataset = experiment.open_data(Keep::nothing(), progress)?;
            if let Some((kept, _)) = kept.filter(|(_, record)| record.from.is_some()) {
                kept.keep_sides(&mut dataset);
            }
            ensure!(
                !experiment.cross_validates(&dataset),
                "the model learnt from all of these images, and its run keeps only their \
                 cross-validated scores; name other images with --data"
            );
            dataset
        } else {
            let data = &mut experiment.config.data;
            let root = root::fetch(&data.root, progress)?;
            // Other data has the run's columns, but may name its files differently.
            for name in
                [&mut data.table.file, &mut data.table.folder].into_iter().filter(|_| !is_own)
            {
                name.take_if(|name| !root.join(name).exists());
            }
            match self.is_tested {
                true => Dataset::open_for_test(data, &root, progress)?,
                false => Dataset::open_for_scoring(data, &root, Keep::nothing(), progress)?,
            }
        };
        dataset.require_readable()?;
        note_warnings(&dataset, progress);
        self.match_names(&mut dataset, kept.map(|(_, record)| record), progress)?;
        match kept {
            // Its own split has already dealt with near copies and groups.
            Some((kept, _)) if self.other_data().is_none() && !self.is_tested => {
                leave_out(&mut dataset, &kept.trained_on, &Exposure::default(), progress)?;
            }
            Some((kept, _)) => {
                if !kept.exposure.knows_near_copies() {
                    progress.note("warning: this run is too old to recognise resized copies of its training images");
                }
                leave_out(&mut dataset, &kept.trained_on, &kept.exposure, progress)?;
            }
            None if dataset.train.is_empty() => progress.note(
                "warning: scoring every image; any that the model was trained on will flatter it",
            ),
            None => {}
        }
        Ok(dataset)
    }

    fn match_names(
        &self,
        dataset: &mut Dataset,
        record: Option<&Record>,
        progress: &dyn Progress,
    ) -> Result<()> {
        match &self.file.card().task {
            // The run's own labels are spelt as the model learnt them, look-alikes included.
            TaskSpec::MultiLabel { .. } | TaskSpec::SingleLabel { .. }
                if self.other_data().is_none() =>
            {
                Ok(())
            }
            TaskSpec::MultiLabel { labels, .. } | TaskSpec::SingleLabel { labels, .. } => {
                dataset.match_labels(labels)
            }
            TaskSpec::Values { columns, .. } => dataset
                .match_values(&Vec::from_iter(columns.iter().map(|column| column.name.clone()))),
            TaskSpec::Points { names, count, .. } => {
                let names = if names.is_empty() { point_names(record) } else { names.clone() };
                if names.is_empty() && *count > 1 {
                    progress.note("warning: the model does not name its points, so the data's are taken in their order");
                }
                let missing = dataset.match_points(&names)?;
                if !missing.is_empty() {
                    progress.note(&format!(
                        "warning: the data lacks these points, which go unscored: {}",
                        missing.join(", ")
                    ));
                }
                Ok(())
            }
        }
    }
}

/// Release 0.1 kept no names in a model, but its run's table may still be where it was.
fn point_names(record: Option<&Record>) -> Vec<String> {
    let config = record.and_then(|record| reread(&record.config, &[]).ok());
    let names =
        config.map(|config| layout::point_names(&config.data, Path::new(&config.data.root)));
    names.and_then(Result::ok).unwrap_or_default()
}

pub(super) fn leave_out(
    dataset: &mut Dataset,
    trained_on: &[u128],
    exposure: &Exposure,
    progress: &dyn Progress,
) -> Result<()> {
    let left_out = exposure.apply(trained_on, dataset);
    if left_out > 0 {
        ensure!(
            !dataset.valid.is_empty(),
            "the model was trained on all {left_out} of these images, so none can score it"
        );
        progress.note(&format!("leaving out {left_out} images that the model was trained on"));
    }
    Ok(())
}
