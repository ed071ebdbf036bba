//! A folder per class, in the root or under a folder for each side.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Listing, masks};
use crate::data::files::{Contents, file_name};
use crate::data::side::Side;
use crate::data::table::{key, labels, quoted};
use crate::data::{Annotation, DataConfig, Item, Origin, ProblemKind, image_files};

/// Folders of images that nobody has sorted yet.
const UNLABELLED: &[&str] = &[
    "unsorted",
    "unlabelled",
    "unlabeled",
    "nolabel",
    "notlabelled",
    "notlabeled",
    "tosort",
    "tolabel",
    "unannotated",
    "unclassified",
    "uncategorized",
    "uncategorised",
];

/// Whether a folder of this name holds images whatever they show, and so is no class.
pub fn is_generic(name: &str) -> bool {
    ["images", "imgs", "img", "jpegimages"].contains(&key(name).as_str())
}

pub fn read(config: &DataConfig, root: &Path) -> Result<Listing> {
    let mut listing = Listing::at(root);
    let top = Contents::of(root)?;
    let mut sides = Vec::new();
    let mut others = Vec::new();
    for (folder, side) in top.folders.iter().zip(sides_of(&top.folders)?) {
        match side {
            Some(side) => sides.push((folder, side, unwrapped(folder)?)),
            None => others.push(folder.clone()),
        }
    }

    // A `train/` that holds images and no folders is a class of vehicles.
    let has_classes = |side| sides.iter().any(|it| it.1 == side && !it.2.folders.is_empty());
    if ![Side::Train, Side::Valid, Side::Test].into_iter().any(has_classes) {
        ensure!(
            sides.len() < 2 || !others.is_empty(),
            "found no annotations in {}: the sides {} hold no folder for each class, and no table names their images",
            root.display(),
            quoted(names(&top.folders))
        );
        listing.read_side(root, None, |listing| add_classes(config, &top, listing))?;
        listing.sides = sides_within_classes(&listing)?;
        return Ok(listing);
    }

    let mut classes = HashSet::new();
    if !has_classes(Side::Train) && !others.is_empty() {
        let contents = Contents { folders: std::mem::take(&mut others), files: Vec::new() };
        classes.extend(names(&contents.folders));
        listing.read_side(root, Some(Side::Train), |it| add_classes(config, &contents, it))?;
    }
    let trained = sides.iter().filter(|it| it.1 == Side::Train);
    classes.extend(trained.flat_map(|it| names(&it.2.folders)));
    for (folder, side, contents) in &sides {
        let is_unsorted = match &names(&contents.folders)[..] {
            [] => true,
            [only] if *side == Side::Test => !classes.is_empty() && !classes.contains(only),
            [only] => is_generic(only) && !classes.contains(only),
            _ => false,
        };
        if is_unsorted {
            add_unsorted_side(config, folder, *side, &mut listing);
        } else {
            listing.read_side(folder, Some(*side), |it| add_classes(config, contents, it))?;
        }
    }
    for folder in others.iter().filter(|folder| image_files(folder).next().is_some()) {
        let cause = "not used, since it is the folder of no side";
        listing.problems.push(ProblemKind::UnlistedImage.warning(&Origin::file(folder), cause));
    }
    Ok(listing)
}

fn names(folders: &[PathBuf]) -> Vec<String> {
    folders.iter().map(|folder| file_name(folder)).collect()
}

/// Names that only hint at sides, such as `Car_Train` and `Testdaten`, count if the folders hold
/// the same classes.
fn sides_of(folders: &[PathBuf]) -> Result<Vec<Option<Side>>> {
    let own = names(folders);
    let mut hinted = Vec::new();
    for (index, name) in own.iter().enumerate() {
        if let Some(side) = Side::hinted(name) {
            let classes: HashSet<_> =
                names(&unwrapped(&folders[index])?.folders).into_iter().collect();
            hinted.push((index, side, classes));
        }
    }
    let mut sides = Side::among(&own);
    for (index, side, classes) in &hinted {
        if hinted.iter().any(|other| other.1 != *side && other.2.intersection(classes).count() > 1)
        {
            sides[*index] = Some(*side);
        }
    }
    Ok(sides)
}

/// What a side holds, also if that is packed as in `seg_train/seg_train/` or `train/images/`.
fn unwrapped(side: &Path) -> Result<Contents> {
    let contents = Contents::of(side)?;
    if let [only] = &contents.folders[..]
        && (is_generic(&file_name(only)) || Side::within(&file_name(only)).is_some())
        && let inner = Contents::of(only)?
        && (inner.folders.len() > 1 || only.file_name() == side.file_name())
    {
        return Ok(inner);
    }
    Ok(contents)
}

/// A test side often comes without its answers. No other side can do without them.
fn add_unsorted_side(config: &DataConfig, folder: &Path, side: Side, listing: &mut Listing) {
    let origin = Origin::file(folder);
    let images = image_files(folder).count();
    let cause = format!("{}/ has no class folders for its {images} images", listing.name(folder));
    let is_replaced = config.split.fraction.is_some() || config.split.is_given();
    if images == 0 {
        listing.problems.push(ProblemKind::EmptyClass.warning(&origin, "holds no image"));
    } else if side == Side::Test || is_replaced || config.is_of_first_release() {
        listing.add_unlabelled(images, &origin, cause);
    } else {
        let advice = "sort them into a folder for each class, or leave them out and draw a split with data.split.fraction = 0.2";
        listing.problems.push(ProblemKind::BadSplit.error(&origin, format!("{cause}; {advice}")));
    }
}

fn add_classes(config: &DataConfig, contents: &Contents, listing: &mut Listing) -> Result<()> {
    let siblings = names(&contents.folders);
    for (folder, name) in contents.folders.iter().zip(&siblings) {
        let origin = Origin::file(folder);
        let mut images = image_files(folder).collect::<Result<Vec<_>>>()?;
        if images.is_empty() {
            listing.problems.push(ProblemKind::EmptyClass.warning(&origin, "holds no image"));
            continue;
        }
        if !config.is_of_first_release() {
            if UNLABELLED.contains(&&*key(name)) || Side::named(name) == Some(Side::Test) {
                let cause = format!("holds {} images, and is no class", images.len());
                listing.add_unlabelled(images.len(), &origin, cause);
                continue;
            }
            let masks = match masks::is_folder_among(name, &siblings) {
                true => std::mem::take(&mut images),
                false => masks::take(folder, &mut images),
            };
            if let Some(first) = masks.first() {
                let masks = format!("{} masks, such as `{}`", masks.len(), listing.name(first));
                let cause = format!("left out {masks}, since they are no photos");
                listing.problems.push(ProblemKind::UnlistedImage.warning(&origin, cause));
                listing.passed_over.push(masks);
            }
        }
        if folder.file_name().is_some_and(|name| name.to_str().is_none()) {
            let cause = format!("its {} images get the label `{name}`; rename it", images.len());
            listing.problems.push(ProblemKind::OddName.warning(&origin, cause));
        }
        let label = labels::tidy(name);
        for path in images {
            let name = listing.name(&path);
            listing.items.push(Item::new(path, name, Annotation::Labels(vec![label.clone()])));
        }
    }
    for image in contents.images() {
        listing.problems.push(
            ProblemKind::UnlistedImage.warning(&Origin::file(image), "not in a class's folder"),
        );
    }
    Ok(())
}

/// Each item's side, if every one lies as `cat/train/1.jpg` does.
fn sides_within_classes(listing: &Listing) -> Result<Vec<Option<Side>>> {
    let side = |item: &Item| Side::named(item.name.rsplit_once('/')?.0.split('/').nth(1)?);
    let sides: Vec<_> = listing.items.iter().map(side).collect();
    if !sides.contains(&None) {
        return Ok(sides);
    }
    let holders = |wanted: fn(Side) -> bool| -> BTreeSet<_> {
        let items = listing.items.iter().zip(&sides).filter(|(_, side)| side.is_some_and(wanted));
        items.filter_map(|(item, _)| item.name.split('/').next()).collect()
    };
    let divided = &holders(|side| side == Side::Train) & &holders(|side| side != Side::Train);
    ensure!(
        divided.is_empty(),
        "{}: {} is divided into sides, and other images beside it are not; name the data's own \
         folder with --data, or give every image a side",
        listing.root.display(),
        quoted(divided)
    );
    Ok(vec![None; sides.len()])
}
