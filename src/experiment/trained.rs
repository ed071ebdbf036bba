//! Finding a trained model, and its outputs on validation data.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::newest::newest;
use super::{Request, provenance};
use crate::kernels::Compute;
use crate::progress::Progress;
use crate::run::{Hardware, Record, Run, tensor_file};
use crate::task::Provenance;
use crate::train::{ModelFile, Predictor, Validation};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A run's folder or a model file. Without one, `request` chooses among the runs under `runs/`.
    pub model: Option<PathBuf>,
    pub request: Request,
}

impl Selection {
    pub fn of(model: &Path) -> Self {
        Self { model: Some(model.to_owned()), request: Request::default() }
    }
}

pub struct Trained {
    pub file: ModelFile,
    /// The run whose folder holds the model.
    pub(super) run: Option<Run>,
    /// What the user asked for beyond choosing the run: other data to score on.
    pub(super) request: Request,
    /// Whether it is scored on the data's test side.
    pub(super) is_tested: bool,
}

impl Trained {
    pub fn find(selection: Selection) -> Result<Self> {
        let Selection { model, mut request } = selection;
        let (run, model) = match model {
            Some(model) if !model.is_dir() => {
                ensure!(model.exists(), "there is no run or model file {}", model.display());
                // A link stands for the file that it leads to, and for that file's run.
                let target = model.canonicalize().ok().filter(|_| model.is_symlink());
                let run = target.iter().chain([&model]).find_map(|path| {
                    Run::open(path.with_file_name(".").components().as_path()).ok()
                });
                (run, model)
            }
            Some(folder) => {
                let run = Run::open(&folder)?;
                ensure!(
                    run.is_finished(),
                    "{0} has no model yet; finish it with `onecycle train --resume {0}`",
                    folder.display()
                );
                (Some(run.clone()), run.model())
            }
            None => {
                let run = newest(&mut request)?;
                (Some(run.clone()), run.model())
            }
        };
        Ok(Self { file: ModelFile::open(&model)?, run, request, is_tested: false })
    }

    /// The same model, to be scored on the data's test side.
    pub fn tested(self) -> Self {
        Self { is_tested: true, ..self }
    }

    /// The outputs that the run kept, if they answer the question, and otherwise a new pass.
    pub fn validation(
        &self,
        tta: bool,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<Validation> {
        let compute = || Compute::announced(hardware.options(), progress);
        let validation = self.validation_on(compute, tta, hardware, progress)?;
        if validation.is_kept {
            // Scores say nothing of a file that has been damaged since.
            self.verify()?;
        }
        Ok(validation)
    }

    /// Reads all of the model's file, only to see that it is undamaged.
    pub fn verify(&self) -> Result<()> {
        tensor_file::verify(&self.file.path, "model")
    }

    /// A model of release 0.1 does not store its provenance, but its run knows most of it.
    pub fn provenance(&self) -> Result<Option<Provenance>> {
        let card = self.file.card();
        if card.provenance.is_some() {
            return Ok(card.provenance.clone());
        }
        let Some((kept, record)) = self.kept()? else { return Ok(None) };
        provenance::of(&record, &kept, &kept.assess(&card.task.without_needs())?).map(Some)
    }

    /// `compute` is called only for a new pass.
    pub(super) fn validation_on(
        &self,
        compute: impl FnOnce() -> Result<Compute>,
        tta: bool,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<Validation> {
        let same_question = !tta && !self.is_tested && self.other_data().is_none();
        let kept = match self.kept()? {
            Some((kept, record)) if same_question && hardware.computes_as(record.hardware) => {
                return Ok(kept);
            }
            other => other,
        };
        let mut predictor = Predictor::new(&self.file, &compute()?, tta)?;
        predictor.warn_of_idle_tta(progress);
        let dataset = self.scoring_data(kept.as_ref(), progress)?;
        let items: Vec<_> = dataset.valid.iter().map(|&item| &dataset.items[item]).collect();
        let mut validation = predictor.validate(&items, progress)?;
        validation.identify(&dataset);
        if let Some((kept, _)) = kept {
            let has_kept_images = !kept.digests().is_disjoint(&validation.digests());
            validation.steered_training = kept.steered_training && has_kept_images;
            self.warn_of_tuned_images(&kept, &validation, progress);
        }
        Ok(validation)
    }

    /// Only the whole set of images that chose the thresholds can be cross-validated.
    fn warn_of_tuned_images(&self, kept: &Validation, new: &Validation, progress: &dyn Progress) {
        let both = kept.digests().intersection(&new.digests()).count();
        if both > 0 && self.file.card().task.is_tuned_on(&kept.id()) && kept.id() != new.id() {
            progress.note(&format!(
                "warning: {both} of these images helped to choose the model's thresholds, and \
                 may flatter them"
            ));
        }
    }

    /// The digests of the images that its run trained or validated on. A lone model knows none.
    pub fn labelled(&self) -> Result<BTreeSet<u128>> {
        let both = |(kept, _): (Validation, _)| kept.digests().into_iter().chain(kept.trained_on);
        Ok(self.kept()?.into_iter().flat_map(both).collect())
    }

    /// The run that trained this very model.
    pub(super) fn own_run(&self) -> Result<Option<&Run>> {
        Ok(self.kept()?.and(self.run.as_ref()))
    }

    /// The data, config or settings that the user named to score on.
    pub fn other_data(&self) -> Option<String> {
        let Request { config, data, overrides, .. } = &self.request;
        let config = config.as_ref().map(|config| config.display().to_string());
        data.clone().or(config).or((!overrides.is_empty()).then(|| "other settings".into()))
    }

    fn kept(&self) -> Result<Option<(Validation, Record)>> {
        let Some(run) = self.run.as_ref().filter(|run| run.validation().exists()) else {
            return Ok(None);
        };
        let kept = Validation::load(&run.validation())?;
        Ok((kept.model_id == self.file.card().id).then_some((kept, run.record()?)))
    }
}
