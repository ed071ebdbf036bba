//! Where a source is to look.

use std::path::PathBuf;

pub struct Place {
    /// The folder that the config's paths are relative to.
    pub root: PathBuf,
    /// The file of annotations, if the user named one.
    pub file: Option<PathBuf>,
    /// Whether that file was given as the data itself, in which case no file of another side joins
    /// it.
    pub is_alone: bool,
}
