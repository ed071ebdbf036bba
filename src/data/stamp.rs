//! Naming a file by its content, without decoding it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::Xxh3;

use super::files::{RAW_EXTENSIONS, has_extension};

/// An image file as it was at one moment. A file is hashed and decoded in separate reads, and its
/// stamp shows whether both saw the same bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    path: PathBuf,
    length: u64,
    modified: SystemTime,
}

impl Stamp {
    /// `None` for what decoding refuses whatever its bytes are, such as a pipe.
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let modified = file.modified().ok()?;
        (file.is_file() && !has_extension(path, RAW_EXTENSIONS)).then(|| Self {
            path: path.to_owned(),
            length: file.len(),
            modified,
        })
    }

    /// Whether the file is still as it was.
    pub fn is_current(&self) -> bool {
        Self::of(&self.path).as_ref() == Some(self)
    }

    /// The digest of the file's bytes, unless it has changed or cannot be read.
    pub fn digest(&self) -> Option<u128> {
        let mut file = BufReader::with_capacity(1 << 16, File::open(&self.path).ok()?);
        let mut digest = Xxh3::new();
        while let bytes @ [_, ..] = file.fill_buf().ok()? {
            digest.update(bytes);
            let length = bytes.len();
            file.consume(length);
        }
        self.is_current().then(|| digest.digest128())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_share_a_digest_and_a_changed_file_has_none() {
        let folder = tempfile::tempdir().unwrap();
        let stamp = |name: &str, last: u8| {
            let path = folder.path().join(name);
            fs::write(&path, [vec![7; 100_000], vec![last]].concat()).unwrap();
            Stamp::of(&path).unwrap()
        };
        let original = stamp("a.png", 1);
        assert_eq!(original.digest().unwrap(), stamp("b.png", 1).digest().unwrap());
        assert_ne!(original.digest(), stamp("c.png", 2).digest());
        fs::write(&original.path, "shorter").unwrap();
        assert_eq!(original.digest(), None);
    }
}
