//! A whole config. Each part owns its table.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Preset, root, settings};
use crate::cache;
use crate::data::{AugmentConfig, DataConfig, Dataset, ImageConfig, Keep, SplitVersion};
use crate::model::{HeadKind, ModelConfig};
use crate::progress::Progress;
use crate::run::Record;
use crate::task::TaskConfig;
use crate::train::TrainConfig;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub seed: u64,
    /// Chooses among the default recipes. A resolved config holds the recipe in its place.
    #[serde(default, skip_serializing)]
    pub preset: Option<Preset>,
    pub data: DataConfig,
    #[serde(default)]
    pub images: ImageConfig,
    #[serde(default)]
    pub augment: AugmentConfig,
    #[serde(default)]
    pub model: ModelConfig,
    #[serde(default)]
    pub task: TaskConfig,
    #[serde(default)]
    pub train: TrainConfig,
}

impl Config {
    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// Reads and audits the data, after any download.
    pub(super) fn open_data(&self, keep: Keep, progress: &dyn Progress) -> Result<Dataset> {
        let root = root::fetch(&self.data.root, progress)?;
        let keep = keep.remembering(cache::features()?);
        let mut dataset = Dataset::open(&self.data, &root, self.seed, keep, progress)?;
        if self.model.head == Some(HeadKind::HeatMap) {
            dataset.leave_out_images_without_points();
        }
        Ok(dataset)
    }

    /// A run keeps the split that it began with, even if the rules have changed since.
    pub(super) fn keep_split_of(&mut self, record: &Record) {
        if record.split_version != SplitVersion::default() {
            self.data.split.version = record.split_version;
        }
    }

    /// The dotted keys whose values are not the same in `other`.
    pub fn differences(&self, other: &Self) -> Result<Vec<String>> {
        let ours = settings::of(&self.to_toml()?)?;
        let theirs = settings::of(&other.to_toml()?)?;
        Ok(settings::differing(&[&ours, &theirs]).into_iter().collect())
    }
}
