//! Unpacks a stranger's archive.
//!
//! Only folders and plain files are ever created, with the user's default permissions. With no
//! symbolic link on disk, a path that stays inside by its spelling stays inside in fact.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use indicatif::{DecimalBytes, HumanCount};
use tar::EntryType;
use zip::ZipArchive;

use super::create_folder;
use crate::progress::Progress;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Of all files together.
    pub bytes: u64,
    pub entries: u64,
}

/// Tells the format from the content. `progress` advances by the archive's own bytes.
pub fn unpack(archive: File, root: &Path, limits: Limits, progress: &dyn Progress) -> Result<()> {
    create_folder(root)?;
    let mut tree = Tree { root, limits, bytes: 0, entries: 0, links: Vec::new() };
    let mut reader = BufReader::new(Counted(archive, progress));
    match reader.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => unzip(reader, &mut tree)?,
        [0x1f, 0x8b, ..] => untar(MultiGzDecoder::new(reader), &mut tree)?,
        start if start.get(257..262) == Some(b"ustar") => untar(reader, &mut tree)?,
        _ => bail!("it is not a .tgz, .tar or .zip archive; the address may lead to a web page"),
    }
    tree.finish()
}

const DAMAGED: &str = "the archive is damaged";

fn untar(reader: impl Read, tree: &mut Tree) -> Result<()> {
    let mut archive = tar::Archive::new(reader);
    for entry in archive.entries().context(DAMAGED)? {
        let entry = entry.context(DAMAGED)?;
        let name = entry.path()?.into_owned();
        let size = entry.size();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        tree.reserve(size)?;
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                tree.file(&name, size, entry)?
            }
            EntryType::Directory => create_folder(&tree.inside(&name)?)?,
            EntryType::Link => tree.link(&name, &target)?,
            EntryType::Symlink => tree.symbolic_link(&name, &target)?,
            // Devices, pipes and global headers hold no data.
            _ => {}
        }
    }
    // Gzip's checksum comes after the last entry.
    let mut rest = archive.into_inner().take(tree.limits.bytes);
    io::copy(&mut rest, &mut io::sink()).context(DAMAGED)?;
    Ok(())
}

fn unzip(reader: impl Read + Seek, tree: &mut Tree) -> Result<()> {
    let mut archive = ZipArchive::new(reader).context(DAMAGED)?;
    // A zip file lists its sizes, so it can be refused before a byte is written.
    for index in 0..archive.len() {
        tree.reserve(archive.by_index_raw(index).context(DAMAGED)?.size())?;
    }
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = PathBuf::from(entry.name()?.replace('\\', "/"));
        if entry.is_dir() {
            create_folder(&tree.inside(&name)?)?;
        } else if entry.is_symlink() {
            tree.symbolic_link(&name, io::read_to_string(entry.take(4096))?.as_ref())?;
        } else {
            tree.file(&name, entry.size(), entry)?;
        }
    }
    Ok(())
}

/// The folder being filled.
struct Tree<'a> {
    root: &'a Path,
    limits: Limits,
    bytes: u64,
    entries: u64,
    /// (name, target on disk), made at the end because a link may come before its target.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Tree<'_> {
    /// Counts one entry of `size` bytes against the limits.
    fn reserve(&mut self, size: u64) -> Result<()> {
        let Limits { bytes, entries } = self.limits;
        self.bytes = self.bytes.saturating_add(size);
        self.entries += 1;
        ensure!(
            self.bytes <= bytes,
            "it unpacks to more than the limit of {}",
            DecimalBytes(bytes)
        );
        ensure!(
            self.entries <= entries,
            "it has more than the limit of {} entries",
            HumanCount(entries)
        );
        Ok(())
    }

    /// Where the entry `name` belongs on disk.
    fn inside(&self, name: &Path) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        for component in name.components() {
            match component {
                Component::Normal(part) => path.push(part),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => bail!("{name:?} leaves the archive's folder"),
            }
        }
        Ok(self.root.join(path))
    }

    /// As [`Self::inside`], with the folders above it created.
    fn prepare(&self, name: &Path) -> Result<PathBuf> {
        let path = self.inside(name)?;
        create_folder(path.parent().unwrap_or(self.root))?;
        Ok(path)
    }

    fn file(&self, name: &Path, size: u64, bytes: impl Read) -> Result<()> {
        // Asking for one byte more reaches the entry's checksum, and exposes a false size.
        let mut bytes = bytes.take(size + 1);
        let written = File::create(self.prepare(name)?)
            .and_then(|mut file| io::copy(&mut bytes, &mut file))
            .with_context(|| format!("cannot unpack {name:?}"))?;
        ensure!(written == size, "{DAMAGED}: {name:?} does not have its stated size");
        Ok(())
    }

    /// `target` is named as an entry is.
    fn link(&mut self, name: &Path, target: &Path) -> Result<()> {
        let target = self.inside(target).with_context(|| format!("cannot link {name:?}"))?;
        self.links.push((name.to_owned(), target));
        Ok(())
    }

    /// `target` is relative to the link's own folder.
    fn symbolic_link(&mut self, name: &Path, target: &Path) -> Result<()> {
        self.link(name, &name.with_file_name("").join(target))
    }

    fn finish(self) -> Result<()> {
        for (name, target) in &self.links {
            ensure!(
                target.is_file(),
                "{name:?} is a link to something other than a file of the archive"
            );
            fs::hard_link(target, self.prepare(name)?)
                .with_context(|| format!("cannot link {name:?}"))?;
        }
        Ok(())
    }
}

/// A file that reports how much of it has been read.
struct Counted<'a>(File, &'a dyn Progress);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count as u64))
    }
}

impl Seek for Counted<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}
