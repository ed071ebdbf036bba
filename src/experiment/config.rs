//! A whole config. Each part owns its table.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::data::{AugmentConfig, DataConfig, ImageConfig};
use crate::model::ModelConfig;
use crate::task::TaskConfig;
use crate::train::TrainConfig;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub seed: u64,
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
        let (ours, theirs) = (Value::try_from(self)?, Value::try_from(other)?);
        Ok(differences(Some(&ours), Some(&theirs), &[]))
    }
}

fn differences(ours: Option<&Value>, theirs: Option<&Value>, path: &[&str]) -> Vec<String> {
    let tables = [ours, theirs].into_iter().flatten().filter_map(Value::as_table);
    let keys: BTreeSet<_> = tables.flat_map(|table| table.keys()).collect();
    if keys.is_empty() && ours != theirs {
        return vec![path.join(".")];
    }
    (keys.into_iter())
        .flat_map(|key| {
            let [ours, theirs] = [ours, theirs].map(|table| table?.get(key));
            differences(ours, theirs, &[path, &[key]].concat())
        })
        .collect()
}
