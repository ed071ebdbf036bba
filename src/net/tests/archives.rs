use std::fs;
use std::io::Cursor;
use std::path::PathBuf;

use tar::EntryType::{self, Link, Regular, Symlink};
use tempfile::TempDir;

use super::*;
use crate::net::archive::{Archives, is_address};
use crate::net::unpack::Limits;

/// Each entry is its type, its name, and its content or target. Names go in unchecked.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        let (content, target) = if kind == Regular { (text, "") } else { ("", text) };
        header.set_link_name_literal(target).unwrap();
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    for &(kind, name, text) in entries {
        if kind == Symlink {
            writer.add_symlink(name, text, options).unwrap();
        } else {
            writer.start_file(name, options).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

/// A server with one archive, and an empty cache some way down in a folder.
struct Site {
    server: Server,
    folder: TempDir,
}

impl Site {
    fn new(archive: &[u8]) -> Self {
        Self {
            server: Server::replying([reply(200, &[], archive)]),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("user/cache")
    }

    fn fetch(&self) -> Result<PathBuf> {
        self.fetch_with(&Silent)
    }

    fn fetch_with(&self, progress: &dyn Progress) -> Result<PathBuf> {
        let archives = Archives {
            cache: self.cache(),
            client: client(),
            limits: Limits { bytes: 10_000, entries: 5 },
        };
        archives.fetch(&format!("{}/pets.bin?download=1", self.server.url), progress)
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        let message = assert_refused(self.fetch(), cause);
        assert!(message.contains("--data FOLDER"), "{message}");
        assert_eq!(files(self.folder.path()), [""; 0]);
    }
}

#[test]
fn each_format_is_downloaded_once_and_gives_its_top_folder() {
    let entries = [
        (Regular, "./pets/train.csv", "table"),
        (Regular, "pets/images/猫.jpg", "pixels"),
        (Regular, "__MACOSX/pets/._train.csv", ""),
        (Regular, "._pets", ""),
    ];
    for archive in [tar(&entries), gzip(&tar(&entries)), zip(&entries)] {
        let site = Site::new(&archive);
        let root = site.fetch().unwrap();
        assert_eq!(files(&root), ["images/猫.jpg", "train.csv"]);
        assert_eq!(fs::read(root.join("train.csv")).unwrap(), b"table");
        assert_eq!(site.fetch().unwrap(), root);
        assert_eq!(site.server.requests().len(), 1);
    }
}

#[test]
fn a_tar_may_start_with_the_letters_of_a_zip() {
    let site = Site::new(&tar(&[(Regular, "PKLot/a.jpg", "")]));
    assert_eq!(files(&site.fetch().unwrap()), ["a.jpg"]);
}

#[test]
fn a_zip_from_windows_without_a_top_folder_keeps_its_layout() {
    let site = Site::new(&zip(&[(Regular, "train.csv", ""), (Regular, "images\\a.jpg", "")]));
    assert!(site.fetch().unwrap().join("images").join("a.jpg").is_file());
}

#[test]
fn links_to_files_of_the_archive_become_files() {
    let site = Site::new(&tar(&[
        (Symlink, "valid/a", "../all/a"),
        (Regular, "all/a", "pixels"),
        (Link, "b", "all/a"),
    ]));
    let root = site.fetch().unwrap();
    for path in ["valid/a", "b"].map(|name| root.join(name)) {
        assert!(!path.is_symlink());
        assert_eq!(fs::read(path).unwrap(), b"pixels");
    }
}

#[test]
fn nothing_leaves_the_folder() {
    let outside = tempfile::tempdir().unwrap();
    let absolute = outside.path().join("x").to_string_lossy().into_owned();
    for entry in [
        (Regular, "../x", ""),
        (Regular, "a/../../x", ""),
        (Regular, &absolute, ""),
        (Symlink, "a/link", "../.."),
        (Symlink, "link", &absolute),
    ] {
        for pack in [tar, zip] {
            Site::new(&pack(&[(Regular, "first", ""), entry]))
                .assert_refused("leaves the archive's folder");
        }
    }
    Site::new(&tar(&[(Link, "link", "../x")])).assert_refused("leaves the archive's folder");
    Site::new(&tar(&[(Symlink, "link", ".")])).assert_refused("other than a file");
    assert_eq!(files(outside.path()), [""; 0]);
}

#[test]
fn limits_apply_to_what_is_unpacked() {
    let large = "0".repeat(6000);
    let heavy = [(Regular, "a", &*large), (Regular, "b", &large)];
    let many = ["a", "b", "c", "d", "e", "f"].map(|name| (Regular, name, ""));
    for (entries, cause) in [(&heavy[..], "limit of 10.00 kB"), (&many, "limit of 5 entries")] {
        Site::new(&gzip(&tar(entries))).assert_refused(cause);
        Site::new(&zip(entries)).assert_refused(cause);
    }
}

#[test]
fn damaged_archives_are_refused() {
    let entries = [(Regular, "a", "content")];
    let mut wrong_checksum = gzip(&tar(&entries));
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for archive in [
        &wrong_checksum[..],
        &cut(gzip(&tar(&entries))),
        &tar(&entries)[..515],
        &zip(&entries)[..50],
    ] {
        Site::new(archive).assert_refused("damaged");
    }
    Site::new(b"<html>Please log in").assert_refused("web page");
}

#[test]
fn what_a_killed_process_left_is_replaced() {
    let site = Site::new(&tar(&[(Regular, "a", "")]));
    let root = site.fetch().unwrap();
    fs::write(root.join("stale"), "").unwrap();
    fs::rename(&root, root.with_extension("killed.incomplete")).unwrap();
    assert_eq!(files(&site.fetch().unwrap()), ["a"]);
    assert_eq!(files(site.folder.path()).len(), 1);
}

#[test]
fn without_locks_a_process_that_is_overtaken_uses_the_winners_folder() {
    let site = Site::new(&tar(&[(Regular, "a", "one"), (Regular, "b", "two")]));
    forbid_locks(&site.cache());
    let overtake = AtFinish(|| {
        let has_unpacked = !files(&site.cache()).is_empty();
        if has_unpacked {
            site.fetch().unwrap();
        }
    });
    let root = site.fetch_with(&overtake).unwrap();
    assert_eq!(site.server.requests().len(), 2);
    assert_eq!(files(&root), ["a", "b"]);
    assert_eq!(files(&site.cache()).len(), 2);
}

#[test]
#[cfg(unix)]
fn an_unpacked_folder_has_the_rights_of_any_other() {
    let site = Site::new(&tar(&[(Regular, "a", "")]));
    let rights = |path: PathBuf| path.metadata().unwrap().permissions();
    assert_eq!(rights(site.fetch().unwrap()), rights(site.cache()));
}

#[test]
fn only_web_addresses_are_fetched() {
    assert_eq!(
        ["HTTPS://a.invalid/a.tgz", "https/a.tgz", "C://data"].map(is_address),
        [true, false, false]
    );
}
