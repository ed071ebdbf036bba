//! Where results may go: anywhere but into the data.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::root;
use crate::data::{DataConfig, Source, layout};

/// Where results go that were given no place: the current folder or, if that is within the data at
/// `root`, the folder above the data.
pub(super) fn default_folder(root: &str) -> PathBuf {
    let within_data = root::around_current_folder(root);
    (within_data.as_deref().and_then(Path::parent)).map_or_else(PathBuf::new, Path::to_owned)
}

/// Refuses an `--out` within the data's folder.
///
/// A table in the current folder is the exception, for that is the user's project as much as the
/// data's home. There a run may be put beside the table, though not among its images.
pub(super) fn require_outside(data: &DataConfig, out: &Path) -> Result<()> {
    let absolute = std::path::absolute(out)?;
    let existing = absolute.ancestors().find_map(|folder| folder.canonicalize().ok());
    let Some((folder, existing)) = root::folder(&data.root).zip(existing) else { return Ok(()) };
    let Ok(below) = existing.strip_prefix(&folder) else { return Ok(()) };

    let is_project = data.source == Source::Table && Path::new(".").canonicalize()? == folder;
    let is_allowed = match below.iter().next() {
        Some(top) if is_project => {
            let root = Path::new(&data.root).canonicalize()?;
            !layout::has_images_within(data, &root, &folder.join(top))?
        }
        _ => is_project,
    };
    ensure!(
        is_allowed,
        "{} lies within the data, {}, where nothing is ever written; choose an --out outside \
         it, or leave --out off",
        out.display(),
        folder.display()
    );
    Ok(())
}
