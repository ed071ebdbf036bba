//! From the file names in annotations to files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::ends::{self, Ends};
use crate::data::files::{Contents, file_name, file_stem, is_image, loose, name_below};
use crate::data::question::{Question, Reading};
use crate::data::side::Side;
use crate::data::table::quoted;

/// This many names decide which folder holds the images.
const SAMPLE: usize = 64;

/// Finds a file by a name that may lack its extension, use `\`, or differ in case or in how its
/// accents are stored, as names do that worked on Windows or macOS. What is not in the one folder
/// that it looks in is sought by the end of its path.
#[derive(Default)]
pub struct Finder {
    root: PathBuf,
    folder: PathBuf,
    side: Option<Side>,
    /// Whether the user chose `folder`, so that no other counts.
    is_fixed: bool,
    /// For each folder searched so far, its entries under each loose name that they answer to.
    folders: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
    ends: Option<Ends>,
    /// Whether each other folder has files of the same names as `folder`, as one of masks does.
    rivals: HashMap<PathBuf, bool>,
    /// The first name that found each file, and whether only its end did.
    claims: HashMap<PathBuf, (String, bool)>,
}

impl Finder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// From now on names are relative to `folder`, and are of the images of `side`.
    pub fn look_in(&mut self, folder: PathBuf, side: Option<Side>) {
        (self.folder, self.side, self.is_fixed) = (folder, side, true);
        self.rivals.clear();
    }

    /// Calls [`Self::look_in`] with the folder that holds the images which `file` calls `names`.
    /// That is the file's own folder, or else the root or a subfolder of either.
    pub fn look_for(
        &mut self,
        file: &Path,
        side: Option<Side>,
        names: &[impl AsRef<str>],
    ) -> Result<()> {
        let names: Vec<_> = names.iter().step_by(names.len().div_ceil(SAMPLE).max(1)).collect();
        let root = self.root.clone();
        let beside = file.parent().filter(|parent| parent.is_dir()).unwrap_or(&root);
        let mut others = BTreeSet::from([root.clone()]);
        others.extend(Contents::of(&root)?.folders);
        others.extend(Contents::of(beside)?.folders);

        let mut hits = |folder: &Path| -> HashSet<usize> {
            (0..names.len())
                .filter(|&at| !self.within(folder, names[at].as_ref()).is_empty())
                .collect()
        };
        let hits_beside = hits(beside).len();
        if 2 * hits_beside > names.len() {
            others.clear();
        }
        let mut rivals: Vec<_> =
            others.iter().map(|folder| (folder.as_path(), hits(folder))).collect();
        let most = rivals.iter().map(|(_, hits)| hits.len()).max().unwrap_or(0);
        let anywhere = rivals.iter().flat_map(|(_, hits)| hits).collect::<HashSet<_>>().len();
        rivals.retain(|(_, hits)| most > hits_beside && 2 * hits.len() > most);
        let is_namesake = |folder: &Path| {
            let own = Side::within(&file_name(folder)).map(|(side, _)| side);
            file_name(folder) == file_stem(file) || (side.is_some() && own == side)
        };
        if rivals.iter().any(|(folder, _)| is_namesake(folder)) {
            rivals.retain(|(folder, _)| is_namesake(folder));
        } else if 10 * most < 9 * anywhere {
            // Images that are spread over several folders are all found by their ends.
            rivals.clear();
        }
        if let Some(exact) = rivals.iter().position(|it| file_name(it.0) == file_stem(file)) {
            rivals = vec![rivals.swap_remove(exact)];
        }
        if rivals.len() > 1 {
            let names: Vec<_> =
                rivals.iter().map(|(folder, _)| name_below(&root, folder)).collect();
            let doubt =
                format!("{}: images of these names are in {}", file.display(), quoted(&names));
            let reading = |name: &String| {
                Reading::of(format!("the images in `{name}`")).set("table.folder", name.as_str())
            };
            bail!(Question::new(doubt, names.iter().map(reading)));
        }
        self.look_in(rivals.first().map_or(beside, |(folder, _)| folder).to_owned(), side);
        self.is_fixed = false;
        Ok(())
    }

    pub fn find(&mut self, name: &str) -> Result<PathBuf> {
        let name = name.replace('\\', "/");
        let folder = self.folder.clone();
        let mut found = self.within(&folder, &name);
        let is_by_end = found.is_empty();
        if is_by_end {
            found = self.by_end(&name);
        }
        let path = match &found[..] {
            [path] => path.clone(),
            [] => bail!("there is no image {}", folder.join(&name).display()),
            several => bail!(
                "`{name}` could be any of {}; write the whole name",
                quoted(several.iter().map(|path| name_below(&self.root, path)))
            ),
        };
        let (first, was_by_end) =
            self.claims.entry(path.clone()).or_insert((name.clone(), is_by_end));
        ensure!(
            *first == name || !(is_by_end || *was_by_end),
            "`{name}` and `{first}` both end as `{}` does, so one of the two is missing",
            name_below(&self.root, &path)
        );
        Ok(path)
    }

    fn within(&mut self, folder: &Path, name: &str) -> Vec<PathBuf> {
        let name = name.replace('\\', "/");
        let exact = folder.join(&name);
        if exact.exists() && !exact.is_dir() {
            return vec![exact];
        }
        self.loosely(folder, Path::new(&name)).to_vec()
    }

    fn by_end(&mut self, name: &str) -> Vec<PathBuf> {
        let ends = self.ends.get_or_insert_with(|| Ends::below(&self.root));
        let mut found: Vec<_> = ends.find(name).into_iter().cloned().collect();
        if found.len() == ends::MOST {
            return found;
        }
        if self.is_fixed {
            found.retain(|path| path.starts_with(&self.folder));
        }
        let is_of_side = |path: &PathBuf| {
            let name = name_below(&self.root, path);
            let mut folders = name.split('/').rev().skip(1).filter_map(Side::within);
            folders.any(|(side, _)| Some(side) == self.side)
        };
        if found.iter().any(is_of_side) {
            found.retain(is_of_side);
        }
        if let [only] = &found[..]
            && only.parent().is_some_and(|folder| self.is_rival(folder))
        {
            found.clear();
        }
        found
    }

    fn is_rival(&mut self, other: &Path) -> bool {
        let folder = self.folder.clone();
        if other != folder && !self.rivals.contains_key(other) {
            let files = Contents::of(other).unwrap_or_default().files;
            let mut images = files.iter().filter(|file| is_image(file));
            let is_rival = images.any(|file| !self.entries(&folder, &file_stem(file)).is_empty());
            self.rivals.insert(other.to_owned(), is_rival);
        }
        self.rivals.get(other) == Some(&true)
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
            for file in contents.files.iter().filter(|file| is_image(file)) {
                add(&file_name(file), file);
                if file.extension().is_some() {
                    add(&file_stem(file), file);
                }
            }
            index
        });
        index.get(&loose(name)).map_or(&[], Vec::as_slice)
    }
}
