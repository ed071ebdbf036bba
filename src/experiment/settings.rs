//! A config as a flat list of the keys that `--set` takes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use toml::Value;

pub(super) const FOLD: &str = "data.split.fold";
pub(super) const FOLDS: &str = "data.split.folds";
pub(super) const ROOT: &str = "data.root";

/// Keys that change no result, and so may change between a run's start and its resumption. Data
/// that has moved is recognised by its digest.
pub(super) const FREE_KEYS: [&str; 3] = [ROOT, "train.checkpoint_seconds", "images.cache_mb"];

/// Values by their dotted keys, such as `train.stages.1.lr`.
pub(super) type Settings = BTreeMap<String, Value>;

pub(super) fn of(config: &str) -> Result<Settings> {
    let mut settings = Settings::new();
    for (key, value) in config.parse::<toml::Table>()? {
        flatten(key, value, &mut settings);
    }
    Ok(settings)
}

/// The settings that decide the results of a config's folds.
pub(super) fn deciding(settings: &Settings) -> Vec<(&String, &Value)> {
    settings.iter().filter(|(key, _)| *key != FOLD && !FREE_KEYS.contains(&key.as_str())).collect()
}

/// The keys that do not have the same value in all of `configs`.
pub(super) fn differing(configs: &[&Settings]) -> BTreeSet<String> {
    let mut keys: BTreeSet<_> = configs.iter().flat_map(|config| config.keys()).collect();
    keys.retain(|&key| configs.iter().any(|config| config.get(key) != configs[0].get(key)));
    keys.into_iter().cloned().collect()
}

fn flatten(key: String, value: Value, settings: &mut Settings) {
    let inner: Vec<_> = match value {
        Value::Table(table) => table.into_iter().collect(),
        Value::Array(list) if list.iter().any(Value::is_table) => {
            (0..).map(|position: usize| position.to_string()).zip(list).collect()
        }
        value => return drop(settings.insert(key, value)),
    };
    for (name, value) in inner {
        flatten(format!("{key}.{name}"), value, settings);
    }
}
