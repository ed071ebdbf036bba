//! Finding images among the other things that folders hold.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// Those from `heic` on cannot be decoded. They count, so that they are reported and not lost.
const IMAGE_EXTENSIONS: &[&str] = &[
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "heic", "heif",
    "avif", "jxl",
];

/// What archivers and file servers leave behind, beside names that start with a dot.
const JUNK: &[&str] = &["__MACOSX", "@eaDir", "$RECYCLE.BIN"];

/// The images below `path` in sorted order, one folder in memory at a time. A `path` that is a
/// file is taken at its word.
pub fn image_files(path: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_junk(entry.file_name()))
        .filter_map(|entry| match entry {
            Ok(entry) => {
                let wanted =
                    entry.file_type().is_file() && (entry.depth() == 0 || is_image(entry.path()));
                wanted.then(|| Ok(entry.into_path()))
            }
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && path.file_name().is_some_and(is_junk) => None,
                // A dead link: reading it reports it like any other unreadable image.
                Some(path) if has_image_extension(path) => Some(Ok(path.to_owned())),
                _ => Some(Err(error.into())),
            },
        })
}

/// What one folder holds, sorted and without junk.
#[derive(Default)]
pub(super) struct Contents {
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
}

impl Contents {
    pub fn of(folder: &Path) -> Result<Self> {
        let cannot_list = || format!("cannot list the folder {}", folder.display());
        let mut contents = Self::default();
        for entry in fs::read_dir(folder).with_context(cannot_list)? {
            let entry = entry.with_context(cannot_list)?;
            if is_junk(&entry.file_name()) {
                continue;
            }
            let (kind, path) = (entry.file_type().with_context(cannot_list)?, entry.path());
            if kind.is_dir() || (kind.is_symlink() && path.is_dir()) {
                contents.folders.push(path);
            } else {
                contents.files.push(path);
            }
        }
        contents.folders.sort_unstable();
        contents.files.sort_unstable();
        Ok(contents)
    }

    pub fn images(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| is_image(file))
    }
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub(super) fn has_image_extension(path: impl AsRef<Path>) -> bool {
    has_extension(path.as_ref(), IMAGE_EXTENSIONS)
}

/// The last part of `path`.
pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `path` below `root`, also if a config from Windows wrote it with `\`.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.to_string_lossy().replace('\\', "/"))
}

/// `path` as seen from `root`, with `/` on every platform.
pub(super) fn name_below(root: &Path, path: &Path) -> String {
    let parts = path.strip_prefix(root).unwrap_or(path).iter();
    parts.map(OsStr::to_string_lossy).collect::<Vec<_>>().join("/")
}

fn is_junk(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || JUNK.iter().any(|junk| name == *junk)
}

/// Only a file without an extension is opened to find out.
fn is_image(path: &Path) -> bool {
    if path.extension().is_some() {
        return has_image_extension(path);
    }
    let mut start = [0; 16];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && image::guess_format(&start).is_ok_and(|format| format.reading_enabled())
}
