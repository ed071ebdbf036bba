//! `--out`, where the result is one file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onecycle::data::is_own_output;
use onecycle::experiment::Experiment;

use super::usage::Usage;

/// The file that a result goes to.
pub struct Destination(PathBuf);

impl Destination {
    /// `out` is the file, or a folder to put it in under its `usual` name. The file must end as
    /// that name does, so that a slip such as `--out photos/*` replaces nothing.
    pub fn new(out: &Path, usual: &str) -> Result<Self> {
        let is_folder = out.is_dir() || out.to_string_lossy().ends_with(std::path::is_separator);
        let Some(given) = out.extension().filter(|_| !is_folder) else {
            return Ok(Self(out.join(usual)));
        };
        let wanted = Path::new(usual).extension().unwrap_or_default();
        ensure!(
            given.eq_ignore_ascii_case(wanted),
            Usage(format!(
                "cannot write to {}: name a folder, or a file that ends in .{}",
                out.display(),
                wanted.display()
            ))
        );
        Ok(Self(out.to_owned()))
    }

    /// The same for a table, which must not take the place of the user's own, such as the labels.
    pub fn of_table(out: &Path, usual: &str) -> Result<Self> {
        let Self(file) = Self::new(out, usual)?;
        ensure!(
            file.metadata().ok().is_none_or(|found| found.len() == 0 || is_own_output(&file)),
            "{} exists, and onecycle did not write it; choose another --out",
            file.display()
        );
        Ok(Self(file))
    }

    /// The same for a picture about `experiment`, which within its data would become a part of it.
    pub fn of_picture(out: Option<&Path>, usual: &str, experiment: &Experiment) -> Result<Self> {
        let Some(out) = out else { return Ok(Self(experiment.output_folder().join(usual))) };
        let picture = Self::new(out, usual)?;
        experiment.require_outside_data(out)?;
        Ok(picture)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folders on the way to the file, and gives its path.
    pub fn prepare(&self) -> Result<&Path> {
        let folder = self.0.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(&self.0)
    }
}
