//! Data sets by address: downloaded and unpacked once, into the user's cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use xxhash_rust::xxh3::xxh3_64;

use super::http::{self, Client, Request};
use super::transfer::Destination;
use super::unpack::{Limits, unpack};
use super::{INCOMPLETE, lock, variable};
use crate::cache;
use crate::progress::{Progress, Unit};

const LIMITS: Limits = Limits { bytes: 200_000_000_000, entries: 5_000_000 };

/// Whether a data root is for [`fetch`], and not a local path.
pub fn is_address(root: &str) -> bool {
    root.split_once("://")
        .is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https"))
}

/// The folder with the archive's contents: its one top folder, if it has just that.
pub fn fetch(url: &str, progress: &dyn Progress) -> Result<PathBuf> {
    let archives = Archives {
        cache: cache::folder()?.join("data"),
        client: Client::from_variables(&variable),
        limits: LIMITS,
    };
    archives.fetch(url, progress)
}

pub(super) struct Archives {
    pub cache: PathBuf,
    pub client: Client,
    pub limits: Limits,
}

impl Archives {
    pub fn fetch(&self, url: &str, progress: &dyn Progress) -> Result<PathBuf> {
        let address = http::public(url);
        let file = address.rsplit('/').next().unwrap_or_default();
        let stem = file.chars().take_while(|&c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name =
            format!("{}-{:016x}", stem.take(40).collect::<String>(), xxh3_64(url.as_bytes()));
        let folder = self.cache.join(&name);
        if !folder.is_dir() {
            self.download(url, file, &name, progress).map_err(|error| {
                anyhow!(
                    "cannot get the data at {address}: {error:#}\n\
                     to use a local copy, unpack the archive yourself and pass --data FOLDER"
                )
            })?;
        }
        contents(&folder).with_context(|| format!("cannot read {}", folder.display()))
    }

    /// The folder `name` appears in one step, when it is whole.
    fn download(&self, url: &str, file: &str, name: &str, progress: &dyn Progress) -> Result<()> {
        let _lock = lock(&self.cache.join(".locks"), name, progress);
        let folder = self.cache.join(name);
        if folder.is_dir() {
            return Ok(());
        }
        let request = Request { url, name: file, token: None, advice: &|_| None };
        let destination =
            Destination { folder: &self.cache, max_bytes: self.limits.bytes, verify: &|_| Ok(()) };
        let archive = self.client.download(&request, &destination, progress)?;
        let prefix = format!("{name}.");
        let staging = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(INCOMPLETE)
            .tempdir_in(&self.cache)
            .with_context(|| format!("cannot write to {}", self.cache.display()))?;
        progress.start(&format!("unpacking {file}"), Some(archive.metadata()?.len()), Unit::Bytes);
        let unpacked = unpack(archive, staging.path(), self.limits, progress);
        progress.finish();
        let published = unpacked.and_then(|()| Ok(fs::rename(&staging, &folder)?));
        // Without a lock, another process may have finished first, which serves as well.
        if !folder.is_dir() {
            return published;
        }
        self.remove_staging(&prefix);
        Ok(())
    }

    /// Removes what killed processes left. Until an archive's folder is in place, that cannot be
    /// told from the work of a live process, which would then publish half of the files.
    fn remove_staging(&self, prefix: &str) {
        for entry in fs::read_dir(&self.cache).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with(prefix)) {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }
}

/// Looks past what macOS adds to an archive.
fn contents(folder: &Path) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| {
        let name = entry.file_name();
        name != "__MACOSX" && !name.as_encoded_bytes().starts_with(b".")
    });
    Ok(match &entries[..] {
        [only] if only.path().is_dir() => only.path(),
        _ => folder.to_owned(),
    })
}
