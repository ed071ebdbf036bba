//! Finding images by the ends of their paths, wherever below the data's root they lie.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::data::files::{has_image_extension, loose, name_below};
use crate::data::image_files;

/// No more files than this are given for one name.
pub const MOST: usize = 100;

pub struct Ends {
    files: Vec<PathBuf>,
    /// Maps each end of a path, in whole parts and without the extension, to the files that have
    /// it.
    by_end: HashMap<String, Vec<usize>>,
    /// The name of every folder that leads to an image.
    folders: HashSet<String>,
}

impl Ends {
    pub fn below(root: &Path) -> Self {
        let files: Vec<_> = image_files(root).flatten().collect();
        let (mut by_end, mut folders) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (index, file) in files.iter().enumerate() {
            let name = loose(&name_below(root, file));
            folders.extend(name.split('/').rev().skip(1).map(String::from));
            for end in ends(without_extension(&name).0) {
                by_end.entry(end.to_owned()).or_default().push(index);
            }
        }
        Self { files, by_end, folders }
    }

    /// The files that share the longest end with `name`, which may be an address.
    pub fn find(&self, name: &str) -> Vec<&PathBuf> {
        spellings(name).iter().find_map(|name| self.longest(&loose(name))).unwrap_or_default()
    }

    fn longest(&self, name: &str) -> Option<Vec<&PathBuf>> {
        let (stem, extension) = without_extension(name);
        let has_extension = |file: &&PathBuf| {
            extension
                .is_none_or(|it| file.extension().is_some_and(|own| own.eq_ignore_ascii_case(it)))
        };
        for end in ends(stem) {
            let files = self.by_end.get(end).into_iter().flatten().map(|&file| &self.files[file]);
            let files: Vec<_> = files.filter(has_extension).take(MOST).collect();
            if !files.is_empty() {
                return Some(files);
            }
            // If `cats/` is here and lacks `5.jpg`, then that of `dogs/` is another image.
            if end.split_once('/').is_some_and(|(first, _)| self.folders.contains(first)) {
                break;
            }
        }
        None
    }
}

/// Gives `a/b/c`, `b/c` and `c` for `a/b/c`.
fn ends(path: &str) -> impl Iterator<Item = &str> {
    [path].into_iter().chain(path.match_indices('/').map(move |(at, _)| &path[at + 1..]))
}

fn without_extension(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('.') {
        Some((stem, extension)) if has_image_extension(name) => (stem, Some(extension)),
        _ => (name, None),
    }
}

/// `name`, then its path as an address holds it, and that without the eight hexadecimal digits
/// which Label Studio puts before the name of an upload.
fn spellings(name: &str) -> Vec<String> {
    let path = match name.split_once('?') {
        Some((path, query)) => query.strip_prefix("d=").unwrap_or(path),
        None => name,
    };
    let path = percent_decode_str(path).decode_utf8_lossy().replace('\\', "/");
    let file = path.rsplit('/').next().and_then(|file| file.split_once('-'));
    let upload = file
        .filter(|(code, _)| code.len() == 8 && code.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let original = upload.map(|(_, original)| original.to_owned());
    [name.to_owned(), path].into_iter().chain(original).collect()
}
