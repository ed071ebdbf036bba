//! Downloads: pretrained weights and data archives.

pub mod archive;
mod http;
pub mod hub;
mod unpack;

#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use crate::progress::Progress;

pub use http::public;

fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Keeps other processes from the same download until the file is dropped, or this process dies.
fn lock(folder: &Path, name: &str, progress: &dyn Progress) -> Result<File> {
    create_folder(folder)?;
    let path = folder.join(format!("{name}.lock"));
    let locked = File::create(&path).and_then(|file| match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            progress.note("waiting for another process to finish the same download");
            file.lock().map(|()| file)
        }
        Err(TryLockError::Error(error)) => Err(error),
    });
    locked.with_context(|| format!("cannot lock {}", path.display()))
}
