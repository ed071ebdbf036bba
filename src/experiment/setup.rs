//! The parts that a config stands for, ready to learn.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Config, Experiment};
use crate::data::{Dataset, Transforms};
use crate::kernels::Compute;
use crate::model::{Model, ModelSpec, WeightSource};
use crate::net::hub;
use crate::progress::Progress;
use crate::task::{Task, TaskSpec};
use crate::train::{Learner, RateCurve};

pub(super) struct Setup<'a> {
    pub config: &'a Config,
    pub compute: Compute,
    pub dataset: Dataset,
    pub transforms: Transforms,
    pub spec: TaskSpec,
    pub task: Box<dyn Task>,
}

impl Experiment {
    /// Runs the rate finder on the first stage.
    pub fn find_rate(&self, compute: &Compute, progress: &dyn Progress) -> Result<RateCurve> {
        let setup = self.set_up(compute.clone(), progress)?;
        let mut model = setup.model(setup.pretrained(progress)?.as_deref())?;
        setup.learner().find_rate(&mut model, progress)
    }

    pub(super) fn set_up(&self, compute: Compute, progress: &dyn Progress) -> Result<Setup<'_>> {
        let dataset = self.open_data(self.keep(), progress)?;
        dataset.require_usable()?;
        note_warnings(&dataset, progress);
        let spec = TaskSpec::fit(&self.config.task, &dataset)?;
        Ok(Setup {
            config: &self.config,
            compute,
            transforms: self.transforms(&dataset, progress)?,
            task: spec.build()?,
            spec,
            dataset,
        })
    }
}

pub(super) fn note_warnings(dataset: &Dataset, progress: &dyn Progress) {
    for warning in dataset.warnings() {
        progress.note(&format!("warning: {warning}"));
    }
}

impl Setup<'_> {
    pub(super) fn learner(&self) -> Learner<'_> {
        Learner {
            dataset: &self.dataset,
            task: &*self.task,
            transforms: &self.transforms,
            config: &self.config.train,
            compute: &self.compute,
            seed: self.config.seed,
        }
    }

    /// The file of the body's first weights, after any download.
    pub(super) fn pretrained(&self, progress: &dyn Progress) -> Result<Option<PathBuf>> {
        Ok(match self.config.model.source(Path::new(".")) {
            WeightSource::Hub(repository) => {
                Some(hub::fetch(&repository, "model.safetensors", progress)?)
            }
            WeightSource::File(path) => {
                ensure!(path.is_file(), "`model.weights`: there is no file {}", path.display());
                Some(path)
            }
            WeightSource::None => None,
        })
    }

    /// A new model, once it is known that training it fits in memory.
    pub(super) fn model(&self, pretrained: Option<&Path>) -> Result<Model> {
        let spec = ModelSpec { arch: self.config.model.arch, outputs: self.task.outputs() };
        let model = Model::new(spec, &self.compute, self.config.seed, pretrained)?;
        self.learner().require_feasible(&model)?;
        Ok(model)
    }
}
