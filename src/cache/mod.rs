//! The cache: files that save time, and can always be made again.

mod database;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub use database::Database;

/// Sets the size of [`features`] in millions of bytes. 0 turns it off.
const LIMIT: &str = "ONECYCLE_FEATURES_MB";
const DEFAULT_MB: u64 = 3000;

/// The user's cache for this program. The hub's files have one of their own.
pub fn folder() -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no home folder to keep a cache in")?;
    Ok(cache.join("onecycle"))
}

/// Opens the store of image features. It is `None` if it is switched off or has no folder.
pub fn features() -> Result<Option<Database>> {
    let megabytes = match env::var_os(LIMIT).filter(|text| !text.is_empty()) {
        Some(text) => text.to_str().and_then(|text| text.parse().ok()).with_context(|| {
            format!("{LIMIT} is {text:?}; set it to a number of megabytes, or to 0 to keep nothing")
        })?,
        None => DEFAULT_MB,
    };
    let path =
        folder().ok().filter(|_| megabytes > 0).map(|it| it.join("features/features.sqlite"));
    Ok(path.map(|path| Database::new(path, megabytes.saturating_mul(1_000_000))))
}
