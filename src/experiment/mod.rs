//! Reads a config and joins the parts. The command line is a thin layer over this.
//!
//! ```no_run
//! use onecycle::experiment::{Experiment, Request, Training};
//! use onecycle::progress::Silent;
//! use onecycle::run::Hardware;
//!
//! let request = Request {
//!     config: Some("pascal".into()),
//!     data: Some("voc".into()),
//!     overrides: vec!["train.epochs=1".parse()?],
//! };
//! let experiment = Experiment::load(&request, &Silent)?;
//! let outcome = Training::start(experiment, None, Hardware::default())?.run(&Silent)?;
//! println!("{:?}", outcome.summary.metrics.get("map"));
//! # anyhow::Ok(())
//! ```

mod builtin;
mod comparison;
mod config;
mod default_body;
mod document;
mod draft;
mod earlier;
mod ensemble;
mod finish;
mod following;
mod grid;
mod keys;
mod load;
mod newest;
mod out;
mod overrides;
mod point_recipe;
mod preset;
mod provenance;
mod recipe;
mod report;
mod root;
mod scoring_data;
mod settings;
mod setup;
mod shareable;
mod shared;
mod summary;
mod survey;
mod tables;
mod thresholds;
mod trained;
mod training;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::data::{Dataset, Keep, TaskKind, Transforms};
use crate::progress::Progress;
use crate::train::Stage;

pub use builtin::{CONFIGS, is_config};
pub use comparison::{Comparison, Row};
pub use config::Config;
pub use default_body::default_body;
pub use draft::Draft;
pub use earlier::Change;
pub use ensemble::runs_in;
pub use finish::Outcome;
pub use grid::{Axis, Grid, Shard, Trial};
pub use load::Request;
pub use overrides::Override;
pub use preset::Preset;
pub use root::{DEMO, DEMO_FOLDER};
pub use summary::Summary;
pub use trained::{Selection, Trained};
pub use training::{Claim, Resumption, Training};

/// A checked config, its paths absolute and its defaults written out.
#[derive(Clone, Debug)]
pub struct Experiment {
    pub config: Config,
    /// What its runs are named after.
    name: String,
    /// Identifies the config, so that its newest run can be found.
    origin: String,
    /// If the data's layout was recognised, these are the `key=value` settings that helped.
    answers: Option<Vec<String>>,
    earlier: Option<Arc<earlier::Earlier>>,
    survey: Option<Arc<survey::Survey>>,
}

impl Experiment {
    /// Reads and audits the data. Problems are left in the result for the caller to judge.
    pub fn open_data(&self, keep: Keep, progress: &dyn Progress) -> Result<Dataset> {
        match self.survey.as_ref().and_then(|survey| survey.dataset_for(&self.config, &keep)) {
            Some(dataset) => Ok(dataset),
            None => self.config.open_data(keep, progress),
        }
    }

    /// Whether training on `dataset` takes every image, and is scored by cross-validation.
    pub fn cross_validates(&self, dataset: &Dataset) -> bool {
        let split = &self.config.data.split;
        let limit = self.config.train.cross_validate_below;
        let is_small = |limit: usize| {
            limit > 0 && dataset.valid.len() < limit.max(dataset.label_counts().len())
        };
        let is_left_to_us = dataset.is_drawn() && split.fraction.is_none() && !split.stratify;
        split.trains_on_all() || (is_left_to_us && limit.is_some_and(is_small))
    }

    /// What the store should keep for training.
    pub fn keep(&self) -> Keep {
        let mut transforms = self.configured_transforms();
        let stages = self.config.train.stages(None);
        let first = stages.first();
        if let Some(size) = first.and_then(|stage| stage.size) {
            transforms = transforms.at(size);
        }
        if self.config.data.task == TaskKind::Points {
            transforms = transforms.whole();
        }
        let keep = transforms.keep().all_validating(first.is_some_and(|it| it.probe || it.plain));
        // Such a stage reads each image once, and then works from kept features or activations.
        let reads_once = |stage: &Stage| {
            stage.probe || (stage.blocks.is_some() && (stage.plain || !transforms.vary()))
        };
        if stages.iter().all(reads_once) { keep.sparingly() } else { keep }
    }

    /// What `dataset`'s images go through on their way to the network.
    pub fn transforms(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<Transforms> {
        let mut transforms = self.configured_transforms();
        if let (None, Some(range)) = (transforms.images.range, dataset.range) {
            progress.note(&format!(
                "the images have more than 8 bits: levels {range} span black to white"
            ));
            transforms.images.range = Some(range);
        }
        match (dataset.kind, dataset.items.first()) {
            (TaskKind::Points, Some(item)) => {
                transforms.for_points(item.annotation.points().len(), progress)
            }
            _ => Ok(transforms),
        }
    }

    /// Where results go that were given no place: the current folder or, if that is within the
    /// data, the folder above the data.
    pub fn output_folder(&self) -> PathBuf {
        out::default_folder(&self.config.data.root)
    }

    /// Refuses a place for results that lies within the data.
    pub fn require_outside_data(&self, out: &Path) -> Result<()> {
        out::require_outside(&self.config.data, out)
    }

    fn configured_transforms(&self) -> Transforms {
        Transforms::new(self.config.images.clone(), self.config.augment.clone())
    }
}
