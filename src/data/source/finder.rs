//! From a table's file names to files.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use crate::data::files::{Contents, file_name, has_image_extension, name_below};
use crate::data::table::quoted;

/// Finds a file by a name that may lack its extension, use `\`, or differ in case or in how its
/// accents are stored, as names do that worked on Windows or macOS.
#[derive(Default)]
pub struct Finder {
    /// For each folder searched so far, its entries under each loose name that they answer to.
    folders: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
}

impl Finder {
    pub fn find(&mut self, folder: &Path, name: &str) -> Result<PathBuf> {
        let name = name.replace('\\', "/");
        let exact = folder.join(&name);
        if exact.is_file() {
            return Ok(exact);
        }
        match self.loosely(folder, Path::new(&name)) {
            [path] => Ok(path.clone()),
            [] => bail!("there is no image {}", exact.display()),
            several => bail!(
                "`{name}` could be any of {}; write the whole name",
                quoted(several.iter().map(|path| file_name(path)))
            ),
        }
    }

    /// The folder that holds the images called `names`: the table's own, else the one that does
    /// among `root` and the subfolders of both. If none does, the table's own.
    pub fn folder(&mut self, root: &Path, table: &Path, names: &[String]) -> Result<PathBuf> {
        let beside = table.parent().filter(|parent| parent.is_dir()).unwrap_or(root);
        let mut others = BTreeSet::from([root.to_owned()]);
        others.extend(Contents::of(root)?.folders);
        others.extend(Contents::of(beside)?.folders);

        let mut hits =
            |folder: &Path| names.iter().filter(|name| self.find(folder, name).is_ok()).count();
        let hits_beside = hits(beside);
        if 2 * hits_beside > names.len() {
            return Ok(beside.to_owned());
        }
        let others: Vec<_> = others.iter().map(|folder| (folder, hits(folder))).collect();
        let most = others.iter().map(|&(_, hits)| hits).max().unwrap_or(0);
        if most <= hits_beside {
            return Ok(beside.to_owned());
        }
        let rivals: Vec<_> = others
            .iter()
            .filter(|&&(_, hits)| 2 * hits > most)
            .map(|&(folder, _)| folder)
            .collect();
        let namesake = rivals.iter().find(|folder| folder.file_name() == table.file_stem());
        match (namesake, &rivals[..]) {
            (Some(&folder), _) | (None, &[folder]) => Ok(folder.clone()),
            _ => bail!(
                "{}: images of these names are in {}; choose one folder with data.table.folder in a config, or write the folders in the table",
                table.display(),
                quoted(rivals.iter().map(|folder| name_below(root, folder)))
            ),
        }
    }

    fn loosely(&mut self, folder: &Path, name: &Path) -> &[PathBuf] {
        let mut parent = folder.to_owned();
        for part in name.parent().into_iter().flatten() {
            let exact = parent.join(part);
            if exact.is_dir() {
                parent = exact;
            } else if let [only] = self.entries(&parent, &format!("{}/", part.display())) {
                parent = only.clone();
            } else {
                return &[];
            }
        }
        self.entries(&parent, &file_name(name))
    }

    /// A subfolder's name ends in `/`.
    fn entries(&mut self, folder: &Path, name: &str) -> &[PathBuf] {
        let index = self.folders.entry(folder.to_owned()).or_insert_with(|| {
            let contents = Contents::of(folder).unwrap_or_default();
            let mut index = HashMap::<_, Vec<_>>::new();
            let mut add = |name: &str, path: &PathBuf| {
                index.entry(loose(name)).or_default().push(path.clone())
            };
            for folder in &contents.folders {
                add(&format!("{}/", file_name(folder)), folder);
            }
            for file in contents.files.iter().filter(|file| has_image_extension(file)) {
                add(&file_name(file), file);
                add(&file_name(&file.with_extension("")), file);
            }
            index
        });
        index.get(&loose(name)).map_or(&[], Vec::as_slice)
    }
}

pub fn loose(name: &str) -> String {
    name.nfc().flat_map(char::to_lowercase).collect()
}
