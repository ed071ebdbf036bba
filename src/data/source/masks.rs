//! Telling segmentation masks from the photos that they lie beside.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::data::files::{file_name, file_stem};
use crate::data::table::{key, words};

const MARKS: &[&str] = &["mask", "seg", "segmentation", "gt", "groundtruth", "trimap", "label"];

/// Whether a folder within a class's is named for masks, as `masks` and `lung_masks` are.
fn is_folder(name: &str) -> bool {
    let is_mark = |word: &str| MARKS.contains(&word.strip_suffix('s').unwrap_or(word));
    is_mark(&key(name)) || words(name).last().is_some_and(|word| word == "masks")
}

/// Whether the folder `name` holds the masks of its `siblings`. Beside `no_masks`, or in the
/// singular, it is a class of faces.
pub fn is_folder_among(name: &str, siblings: &[String]) -> bool {
    let mentions = || siblings.iter().filter(|other| key(other).contains("mask")).count();
    ["masks", "segmentations", "groundtruth", "trimaps"].contains(&&*key(name))
        && siblings.len() > 2
        && mentions() <= 1
}

/// Takes the masks out of the `images` of the class in `folder`, and returns them. They lie in a
/// folder of masks, or are named as `1_mask.png` is beside `1.png`.
pub fn take(folder: &Path, images: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    let stems: HashSet<_> = images.iter().map(|image| file_stem(image).to_lowercase()).collect();
    let is_mask = |image: &PathBuf| {
        let mut folders = image.ancestors().skip(1).take_while(|&above| above != folder);
        folders.any(|above| is_folder(&file_name(above)))
            || unmarked(&file_stem(image).to_lowercase()).is_some_and(|stem| stems.contains(stem))
    };
    if images.iter().all(is_mask) {
        return Vec::new();
    }
    images.extract_if(.., |image| is_mask(image)).collect()
}

/// Gives `1` for `1_mask`, `1_mask_2` and `mask-1`.
fn unmarked(stem: &str) -> Option<&str> {
    const GAPS: [char; 4] = ['_', '-', ' ', '.'];
    let unnumbered = stem.trim_end_matches(|it: char| it.is_numeric()).trim_end_matches(GAPS);
    MARKS.iter().find_map(|mark| {
        let before = unnumbered.strip_suffix(mark).and_then(|rest| rest.strip_suffix(GAPS));
        before.or_else(|| stem.strip_prefix(mark)?.strip_prefix(GAPS))
    })
}
