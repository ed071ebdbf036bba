//! Data sets by address: downloaded and unpacked once, into the user's cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use xxhash_rust::xxh3::xxh3_64;

use super::http::{self, Client, Destination, Request};
use super::lock;
use super::unpack::{Limits, unpack};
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
        client: Client::from_env(),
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
        let _lock = lock(&self.cache.join(".locks"), name, progress)?;
        let folder = self.cache.join(name);
        if folder.is_dir() {
            return Ok(());
        }
        let staging = folder.with_extension("incomplete");
        // Only a process that was killed while unpacking leaves one.
        if staging.exists() {
            fs::remove_dir_all(&staging)
                .with_context(|| format!("cannot remove {}", staging.display()))?;
        }
        let request = Request { url, name: file, token: None };
        let destination =
            Destination { folder: &self.cache, max_bytes: self.limits.bytes, verify: &|_| Ok(()) };
        let archive = self.client.download(&request, &destination, progress)?;
        progress.start(&format!("unpacking {file}"), Some(archive.metadata()?.len()), Unit::Bytes);
        let unpacked = unpack(archive, &staging, self.limits, progress);
        progress.finish();
        if unpacked.is_err() {
            fs::remove_dir_all(&staging).ok();
        }
        unpacked?;
        Ok(fs::rename(&staging, &folder)?)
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
