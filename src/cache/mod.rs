//! Where things are kept that can be made again.

mod database;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use database::Database;

/// The user's cache for this program. The hub's files have one of their own.
pub fn folder() -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no home folder to keep a cache in")?;
    Ok(cache.join("onecycle"))
}
