//! Recognising the source and the task of data that comes without a config.

mod answers;
mod describe;
mod task;
mod weigh;

use std::path::Path;

use anyhow::Result;

use super::DataConfig;
use super::source::Listing;
use super::split::Plan;
pub use answers::Answers;

pub struct Recognised {
    /// Holds the choices that were made. What opening the data finds by itself is left out.
    pub config: DataConfig,
    /// What was found, worded to follow "recognised", with a line per finding.
    pub description: String,
}

/// `path` is a folder or a file of annotations. Where two readings are possible, the error is a
/// [`Question`](super::Question).
pub fn recognise(path: &Path, answers: &Answers) -> Result<Recognised> {
    let (mut config, mut listing) = weigh::choose(path, answers)?;
    config.root = path.to_string_lossy().into();
    let left = describe::unused_files(&listing, path);
    let source = describe::source(&config, &listing);
    let plan = Plan::for_training(&config, &mut listing)?;
    let rest = describe::split_and_rest(&config, &listing, &plan, left);
    config.split.group = plan.config.group;
    Ok(Recognised { config, description: [source, rest].concat().join("\n  ") })
}

/// Whether any image that `config` lists lies within `folder`, which is below `root`.
pub fn has_images_within(config: &DataConfig, root: &Path, folder: &Path) -> Result<bool> {
    Ok(Listing::read(config, root)?.items.iter().any(|item| item.path.starts_with(folder)))
}

/// What the data's table calls its points.
pub fn point_names(config: &DataConfig, root: &Path) -> Result<Vec<String>> {
    Ok(Listing::read(config, root)?.point_names)
}
