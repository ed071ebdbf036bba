//! `train --from`: the run that a new one goes on from.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Config;
use super::load::reread;
use super::scoring_data::leave_out;
use crate::data::{Dataset, Transforms};
use crate::kernels::Compute;
use crate::model::{Model, ModelConfig, ModelSpec};
use crate::progress::Progress;
use crate::run::{Record, Run};
use crate::task::{Lead, Metric, Metrics, ScoredRun, Task, TaskSpec, headline};
use crate::train::{Doubted, ModelFile, Validation};

pub(super) struct Earlier {
    /// The path is absolute.
    pub folder: PathBuf,
    file: ModelFile,
    pub record: Record,
    /// The config in the run's record, with the split that the run began with.
    pub config: Config,
    validation: Validation,
}

impl std::fmt::Debug for Earlier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.folder.fmt(f)
    }
}

/// How a run did beside the one that it went on from, on the images that both validate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub run: String,
    pub images: usize,
    pub metric: String,
    /// The new figure less the earlier one.
    pub difference: f64,
    /// Whether chance cannot explain it.
    pub is_clear: bool,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { run, images, metric, difference, is_clear } = self;
        let verdict = match (is_clear, (*difference < 0.0) == Metrics::is_error(metric)) {
            (false, _) => "which chance can explain",
            (true, true) => "which is clearly better",
            (true, false) => "which is clearly worse",
        };
        let metric = Metric::named(metric);
        let size = metric.exact_text(difference.abs());
        let size =
            size.strip_suffix('%').map_or(size.clone(), |it| format!("{it} percentage points"));
        let sign = if *difference < 0.0 { '-' } else { '+' };
        write!(
            f,
            "against {run}, on the {images} images that both validate, {metric} changed by {sign}{size}, {verdict}"
        )
    }
}

impl Earlier {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let attempt = || {
            let run = Run::open(folder)?;
            ensure!(run.is_finished(), "it is not finished; `train --resume` does that");
            let file = ModelFile::open(&run.model())?;
            let validation = Validation::load(&run.validation())?;
            ensure!(validation.model_id == file.card().id, "its model was replaced by another");
            let record = run.record()?;
            let mut config = reread(&record.config, &[])?;
            config.keep_split_of(&record);
            Ok(Self { folder: std::path::absolute(folder)?, file, record, config, validation })
        };
        attempt().with_context(|| format!("cannot go on from {}", folder.display()))
    }

    /// Gives a drawn split the sides that the images had in this run.
    pub(super) fn keep_sides(&self, dataset: &mut Dataset) {
        self.validation.keep_sides(dataset);
    }

    /// Whether `model` can start from this run's weights and still be scored honestly on
    /// `dataset`. If so, the images that those weights learnt from no longer validate.
    pub(super) fn prepare(
        &self,
        model: &ModelConfig,
        dataset: &mut Dataset,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let body = |model: &ModelConfig| (model.arch, model.layers, model.weights_name());
        let obstacle = if body(model) != body(&self.config.model) {
            "it has another body"
        } else if self.validation.is_cross_validated || !dataset.folds.is_empty() {
            "its model has learnt from images that are to score the new one"
        } else {
            leave_out(dataset, &self.validation.trained_on, &self.validation.exposure, progress)?;
            return Ok(true);
        };
        progress.note(&format!("taking only the settings of {}, since {obstacle}", self.name()));
        Ok(false)
    }

    pub(super) fn model(
        &self,
        spec: ModelSpec,
        task: &TaskSpec,
        compute: &Compute,
        seed: u64,
    ) -> Result<Model> {
        let ours = task.answer_names();
        let theirs = self.file.card().task.answer_names();
        let places: BTreeMap<_, _> = theirs.iter().zip(0..).collect();
        let rows: Vec<_> = ours.iter().map(|name| places.get(name).copied()).collect();
        // The outputs of other points say nothing of these.
        let fits = spec.head == self.file.spec().head
            && task.kind() == self.file.card().task.kind()
            && (ours == theirs || !matches!(task, TaskSpec::Points { .. }));
        Model::inheriting(spec, compute, seed, &self.file.tensors()?, fits.then_some(&rows))
    }

    /// Turns off flips whose pairs were those of other points than `task` has.
    pub(super) fn mend_flips(
        &self,
        task: &TaskSpec,
        transforms: &mut Transforms,
        progress: &dyn Progress,
    ) {
        let theirs = self.file.card();
        let augment = &mut transforms.augment;
        let is_inherited = augment.flip_pairs.is_some()
            && augment.flip_pairs == theirs.transforms.augment.flip_pairs;
        if augment.flip && is_inherited && task.answer_names() != theirs.task.answer_names() {
            augment.flip = false;
            progress.note("images are not flipped, because the points have changed; `--preset` finds their pairs anew");
        }
    }

    /// Adds this run's doubts about the images that its body learnt from, if they still train with
    /// the same labels. A model that began with that body cannot judge those images itself.
    pub(super) fn pass_on_doubts(
        &self,
        validation: &mut Validation,
        dataset: &Dataset,
        labels: &[String],
    ) {
        let taught = self.taught();
        let theirs = self.file.card().task.labels();
        let training =
            dataset.train.iter().filter_map(|&item| Some((dataset.digest_of(item)?, item)));
        let training: BTreeMap<_, _> =
            training.filter(|(digest, _)| taught.contains(digest)).collect();
        let standing = self.validation.doubted.iter().flatten().filter_map(|doubt| {
            let item = &dataset.items[*training.get(&doubt.image.digest)?];
            let label = labels.iter().position(|label| *label == theirs[doubt.label])?;
            (item.annotation == doubt.image.annotation).then(|| Doubted { label, ..doubt.clone() })
        });
        if let Some(doubted) = &mut validation.doubted {
            doubted.extend(standing);
        }
    }

    /// The digests of the images that its body learnt from.
    pub(super) fn taught(&self) -> HashSet<u128> {
        let Validation { taught, trained_on, .. } = &self.validation;
        taught.as_ref().unwrap_or(trained_on).iter().copied().collect()
    }

    /// Adds what this run's weights learnt from to the record of a model that began with them.
    pub(super) fn pass_on_exposure(&self, validation: &mut Validation) {
        let own: HashSet<_> = validation.trained_on.iter().copied().collect();
        let theirs = &self.validation.trained_on;
        let gone: Vec<_> =
            (0..theirs.len()).filter(|&image| !own.contains(&theirs[image])).collect();
        // Sketches are matched to digests by their positions, so only the last digests may lack
        // one.
        validation.exposure.extend(&self.validation.exposure, &gone);
        validation.trained_on.extend(gone.iter().map(|&image| theirs[image]));
        let taught = validation.taught.get_or_insert_default();
        taught.extend(self.taught());
        taught.sort_unstable();
        taught.dedup();
    }

    /// `None` if the two share no image to be scored on.
    pub(super) fn change(
        &self,
        spec: &TaskSpec,
        task: &dyn Task,
        validation: &Validation,
    ) -> Option<Change> {
        fn scored<'a>(task: &'a dyn Task, validation: &'a Validation) -> [ScoredRun<'a>; 1] {
            let digests = validation.images.iter().map(|image| image.digest).collect();
            [ScoredRun { task, evidence: validation.evidence(), digests }]
        }
        // Labels may have been corrected since, and both models are held to the new ones.
        let mut theirs = self.validation.clone();
        let annotations: BTreeMap<_, _> =
            validation.images.iter().map(|it| (it.digest, &it.annotation)).collect();
        if matches!(spec, TaskSpec::SingleLabel { .. })
            || spec.answer_names() == self.file.card().task.answer_names()
        {
            for image in &mut theirs.images {
                annotations.get(&image.digest).inspect(|&&new| image.annotation = new.clone());
            }
        }
        let metric = headline(spec.kind());
        let lead = Lead::of(&scored(task, validation), &scored(&*self.file.task, &theirs), metric)?;
        let difference = if Metrics::is_error(metric) { -lead.amount } else { lead.amount };
        Some(Change {
            run: self.name(),
            images: lead.images,
            metric: metric.into(),
            difference,
            is_clear: lead.is_clear,
        })
    }

    fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }
}
