//! A folder per class, in the root or under `train/` and `valid/`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Listing;
use crate::data::files::{Contents, file_name, name_below};
use crate::data::table::{labels, roles};
use crate::data::{Annotation, Item, Origin, ProblemKind, image_files};

pub fn read(root: &Path) -> Result<Listing> {
    let mut listing = Listing::at(root);
    let top = Contents::of(root)?;
    let (sides, others): (Vec<PathBuf>, Vec<PathBuf>) =
        top.folders.iter().cloned().partition(|folder| roles::side(&file_name(folder)).is_some());
    let sides = sides.iter().map(|side| Contents::of(side)).collect::<Result<Vec<_>>>()?;

    // A `train/` that holds images and no folders is a class of vehicles.
    if sides.iter().all(|side| side.folders.is_empty()) {
        add_classes(&top, &mut listing)?;
        return Ok(listing);
    }
    for side in &sides {
        add_classes(side, &mut listing)?;
    }
    for folder in others.iter().filter(|folder| image_files(folder).next().is_some()) {
        let cause = "not used, since it is neither the training nor the validation folder";
        listing.problems.push(ProblemKind::UnlistedImage.warning(&Origin::file(folder), cause));
    }
    Ok(listing)
}

fn add_classes(contents: &Contents, listing: &mut Listing) -> Result<()> {
    for folder in &contents.folders {
        let label = labels::tidy(&file_name(folder));
        let before = listing.items.len();
        for path in image_files(folder) {
            let path = path?;
            let name = name_below(&listing.root, &path);
            listing.items.push(Item::new(path, name, Annotation::Labels(vec![label.clone()])));
        }
        if listing.items.len() == before {
            listing
                .problems
                .push(ProblemKind::EmptyClass.warning(&Origin::file(folder), "holds no image"));
        }
    }
    for image in contents.images() {
        listing.problems.push(
            ProblemKind::UnlistedImage.warning(&Origin::file(image), "not in a class's folder"),
        );
    }
    Ok(())
}
