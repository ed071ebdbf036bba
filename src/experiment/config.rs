//! A whole config. Each part owns its table.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::builtin::Preset;
use super::settings;
use crate::data::{AugmentConfig, DataConfig, ImageConfig};
use crate::model::ModelConfig;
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

    /// The dotted keys whose values are not the same in `other`.
    pub fn differences(&self, other: &Self) -> Result<Vec<String>> {
        let (ours, theirs) = (settings::of(&self.to_toml()?)?, settings::of(&other.to_toml()?)?);
        Ok(settings::differing(&[&ours, &theirs]).into_iter().collect())
    }
}
