//! Downloads: pretrained weights and data archives.
//!
//! Several processes and users may share a cache, on a file system with or without locks. So each
//! writes under a name of its own, and renames the result into place when it is whole.

pub mod archive;
mod http;
pub mod hub;
mod proxy;
mod retry;
mod transfer;
mod unpack;

#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use crate::progress::Progress;

pub use http::public;

/// Ends the name of whatever is still being written.
const INCOMPLETE: &str = ".incomplete";

/// The value of an environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Keeps other processes from the same download until the file is dropped, or this process dies.
///
/// The lock only saves a second download, so the work goes on where there is none to be had.
fn lock(folder: &Path, name: &str, progress: &dyn Progress) -> Option<File> {
    fs::create_dir_all(folder).ok()?;
    let path = folder.join(format!("{name}.lock"));
    // Another user's file can be locked too, if it is opened only for reading.
    let file = File::create(&path).or_else(|_| File::open(&path)).ok()?;
    // Python's client must open it for writing, as whichever member of the group runs it.
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o664)).ok();
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress.note("waiting for another process to finish the same download");
            file.lock().ok()?;
        }
        Err(TryLockError::Error(_)) => return None,
    }
    Some(file)
}
