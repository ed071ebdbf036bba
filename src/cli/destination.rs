//! `--out`, where the result is one file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onecycle::data::OwnOutput;
use onecycle::experiment::Experiment;
use onecycle::report::png;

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

    /// The same for a table, which replaces only an earlier one of its `kind`, and never the labels.
    pub fn of_table(out: &Path, usual: &str, kind: OwnOutput) -> Result<Self> {
        Self::new(out, usual)?.replacing(|file| OwnOutput::of(file) == Some(kind))
    }

    /// The same for a picture, which must not replace a photo.
    pub fn of_picture(out: &Path, usual: &str) -> Result<Self> {
        Self::new(out, usual)?.replacing(|file| file.ends_with(usual) || png::is_own(file))
    }

    /// The same for a picture about `experiment`, which within its data would become a part of it.
    pub fn beside_data(out: Option<&Path>, usual: &str, experiment: &Experiment) -> Result<Self> {
        let Some(out) = out else { return Ok(Self(experiment.output_folder().join(usual))) };
        let picture = Self::of_picture(out, usual)?;
        experiment.require_outside_data(out)?;
        Ok(picture)
    }

    fn replacing(self, may_replace: impl Fn(&Path) -> bool) -> Result<Self> {
        ensure!(
            self.0.metadata().ok().is_none_or(|found| found.len() == 0 || may_replace(&self.0)),
            "{} exists, and this command did not write it; choose another name",
            self.0.display()
        );
        Ok(self)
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
