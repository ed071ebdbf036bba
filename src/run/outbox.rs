//! A folder of the user's that files are added to. Nothing in it is ever replaced or removed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::data::Stamp;

pub struct Outbox {
    folder: PathBuf,
    /// The source of each file that this process has placed or found in place, both as digests of
    /// their paths. Two equal images of the same name thus still get a file each.
    sources: HashMap<u64, u64>,
}

/// What a new file holds.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// It holds the source itself, as a hard link or else a copy. Unlike a symbolic link, both
    /// outlive the source.
    Source,
    Bytes(&'a [u8]),
}

impl Outbox {
    /// Creates the folder if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let created = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let folder = created.with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self { folder, sources: HashMap::new() })
    }

    /// Its canonical path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Adds a file for `source` under the relative path `name`. If another file has that name, it
    /// takes one with a suffix that follows from `source`, so that a second run finds it again. A
    /// file that already has the content is left as it is.
    pub fn add(&mut self, name: &Path, source: &Path, content: Content) -> Result<()> {
        let wanted = self.folder.join(name);
        self.place(&wanted, source, content)
            .with_context(|| format!("cannot write {}", wanted.display()))
    }

    fn place(&mut self, wanted: &Path, source: &Path, content: Content) -> Result<()> {
        let digest = |path: &Path| xxh3_64(path.as_os_str().as_encoded_bytes());
        // A hard link to a symbolic one would lead nowhere from its new place.
        let source = source.canonicalize()?;
        let owner = digest(&source);
        fs::create_dir_all(wanted.parent().unwrap_or(&self.folder))?;
        let mut target = wanted.to_owned();
        for attempt in 0u64.. {
            let is_free = self.sources.get(&digest(&target)).is_none_or(|&other| other == owner);
            if is_free && (content.create(&source, &target)? || content.is_in(&source, &target)) {
                break;
            }
            target = with_suffix(wanted, owner.wrapping_add(attempt) as u32);
        }
        self.sources.insert(digest(&target), owner);
        Ok(())
    }
}

impl Content<'_> {
    /// Makes `target` whole or not at all. Returns false if that name is taken.
    fn create(self, source: &Path, target: &Path) -> io::Result<bool> {
        if target.symlink_metadata().is_ok() {
            return Ok(false);
        }
        if matches!(self, Self::Source) && fs::hard_link(source, target).is_ok() {
            return Ok(true);
        }
        // Its name starts with a dot, so no search for images finds what a killed process leaves.
        let mut partial = tempfile::Builder::new()
            .make_in(target.with_file_name("."), |path| fs::File::create_new(path))?;
        match self {
            Self::Source => drop(fs::copy(source, partial.path())?),
            Self::Bytes(bytes) => partial.write_all(bytes)?,
        }
        match partial.persist_noclobber(target) {
            Ok(_) => Ok(true),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(failure.error),
        }
    }

    fn is_in(self, source: &Path, target: &Path) -> bool {
        let digest = |path| Stamp::of(path)?.digest();
        let own = match self {
            Self::Source => digest(source),
            Self::Bytes(bytes) => Some(xxh3_128(bytes)),
        };
        own.is_some() && own == digest(target)
    }
}

/// `cat.jpg` becomes `cat-0123abcd.jpg`.
fn with_suffix(path: &Path, suffix: u32) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!("-{suffix:08x}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}
