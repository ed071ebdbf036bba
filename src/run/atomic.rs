//! Files that are whole or absent, whenever the process dies or the disk fills.

use std::fs::{self, File, Metadata};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const PARTIAL: &str = "partial";

/// Lets `fill` write a temporary file, which then takes `path`'s place. As with writing in place,
/// a link is followed, the file's permissions stay, and a read-only file is refused.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_seekable(path, |file| fill(file))
}

/// Writes as [`write()`] does, but lets `fill` seek back to what it has written.
pub(super) fn write_seekable(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    require_writable(path)?;
    let target = path.canonicalize().unwrap_or(path.to_owned());
    let partial = target.with_extension(format!("{}.{PARTIAL}", std::process::id()));
    let attempt = || -> Result<()> {
        let mut file = BufWriter::new(File::create(&partial)?);
        if let Some(earlier) = fs::metadata(&target).ok().filter(Metadata::is_file) {
            // Some file systems have no permissions to set.
            file.get_ref().set_permissions(earlier.permissions()).ok();
        }
        fill(&mut file)?;
        file.flush()?;
        // Without this, a power cut could leave the new name on a file with no content.
        file.get_ref().sync_all()?;
        Ok(fs::rename(&partial, &target)?)
    };
    attempt()
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Renaming needs only permission on the folder, so it would replace a file that its owner has
/// protected.
pub fn require_writable(path: &Path) -> Result<()> {
    let is_read_only = fs::metadata(path).is_ok_and(|file| file.permissions().readonly());
    ensure!(!is_read_only, "cannot write {}: it is read-only", path.display());
    Ok(())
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
