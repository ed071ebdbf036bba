//! Finding images among the other things that folders hold.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;
use unicode_normalization::UnicodeNormalization;
use walkdir::{DirEntry, WalkDir};

use super::format;

/// Those from `avif` on cannot be decoded. They count, so that they are reported and not lost.
const IMAGE_EXTENSIONS: &[&str] = &[
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "ppm", "pgm", "pbm",
    "pnm", "pam", "heic", "heif", "hif", "dcm", "dicom", "avif", "jxl", "jp2", "j2k", "jpx", "psd",
    "tga", "exr", "pcx",
];

/// A camera's raw files. Most begin as a TIFF of their own thumbnail.
pub(super) const RAW_EXTENSIONS: &[&str] =
    &["cr2", "cr3", "nef", "arw", "dng", "orf", "raf", "rw2"];

/// Files that come by the thousand beside images, and are not worth opening.
const OTHER_EXTENSIONS: &[&str] =
    &["txt", "xml", "json", "csv", "md", "yaml", "npy", "mat", "xmp", "aae", "html", "py"];

/// What archivers and file servers leave behind, beside names that start with a dot.
const JUNK: &[&str] = &["__MACOSX", "@eaDir", "$RECYCLE.BIN"];

/// The images below `path`, with one folder in memory at a time. A `path` that is a file is
/// returned whatever it holds. They come in the byte order of their names, which splits and resumed
/// runs depend on.
pub fn image_files(path: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    walk(path, Vec::new(), Ord::cmp)
}

/// Lists images as [`image_files`] does, but in the order that people expect, with `frame2` before
/// `frame10`. It does not enter the folders whose canonical paths are `skipped`.
pub fn search_images(
    path: &Path,
    skipped: Vec<PathBuf>,
) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    walk(path, skipped, |a, b| {
        alphanumeric_sort::compare_str(a.to_string_lossy(), b.to_string_lossy()).then(a.cmp(b))
    })
}

fn walk(
    path: &Path,
    skipped: Vec<PathBuf>,
    order: fn(&OsStr, &OsStr) -> Ordering,
) -> impl Iterator<Item = Result<PathBuf>> + use<> {
    let is_skipped = move |entry: &DirEntry| {
        !skipped.is_empty()
            && entry.file_type().is_dir()
            && entry.path().canonicalize().is_ok_and(|folder| skipped.contains(&folder))
    };
    WalkDir::new(path)
        .follow_links(true)
        .sort_by(move |a, b| order(a.file_name(), b.file_name()))
        .into_iter()
        .filter_entry(move |entry| {
            entry.depth() == 0 || !(is_junk(entry.file_name()) || is_skipped(entry))
        })
        .filter_map(|entry| match entry {
            Ok(entry) => {
                let wanted =
                    !entry.file_type().is_dir() && (entry.depth() == 0 || is_image(entry.path()));
                wanted.then(|| Ok(entry.into_path()))
            }
            Err(error) => match error.path() {
                Some(path) if error.depth() > 0 && path.file_name().is_some_and(is_junk) => None,
                // A dead link is kept, so that reading reports it like any other unreadable image.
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
            let kind = entry.file_type().with_context(cannot_list)?;
            let path = entry.path();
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
    [IMAGE_EXTENSIONS, RAW_EXTENSIONS].iter().any(|known| has_extension(path.as_ref(), known))
}

/// The last part of `path`.
pub(super) fn file_name(path: &Path) -> String {
    legible(path.file_name().unwrap_or_default())
}

/// The last part of `path`, without its extension.
pub(super) fn file_stem(path: &Path) -> String {
    legible(path.file_stem().unwrap_or_default())
}

/// Normalises `name`, so that neither case nor the composition of accents matters in a comparison.
pub(super) fn loose(name: &str) -> String {
    name.nfc().flat_map(char::to_lowercase).collect()
}

/// `name` with `\xe9` for each byte that is not UTF-8, so that different names stay different.
fn legible(name: &OsStr) -> String {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Refuses a file by its size, before any of it is read. The error does not name it.
pub(super) fn require_at_most(file: &Path, bytes: u64) -> Result<()> {
    ensure!(file.metadata()?.len() <= bytes, "it is larger than the limit of {} MB", bytes >> 20);
    Ok(())
}

/// The text in the first `bytes` of a file, to tell what it is. Empty if it cannot be read.
pub(super) fn start_of(file: &Path, bytes: u64) -> String {
    UTF_8.decode(&first_bytes(file, bytes)).0.into_owned()
}

fn first_bytes(file: &Path, count: u64) -> Vec<u8> {
    let mut start = Vec::new();
    // Opening a pipe would wait for its writer.
    if file.is_file() {
        _ = File::open(file).and_then(|file| file.take(count).read_to_end(&mut start));
    }
    start
}

/// `path` below `root`, also if a config from Windows wrote it with `\`.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.to_string_lossy().replace('\\', "/"))
}

/// `path` as seen from `root`, with `/` on every platform.
pub(super) fn name_below(root: &Path, path: &Path) -> String {
    let parts = path.strip_prefix(root).unwrap_or(path).iter();
    parts.map(legible).collect::<Vec<_>>().join("/")
}

fn is_junk(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || JUNK.iter().any(|junk| name == *junk)
}

/// A file whose extension says nothing, such as `.jpg_large`, is opened to find out.
pub(super) fn is_image(path: &Path) -> bool {
    has_image_extension(path)
        || (!has_extension(path, OTHER_EXTENSIONS)
            // The index of a DICOM disc is a DICOM file without pixels.
            && !path.ends_with("DICOMDIR")
            && format::is_image(&first_bytes(path, format::SIGNATURE_BYTES)))
}
