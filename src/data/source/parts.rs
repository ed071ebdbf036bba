//! Which files hold the annotations, where there may be one for each side.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Place;
use crate::data::files::{Contents, file_name, file_stem, name_below};
use crate::data::question::{Question, Reading};
use crate::data::side::Side;
use crate::data::table::{key, quoted};

#[derive(Clone)]
pub struct Part {
    pub file: PathBuf,
    pub side: Option<Side>,
}

/// Files that are read together, the training side's first.
pub type Family = Vec<Part>;

/// The families of the files that `is_wanted`. They lie in `root`, or else in its folder of
/// annotations, or else one in each side's folder.
pub fn families(root: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> Result<Vec<Family>> {
    const FOLDERS: &[&str] = &["annotations", "annotation", "labels", "metadata", "meta", "data"];
    /// A folder with more such files than this has one for each image.
    const MOST: usize = 100;
    let wanted = |folder: &Path| -> Result<Vec<_>> {
        let mut files = Contents::of(folder)?.files;
        files.retain(|file| file.is_file() && is_wanted(file));
        if files.len() > MOST {
            files.retain(|file| Side::named(&file_stem(file)).is_some());
            files.truncate(MOST);
        }
        Ok(files)
    };
    let folders = Contents::of(root)?.folders;
    let names: Vec<_> = folders.iter().map(|folder| file_name(folder)).collect();

    let mut in_sides = Vec::new();
    for (folder, side) in folders.iter().zip(Side::among(&names)).filter(|it| it.1.is_some()) {
        in_sides.extend(wanted(folder)?.into_iter().map(|file| Part { file, side }));
    }
    in_sides.sort_by_key(|part| part.side);
    let mut found = by_name(wanted(root)?);
    for (folder, _) in folders.iter().zip(&names).filter(|it| FOLDERS.contains(&&*key(it.1))) {
        if found.is_empty() {
            found = by_name(wanted(folder)?);
        }
    }
    found.extend(by_folder(in_sides));
    Ok(found)
}

/// Joins `train_labels.csv` with `val_labels.csv`. Any other file is a family of its own.
fn by_name(mut files: Vec<PathBuf>) -> Vec<Family> {
    let side = |file: &PathBuf| Side::within(&file_stem(file));
    let is_union = |file: &PathBuf| Side::is_union(&file_stem(file));
    let trains = |file: &PathBuf| matches!(side(file), Some((Side::Train, _)));
    if files.iter().any(|file| trains(file) && !is_union(file)) {
        files.retain(|file| !is_union(file));
    }
    let family_of = |first: &PathBuf| -> Family {
        let rest = side(first).map(|(_, rest)| rest);
        // The folds of `train1.csv` and `train2.csv` each have their own `val`.
        let digits = |file: &PathBuf| file_stem(file).replace(|it: char| !it.is_numeric(), "");
        let is_lone = files.iter().filter(|&file| side(file) == side(first)).count() == 1;
        let counterpart = |file: &PathBuf| {
            let (side, other) = side(file)?;
            let belongs = side != Side::Train
                && Some(other) == rest
                && file.extension() == first.extension()
                && (is_lone || digits(file) == digits(first));
            belongs.then(|| Part { file: file.clone(), side: Some(side) })
        };
        let mut others: Vec<_> = files.iter().filter_map(counterpart).collect();
        others.sort_by_key(|part| part.side);
        [vec![Part { file: first.clone(), side: Some(Side::Train) }], others].concat()
    };
    let mut families: Vec<_> = files.iter().filter(|file| trains(file)).map(family_of).collect();
    for file in &files {
        if !families.iter().flatten().any(|part| part.file == *file) {
            families.push(vec![Part { file: file.clone(), side: None }]);
        }
    }
    families
}

/// Joins `train/metadata.csv` with `valid/metadata.csv`, or with that folder's only file.
fn by_folder(parts: Vec<Part>) -> Vec<Family> {
    let is_lone =
        |part: &Part| parts.iter().filter(|it| it.file.parent() == part.file.parent()).count() == 1;
    let family = |first: &Part| {
        let belongs = |part: &&Part| {
            part.file.parent() != first.file.parent()
                && (part.file.file_name() == first.file.file_name() || is_lone(part))
        };
        [first].into_iter().chain(parts.iter().filter(belongs)).cloned().collect()
    };
    parts.iter().filter(|part| part.file.parent() == parts[0].file.parent()).map(family).collect()
}

/// The family of the file that the user named.
pub fn of_named(place: &Place, file: &Path, families: Vec<Family>) -> Family {
    let family = families.into_iter().find(|family| family[0].file == file && !place.is_alone);
    family.unwrap_or_else(|| vec![Part { file: file.to_owned(), side: None }])
}

/// The only one of `families`, or the only one that has a training side.
pub fn choose(root: &Path, mut families: Vec<Family>) -> Result<Option<Family>> {
    let is_plain = |family: &Family| file_stem(&family[0].file).eq_ignore_ascii_case("train");
    let trains = |family: &Family| family[0].side == Some(Side::Train);
    for is_better in [&is_plain as &dyn Fn(&Family) -> bool, &trains] {
        if families.iter().any(is_better) {
            families.retain(is_better);
        }
    }
    if families.len() > 1 {
        let names: Vec<_> = families.iter().map(|it| name_below(root, &it[0].file)).collect();
        let doubt =
            format!("{} holds several files of annotations, {}", root.display(), quoted(&names));
        let reading =
            |name: &String| Reading::of(format!("`{name}`")).set("table.file", name.as_str());
        bail!(Question::new(doubt, names.iter().map(reading)));
    }
    Ok(families.pop())
}
