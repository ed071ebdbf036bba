//! PASCAL VOC's XML: a file for each image, in `Annotations/` or beside it. The lists in
//! `ImageSets/Main/` give the sides. Objects marked `difficult` count.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use roxmltree::{Document, Node};

use super::Listing;
use super::finder::Finder;
use super::objects::{self, Object};
use crate::data::files::{
    Contents, file_name, file_stem, has_extension, has_image_extension, require_at_most, start_of,
};
use crate::data::side::Side;
use crate::data::table::key;
use crate::data::{DataConfig, Origin, ProblemKind, read_text};

const MAX_BYTES: u64 = 16 << 20;
/// How far below the root a folder of XML files may be, as in `train/annotations/`.
const DEPTH: usize = 2;

pub fn is_at(root: &Path) -> Result<bool> {
    Ok(!folders(root, DEPTH)?.is_empty())
}

/// Each folder of annotations, with its files.
fn folders(root: &Path, depth: usize) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let Contents { folders: inner, mut files } = Contents::of(root)?;
    files.retain(|file| has_extension(file, &["xml"]));
    let mut found = Vec::new();
    // CVAT's one file begins with `<annotations>`.
    let is_voc = |file: &PathBuf| {
        let start = start_of(file, 1024);
        start.contains("<annotation>") || start.contains("<annotation ")
    };
    if files.iter().take(5).any(is_voc) {
        found.push((root.to_owned(), files));
    }
    for folder in inner.iter().filter(|_| depth > 0) {
        found.extend(folders(folder, depth - 1)?);
    }
    Ok(found)
}

pub fn read(config: &DataConfig, root: &Path) -> Result<Listing> {
    let folders = folders(root, DEPTH)?;
    ensure!(!folders.is_empty(), "{} holds no XML files of VOC's kind", root.display());
    let mut listing = Listing::at(root);
    let mut lists = Lists::read(root, &mut listing)?;
    let mut finder = Finder::new(root);
    for (folder, files) in folders {
        let own_side = listing.name(&folder).split('/').find_map(Side::named);
        let stems: Vec<_> = files.iter().map(|file| file_stem(file)).collect();
        let beside = folder.with_file_name("JPEGImages");
        match config.table.folder.as_ref().map(|folder| root.join(folder)) {
            Some(images) => finder.look_in(images, own_side),
            None if beside.is_dir() => finder.look_in(beside, own_side),
            None => finder.look_for(&files[0], own_side, &stems)?,
        }
        let contents: Vec<_> = files.par_iter().map(|file| Annotated::read(file)).collect();
        let mut unlisted = 0;
        for ((file, stem), content) in files.iter().zip(&stems).zip(contents) {
            let side = match &mut lists {
                Some(lists) => lists.0.remove(stem).map(|(side, _)| Some(side)),
                None => Some(own_side),
            };
            let Some(side) = side else {
                unlisted += 1;
                continue;
            };
            let origin = Origin::file(file);
            listing.on_side(side, |listing| {
                match content {
                    Ok(Annotated { image, classes }) => {
                        // Renaming the files does not change the name within them, so the XML
                        // file's own is tried first.
                        let path = finder.find(stem).or_else(|error| match image {
                            Some(image) => finder.find(&image),
                            None => Err(error),
                        });
                        let objects: Vec<_> =
                            classes.iter().map(|class| Object::new(class, &[], 2)).collect();
                        if let Some(path) = listing.found(config, &origin, path) {
                            objects::add(listing, config.task, path, origin, &objects);
                        }
                    }
                    Err(cause) => listing.problems.push(ProblemKind::BadRow.error(&origin, cause)),
                }
                Ok(())
            })?;
        }
        if unlisted > 0 {
            let cause = format!("{unlisted} of its files are in no list of ImageSets/Main");
            listing
                .problems
                .push(ProblemKind::UnlistedImage.warning(&Origin::file(&folder), cause));
        }
        listing.read.push((folder, own_side));
    }
    if let Some(lists) = lists {
        lists.report_rest(config, &mut listing);
    }
    Ok(listing)
}

/// The side of each listed image, and the line that says so.
struct Lists(HashMap<String, (Side, Origin)>);

impl Lists {
    fn read(root: &Path, listing: &mut Listing) -> Result<Option<Self>> {
        let folder = root.join("ImageSets/Main");
        let mut files = Contents::of(&folder).unwrap_or_default().files;
        // `train_train.txt` and `train_val.txt` are the lists of the class `train`.
        files.retain(|file| has_extension(file, &["txt"]) && !file_name(file).contains('_'));
        // Later lists win, so `trainval` gives only what the others leave.
        files
            .sort_by_key(|file| (!Side::is_union(&file_stem(file)), Side::named(&file_stem(file))));
        let mut sides = HashMap::new();
        for file in files {
            let is_all = key(&file_stem(&file)) == "default";
            let Some(side) = Side::named(&file_stem(&file)).or(is_all.then_some(Side::Train))
            else {
                continue;
            };
            let origin = Origin::file(&file);
            for (line, name) in (1..).zip(read_text(&file)?.lines()) {
                let name = name.trim().rsplit(['/', '\\']).next().unwrap_or_default();
                let stem = if has_image_extension(name) {
                    file_stem(Path::new(name))
                } else {
                    name.to_owned()
                };
                sides.extend((!stem.is_empty()).then(|| (stem, (side, origin.at(line)))));
            }
            listing.read.push((file, Some(side)));
        }
        Ok((!sides.is_empty()).then_some(Self(sides)))
    }

    /// Reports the images that are listed but have no XML file.
    fn report_rest(self, config: &DataConfig, listing: &mut Listing) {
        let mut rest: Vec<_> = self.0.into_iter().collect();
        rest.sort_unstable_by_key(|(_, (side, origin))| (*side, origin.line));
        for (stem, (side, origin)) in rest {
            let cause = format!("`{stem}` has no XML file");
            match side {
                Side::Test => listing.add_unlabelled(1, &origin, cause),
                _ => drop(listing.found(config, &origin, Err(anyhow!(cause)))),
            }
        }
    }
}

struct Annotated {
    image: Option<String>,
    classes: Vec<String>,
}

impl Annotated {
    fn read(file: &Path) -> Result<Self> {
        require_at_most(file, MAX_BYTES)?;
        let text = read_text(file)?;
        let document = Document::parse(&text).context("the XML is damaged")?;
        let root = document.root_element();
        ensure!(root.has_tag_name("annotation"), "expected <annotation> at the top");
        let text_of = |node: Node, tag: &str| {
            let text = node.children().find(|child| child.has_tag_name(tag))?.text()?.trim();
            (!text.is_empty()).then(|| text.to_owned())
        };
        // The parts of an object, such as a person's head, lie within it and do not count.
        let classes = root.children().filter(|node| node.has_tag_name("object")).map(|object| {
            text_of(object, "name").with_context(|| {
                let line = document.text_pos_at(object.range().start).row;
                format!("the object on line {line} has no name")
            })
        });
        Ok(Self { image: text_of(root, "filename"), classes: classes.collect::<Result<_>>()? })
    }
}
