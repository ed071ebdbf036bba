//! What the caller hands to the report.

use std::path::Path;

use super::check::DataCheck;
use super::training::History;
use crate::data::Transforms;
use crate::model::Arch;
use crate::task::{Prediction, Sample, Scores, Suspect, Task, TaskSpec};

/// What a report tells. A model outside its run has no history, check or config.
pub struct Page<'a> {
    /// The name of the run's folder, or of a lone model's file.
    pub title: String,
    /// The same folder or file, as a command should name it.
    pub path: String,
    /// Only a model in its run is known to have trained on none of `images`.
    pub has_run: bool,
    pub arch: Arch,
    pub spec: &'a TaskSpec,
    pub task: &'a dyn Task,
    pub transforms: &'a Transforms,
    pub images: Vec<Image<'a>>,
    /// `None` if the training labels were not looked into.
    pub doubted: Option<TrainingDoubts<'a>>,
    /// Whether `images` are training images, each scored by a model that left it out.
    pub is_cross_validated: bool,
    /// Raw, a row for each of `images`.
    pub outputs: &'a [f32],
    pub scores: &'a Scores,
    /// Where `images` come from, if they are not the run's own.
    pub other_data: Option<String>,
    pub history: Option<History>,
    pub check: Option<DataCheck>,
    pub config: Option<String>,
}

pub struct Image<'a> {
    pub name: &'a str,
    pub path: &'a Path,
    /// The digest of the picture that was scored, by which a changed file is told.
    pub digest: u128,
    pub sample: Sample<'a>,
}

/// The training labels that are likely to be wrong. Each suspect names one of `images`.
pub struct TrainingDoubts<'a> {
    pub images: Vec<Image<'a>>,
    pub suspects: Vec<Suspect>,
}

/// Rows of numbers from 0 to 1, over the part of an image that the network was shown.
pub type HeatMap = Vec<Vec<f32>>;

impl Page<'_> {
    pub(super) fn outputs_of(&self, image: usize) -> &[f32] {
        &self.outputs[image * self.task.outputs()..][..self.task.outputs()]
    }

    pub(super) fn prediction(&self, image: usize) -> Prediction {
        self.task.predict(self.outputs_of(image), self.images[image].sample.view)
    }
}
