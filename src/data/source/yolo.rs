//! YOLO's text files: one for each image, with a line for each object. `data.yaml` names the
//! classes and the sides, or `classes.txt` the classes alone.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

use super::objects::{self, Object};
use super::parts::{self, Part};
use super::{Listing, Place};
use crate::data::files::{Contents, file_name, has_extension, require_at_most, start_of};
use crate::data::side::Side;
use crate::data::{DataConfig, Origin, Problem, ProblemKind, image_files, read_text};

/// This limits the YAML file, and each image's text file.
const MAX_BYTES: u64 = 16 << 20;
const CLASSES: &str = "classes.txt";
/// A box takes this many numbers: its class, its centre and its size.
const BOX: usize = 5;

#[derive(Default, Deserialize)]
struct Description {
    path: Option<String>,
    train: Option<Texts>,
    #[serde(alias = "valid", alias = "validation")]
    val: Option<Texts>,
    test: Option<Texts>,
    names: Texts,
    /// How many points an object has, and how many numbers each of them.
    kpt_shape: Option<[usize; 2]>,
    kpt_names: Option<BTreeMap<String, Texts>>,
}

/// One text, a list of them, or a map from their numbers.
#[derive(Default)]
struct Texts(BTreeMap<usize, String>);

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Texts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name, a list of names, or names by their numbers")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self([(0, text.to_owned())].into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(text) = list.next_element()? {
            self.0.insert(self.0.len(), text);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((number, text)) = map.next_entry::<String, _>()? {
            self.0.insert(number.parse().map_err(serde::de::Error::custom)?, text);
        }
        Ok(self)
    }
}

pub fn is_file(file: &Path) -> bool {
    has_extension(file, &["yaml", "yml"])
        && start_of(file, 64 << 10).lines().any(|line| line.starts_with("names:"))
}

pub fn is_at(root: &Path) -> Result<bool> {
    Ok(Contents::of(root)?.files.iter().any(|file| is_file(file)) || class_list(root).is_some())
}

/// The list that Label Studio and labelImg write in place of a YAML file.
fn class_list(root: &Path) -> Option<PathBuf> {
    let labels = root.join("labels");
    [root.join(CLASSES), labels.join(CLASSES)]
        .into_iter()
        .find(|it| it.is_file() && labels.is_dir())
}

pub fn read(config: &DataConfig, place: &Place) -> Result<Listing> {
    let root = &place.root;
    let mut listing = Listing::at(root);
    let (file, description) = describe(place)?;
    listing.read.push((file.clone(), None));
    listing.has_relative_points = true;
    if let Some([count, width]) = description.kpt_shape {
        ensure!(
            matches!(width, 2 | 3) && (1..=u16::MAX.into()).contains(&count),
            "{}: `kpt_shape` must be the number of points, and 2 or 3",
            file.display()
        );
        let mut names = description.kpt_names.iter().flat_map(BTreeMap::values);
        listing.point_names = match names.find(|names| names.0.len() == count) {
            Some(names) => names.0.values().cloned().collect(),
            None => (0..count).map(|point| point.to_string()).collect(),
        };
    }

    // Many files name one folder for training and validation alike, and so have no split.
    let mut seen = HashSet::new();
    for Part { file: source, side } in sides(&file, &description, &mut listing)? {
        let mut images = images(root, &source)?;
        images.retain(|image| seen.insert(image.clone()));
        if !images.is_empty() {
            listing.read_side(&source, side, |it| add(config, &description, images, side, it))?;
        }
    }
    Ok(listing)
}

fn describe(place: &Place) -> Result<(PathBuf, Description)> {
    let root = &place.root;
    let mut files = Contents::of(root)?.files;
    files.retain(|file| is_file(file));
    let families = files.into_iter().map(|file| vec![Part { file, side: None }]).collect();
    let file = match &place.file {
        Some(file) => file.clone(),
        None => (parts::choose(root, families)?.map(|family| family[0].file.clone()))
            .or_else(|| class_list(root))
            .with_context(|| format!("{} holds no data.yaml and no {CLASSES}", root.display()))?,
    };
    let text = small_text(&file).with_context(|| file.display().to_string())?;
    let description = if has_extension(&file, &["txt"]) {
        let names = Texts(text.trim_end().lines().map(String::from).enumerate().collect());
        Description { names, ..Description::default() }
    } else {
        serde_saphyr::from_str(&text).with_context(|| format!("cannot read {}", file.display()))?
    };
    Ok((file, description))
}

fn small_text(file: &Path) -> Result<String> {
    require_at_most(file, MAX_BYTES)?;
    read_text(file)
}

/// The folders or lists of each side's images.
fn sides(file: &Path, description: &Description, listing: &mut Listing) -> Result<Vec<Part>> {
    let Description { path, train, val, test, .. } = description;
    let root = listing.root.clone();
    if train.is_none() && val.is_none() {
        let images = root.join("images");
        let folders = Contents::of(&images)?.folders;
        let part =
            |folder: &PathBuf| Part { file: folder.clone(), side: Side::named(&file_name(folder)) };
        let parts = folders.iter().map(part).filter(|part| part.side.is_some());
        return Ok(parts.chain([Part { file: images, side: None }]).collect());
    }
    let mut parts = Vec::new();
    for (side, names) in [(Side::Train, train), (Side::Valid, val), (Side::Test, test)] {
        for name in names.iter().flat_map(|names| names.0.values()) {
            let whole = format!("{}/{name}", path.as_deref().unwrap_or("."));
            match nearest(&root, &whole).or_else(|| nearest(&root, name)) {
                Some(file) => parts.push(Part { file, side: Some(side) }),
                // Roboflow names every side, and leaves out the folders of those that are empty.
                None if side != Side::Train => {
                    let cause =
                        format!("the {side} images are said to be in `{name}`, which is not there");
                    listing
                        .problems
                        .push(ProblemKind::BadSplit.warning(&Origin::file(file), cause));
                }
                None => bail!(
                    "{}: the training images are said to be in `{name}`, which is not there",
                    file.display()
                ),
            }
        }
    }
    Ok(parts)
}

/// The longest end of `path` that exists below `root`, since such paths are mostly those of the
/// machine that wrote them. No side's name is dropped.
fn nearest(root: &Path, path: &str) -> Option<PathBuf> {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|it| !matches!(*it, "" | ".")).collect();
    let last = parts.iter().rposition(|part| Side::named(part).is_some());
    let mut ends = (0..=last.unwrap_or(parts.len().max(1) - 1))
        .filter(|&first| parts.get(first) != Some(&".."))
        .map(|first| root.join(parts[first..].join("/")));
    ends.find(|end| end.exists()).or_else(|| Some(root.join(path)).filter(|it| it.exists()))
}

/// Lists the images in a folder, or those on the lines of a text file.
fn images(root: &Path, source: &Path) -> Result<Vec<PathBuf>> {
    if source.is_dir() {
        return image_files(source).collect();
    }
    let beside = source.parent().unwrap_or(root);
    let text = read_text(source)?;
    let names = text.lines().map(str::trim).filter(|name| !name.is_empty());
    let path = |name| nearest(beside, name).or_else(|| nearest(root, name));
    Ok(names.map(|name| path(name).unwrap_or_else(|| beside.join(name))).collect())
}

/// An image's text file lies in `labels/` in place of the last `images/` of its path, or else
/// beside it.
fn label_file(image: &Path) -> Option<PathBuf> {
    let beside = image.with_extension("txt");
    let images = beside.ancestors().find(|folder| file_name(folder).eq_ignore_ascii_case("images"));
    let apart =
        images.and_then(|it| Some(it.with_file_name("labels").join(beside.strip_prefix(it).ok()?)));
    apart.into_iter().chain([beside]).find(|file| file.is_file())
}

fn add(
    config: &DataConfig,
    description: &Description,
    images: Vec<PathBuf>,
    side: Option<Side>,
    listing: &mut Listing,
) -> Result<()> {
    let read = |image: &PathBuf| label_file(image).map(|file| (description.objects(&file), file));
    let labels: Vec<_> = images.par_iter().map(read).collect();
    let Some((_, first)) = labels.iter().flatten().next() else {
        let origin = Origin::file(images[0].parent().unwrap_or(&listing.root));
        let cause = format!("none of its {} images has a text file in labels/", images.len());
        match side {
            Some(Side::Test) => listing.add_unlabelled(images.len(), &origin, cause),
            _ => listing.problems.push(ProblemKind::BadRow.error(&origin, cause)),
        }
        return Ok(());
    };
    listing.read.extend(first.parent().map(|folder| (folder.to_owned(), None)));
    for (image, label) in images.into_iter().zip(labels) {
        // An image without objects needs no file.
        let (objects, file) = label.unwrap_or_else(|| (Ok(Vec::new()), image.clone()));
        match objects {
            Ok(objects) => objects::add(listing, config.task, image, Origin::file(&file), &objects),
            Err(problems) => listing.problems.extend(problems),
        }
    }
    Ok(())
}

impl Description {
    fn objects(&self, file: &Path) -> Result<Vec<Object<'_>>, Vec<Problem>> {
        let origin = Origin::file(file);
        let text = small_text(file).map_err(|it| vec![ProblemKind::BadRow.error(&origin, it)])?;
        let mut objects = Vec::new();
        let mut problems = Vec::new();
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            match self.object(text) {
                Ok(object) => objects.push(object),
                Err(cause) => problems.push(ProblemKind::BadRow.error(&origin.at(line), cause)),
            }
        }
        if problems.is_empty() { Ok(objects) } else { Err(problems) }
    }

    /// A line holds a class and a box, then any points. An outline may stand for the box.
    fn object(&self, line: &str) -> Result<Object<'_>> {
        let number = |word: &str| {
            let number = word.replace(',', ".").parse().ok().filter(|it: &f32| it.is_finite());
            number.with_context(|| format!("`{word}` is not a number"))
        };
        let numbers = line.split_whitespace().map(number).collect::<Result<Vec<_>>>()?;
        let [count, width] = self.kpt_shape.unwrap_or([0, 2]);
        ensure!(
            numbers.len() == BOX + count * width || (count == 0 && numbers.len() > BOX),
            "expected {} numbers, for a class, a box and {count} points, and found {}",
            BOX + count * width,
            numbers.len()
        );
        let class = Some(numbers[0]).filter(|class| class.fract() == 0.0 && *class >= 0.0);
        let name =
            class.and_then(|class| self.names.0.get(&(class as usize))).with_context(|| {
                format!("class {} is not among the {} names", numbers[0], self.names.0.len())
            })?;
        Ok(Object::new(name, &numbers[BOX..BOX + count * width], width))
    }
}
