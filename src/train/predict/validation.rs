//! A model's outputs beside their targets. A run keeps these, so that another threshold or metric
//! needs neither the images nor the weights.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::data::{Annotation, Dataset, Exposure, Item, View};
use crate::model::Tensors;
use crate::run::tensor_file::{self, TensorFile};
use crate::task::{Evidence, Groups, Sample, Scores, Task, TaskSpec};

const KIND: &str = "validation";
const OUTPUTS: &str = "outputs";
const CROSS_VALIDATED: &str = "these scores are cross-validated: the saved model learnt from every \
                               image, so each was scored by another model that left it out. Those \
                               had fewer images, and are usually a little worse";
const STEERED: &str = "validation images chose the weights or the stages (`keep_best`, `patience` \
                       or `after_gain`), so these scores are flattered; score other images for a \
                       figure to quote";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Validation {
    /// The [`ModelCard::id`](super::ModelCard::id) of the weights behind the outputs.
    pub model_id: String,
    pub images: Vec<Scored>,
    /// The digests of the training images, to keep them out of later scores.
    pub trained_on: Vec<u128>,
    /// The digests of those that the body learnt from. Runs of release 0.1 do not say.
    #[serde(default)]
    pub taught: Option<Vec<u128>>,
    /// Whether the outputs are of other models, each of which left some of the training images out.
    #[serde(default)]
    pub is_cross_validated: bool,
    /// The training labels that are likely to be wrong, the likeliest first, if any were looked for.
    #[serde(default)]
    pub doubted: Option<Vec<Doubted>>,
    /// Near copies of the training images, and their groups, are recognised by this.
    #[serde(default)]
    pub exposure: Exposure,
    /// What limits or flatters every score on these images.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// Whether these images chose among the weights or the stages.
    #[serde(default)]
    pub steered_training: bool,
    /// The head's raw outputs, a row per image.
    #[serde(skip)]
    pub outputs: Vec<f32>,
    /// Whether it was read from a run, and not computed just now.
    #[serde(skip)]
    pub is_kept: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored {
    pub name: String,
    pub annotation: Annotation,
    pub view: View,
    /// Where the file was, and what it held, for the report to find it again.
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub digest: u128,
    /// Images that are not independent of each other have the same group.
    group: Option<usize>,
    /// Whether training had images of its group.
    #[serde(default)]
    is_seen: bool,
}

/// A label that a training image probably has and is not given, or is given and probably lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubted {
    pub image: Scored,
    pub label: usize,
    pub is_given: bool,
    pub probability: f64,
}

impl Scored {
    pub(in crate::train) fn new(item: &Item, view: View) -> Self {
        Self {
            name: item.name.clone(),
            annotation: item.annotation.clone(),
            view,
            path: String::new(),
            digest: 0,
            group: None,
            is_seen: false,
        }
    }

    pub(in crate::train) fn identify(&mut self, dataset: &Dataset, item: usize) {
        let path = &dataset.items[item].path;
        self.path = std::path::absolute(path).as_ref().unwrap_or(path).display().to_string();
        self.digest = dataset.digest_of(item).unwrap_or(0);
        self.group = Some(dataset.clusters[item]);
        self.is_seen = dataset.is_seen(item);
    }

    pub fn sample(&self) -> Sample<'_> {
        Sample { annotation: &self.annotation, view: &self.view }
    }
}

impl Validation {
    pub(in crate::train) fn extend<'a>(
        &mut self,
        items: impl Iterator<Item = &'a Item>,
        views: impl IntoIterator<Item = View>,
        outputs: &[f32],
    ) {
        self.outputs.extend(outputs);
        self.images.extend(items.zip(views).map(|(item, view)| Scored::new(item, view)));
    }

    /// Records which images these are, once all of `dataset`'s validation images are in.
    pub fn identify(&mut self, dataset: &Dataset) {
        for (image, &item) in self.images.iter_mut().zip(&dataset.valid) {
            image.identify(dataset, item);
        }
        self.caveats = dataset.caveats().collect();
    }

    /// Gives a drawn split of `dataset` the sides that its images had here.
    pub fn keep_sides(&self, dataset: &mut Dataset) {
        if dataset.is_drawn() && !dataset.valid.is_empty() && !self.is_cross_validated {
            let validated = self.images.iter().map(|image| image.digest).collect();
            dataset.keep_sides(&self.trained_on.iter().copied().collect(), &validated);
        }
    }

    pub fn samples(&self) -> Vec<Sample<'_>> {
        self.images.iter().map(Scored::sample).collect()
    }

    pub fn evidence(&self) -> Evidence<'_> {
        let groups = self.images.iter().enumerate().map(|(own, image)| image.group.unwrap_or(own));
        Evidence {
            outputs: &self.outputs,
            samples: self.samples(),
            groups: Groups::new(groups),
            is_seen: self.images.iter().map(|image| image.is_seen).collect(),
            id: self.id(),
        }
    }

    pub fn digests(&self) -> BTreeSet<u128> {
        self.images.iter().map(|image| image.digest).collect()
    }

    /// Identifies the set of images.
    pub fn id(&self) -> String {
        let bytes: Vec<_> = self.digests().into_iter().flat_map(u128::to_le_bytes).collect();
        format!("{:032x}", xxh3_128(&bytes))
    }

    /// The scores to show a user: with intervals, and not flattered by tuned thresholds.
    pub fn assess(&self, spec: &TaskSpec) -> Result<Scores> {
        let mut scores = self.evidence().assess(spec)?;
        scores.notes.extend(self.is_cross_validated.then(|| CROSS_VALIDATED.into()));
        scores.notes.extend(self.caveats.iter().cloned());
        scores.notes.extend(self.steered_training.then(|| STEERED.into()));
        Ok(scores)
    }

    /// The plain scores, which are cheap enough for every epoch.
    pub fn score(&self, task: &dyn Task) -> Result<Scores> {
        task.score(&self.outputs, &self.samples())
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let outputs = Tensor::from_slice(&self.outputs, (self.images.len(), ()), &Device::Cpu)?;
        tensor_file::write(path, KIND, self, &Tensors::from([(OUTPUTS.into(), outputs)]))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let file = TensorFile::<Self>::open(path, KIND)?;
        let outputs = file.tensors()?.remove(OUTPUTS);
        let outputs = outputs.with_context(|| format!("{} holds no outputs", path.display()))?;
        Ok(Self { outputs: outputs.flatten_all()?.to_vec1()?, is_kept: true, ..file.description })
    }
}
