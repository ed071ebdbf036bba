//! The parts that a config stands for, ready to learn.

use std::path::Path;

use anyhow::{Result, ensure};

use super::earlier::Earlier;
use super::shared::Shared;
use super::{Config, Experiment};
use crate::data::{Dataset, Transforms};
use crate::kernels::{Compute, Starting};
use crate::model::{Model, ModelConfig, ModelSpec, Pretrained, Tensors, WeightSource};
use crate::net::hub;
use crate::progress::Progress;
use crate::task::{Task, TaskSpec};
use crate::train::{Aside, KeptFeatures, Learner, RateCurve, find_rate, require_feasible};

/// With this many images, a model loses little by learning from only two thirds of them.
const MANY_IMAGES: usize = 300;

pub(super) struct Setup<'a> {
    pub config: &'a Config,
    pub compute: Compute,
    pub dataset: Dataset,
    pub transforms: Transforms,
    pub spec: TaskSpec,
    pub task: Box<dyn Task>,
    /// The run that it goes on from.
    pub earlier: Option<&'a Earlier>,
    /// That run, if the model starts from its weights.
    pub parent: Option<&'a Earlier>,
    aside: Aside,
    features: &'a KeptFeatures,
}

impl Experiment {
    /// Runs the rate finder on the first stage that has a rate.
    pub fn find_rate(&self, compute: &Compute, progress: &dyn Progress) -> Result<RateCurve> {
        let shared = Shared::default();
        let setup = self.set_up(compute.clone().into(), &shared, progress)?;
        let mut model = setup.new_model(progress)?;
        find_rate(&setup.learner(), &mut model, progress)
    }

    /// Gives the error that would keep training on `dataset` from starting. It downloads nothing,
    /// so weights that are not in a local file go unchecked.
    pub fn rehearse(
        &self,
        dataset: Dataset,
        compute: Starting,
        progress: &dyn Progress,
    ) -> Result<()> {
        let shared = Shared::default();
        let setup = self.set_up_on(dataset, compute, &shared, progress)?;
        let is_local = matches!(self.config.model.source(Path::new(".")), WeightSource::File(_));
        let model = match is_local {
            true => return setup.new_model(progress).map(drop),
            false => Model::blank(setup.model_spec(), &setup.compute)?,
        };
        require_feasible(&setup.learner(), &model)
    }

    /// Reads the images while the device starts.
    pub(super) fn set_up<'a>(
        &'a self,
        compute: Starting,
        shared: &'a Shared,
        progress: &dyn Progress,
    ) -> Result<Setup<'a>> {
        let dataset = shared.open_data(self, progress)?;
        dataset.require_usable()?;
        let setup = self.set_up_on(dataset, compute, shared, progress)?;
        note_warnings(&setup.dataset, progress);
        Ok(setup)
    }

    fn set_up_on<'a>(
        &'a self,
        mut dataset: Dataset,
        compute: Starting,
        shared: &'a Shared,
        progress: &dyn Progress,
    ) -> Result<Setup<'a>> {
        let earlier = self.earlier.as_deref();
        earlier.inspect(|earlier| earlier.keep_sides(&mut dataset));
        if self.cross_validates(&dataset) {
            // Each fold of a recipe that trains the body takes nearly as long as the model itself.
            let teaches = self.config.train.stages(None).iter().any(|stage| !stage.probe);
            let folds = if teaches && dataset.items.len() > MANY_IMAGES { 3 } else { 5 };
            dataset.cross_validate(folds, self.config.seed)?;
        }
        let spec = TaskSpec::fit(&self.config.task, self.config.model.head, &dataset)?;
        let task = spec.build()?;
        let mut parent = None;
        if let Some(earlier) = earlier
            && earlier.prepare(&self.config.model, &mut dataset, progress)?
        {
            parent = Some(earlier);
        }
        let taught = parent.map(Earlier::taught).unwrap_or_default();
        let mut transforms = self.transforms(&dataset, progress)?;
        earlier.inspect(|earlier| earlier.mend_flips(&spec, &mut transforms, progress));
        Ok(Setup {
            earlier,
            parent,
            config: &self.config,
            compute: self.config.model.arch.compute(&compute.wait(progress)?),
            aside: Aside::draw(&dataset, self.config.seed, &taught),
            transforms,
            task,
            features: &shared.features,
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
            aside: &self.aside,
            spec: &self.spec,
            task: &*self.task,
            network: self.model_spec(),
            transforms: &self.transforms,
            config: &self.config.train,
            compute: &self.compute,
            features: self.features,
            seed: self.config.seed,
        }
    }

    pub(super) fn model_spec(&self) -> ModelSpec {
        self.config.model.spec(self.task.outputs())
    }

    /// The model that training starts from, once it is known to fit in memory.
    pub(super) fn new_model(&self, progress: &dyn Progress) -> Result<Model> {
        let spec = self.model_spec();
        let seed = self.config.seed;
        let model = if let Some(parent) = self.parent {
            parent.model(spec, &self.spec, &self.compute, seed)?
        } else {
            let pretrained = pretrained(&self.config.model, progress)?;
            let mut model = Model::new(spec, &self.compute, seed, pretrained.as_ref())?;
            model.start_at(&self.learner().prior())?;
            model
        };
        require_feasible(&self.learner(), &model)?;
        Ok(model)
    }

    /// The model that training goes on from, with a checkpoint's `weights`.
    pub(super) fn stored_model(&self, weights: &Tensors) -> Result<Model> {
        let model =
            Model::from_live_tensors(self.model_spec(), &self.compute, self.config.seed, weights)?;
        require_feasible(&self.learner(), &model)?;
        Ok(model)
    }
}

/// The files of the body's first weights, after any download.
pub(super) fn pretrained(
    model: &ModelConfig,
    progress: &dyn Progress,
) -> Result<Option<Pretrained>> {
    const WEIGHTS: &str = "model.safetensors";
    const DESCRIPTION: &str = "config.json";
    Ok(match model.source(Path::new(".")) {
        WeightSource::Hub(repository) => {
            let weights = hub::fetch(&repository, WEIGHTS, progress)?;
            let is_unknown = repository != model.arch.default_weights();
            let description = is_unknown.then(|| hub::fetch(&repository, DESCRIPTION, progress));
            // A repository need not have one, and an offline cache may hold the weights alone.
            if let Some(Err(_)) = description {
                progress.note(&format!(
                    "warning: {repository} has no {DESCRIPTION} within reach, so it is taken to be a plain {} \
                     with ImageNet's normalisation",
                    model.arch
                ));
            }
            Some(Pretrained { weights, description: description.and_then(Result::ok) })
        }
        WeightSource::File(weights) => {
            ensure!(weights.is_file(), "`model.weights`: there is no file {}", weights.display());
            let beside = weights.with_file_name(DESCRIPTION);
            let description = (weights.ends_with(WEIGHTS) && beside.is_file()).then_some(beside);
            Some(Pretrained { weights, description })
        }
        WeightSource::None => None,
    })
}
