//! Files that are whole or absent, whenever the process dies or the disk fills.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

const PARTIAL: &str = "partial";

/// Lets `fill` write a temporary file, which then takes `path`'s place.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let partial = path.with_extension(format!("{}.{PARTIAL}", std::process::id()));
    let attempt = || -> Result<()> {
        let mut file = BufWriter::new(File::create(&partial)?);
        fill(&mut file)?;
        file.flush()?;
        // Without this, a power cut could leave the new name on a file with no content.
        file.get_ref().sync_all()?;
        Ok(fs::rename(&partial, path)?)
    };
    attempt()
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |file| Ok(file.write_all(text.as_bytes())?))
}

/// Whether `path` is what a killed [`write`] leaves behind: `NAME.PID.partial`.
pub(super) fn is_partial(path: &Path) -> bool {
    let name = path.to_string_lossy();
    let mut parts = name.rsplit('.');
    parts.next() == Some(PARTIAL) && parts.next().is_some_and(|id| id.parse::<u32>().is_ok())
}
