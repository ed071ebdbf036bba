//! The small JSON files of a run.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::atomic;

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    atomic::write_text(path, &serde_json::to_string_pretty(value)?)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let attempt = || -> Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}
