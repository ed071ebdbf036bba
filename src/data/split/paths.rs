//! Groups that only the images' paths show, as in `benign/patient12/1.png`.

use std::collections::{HashMap, HashSet};

use crate::data::side::Side;
use crate::data::table::{key, roles};
use crate::data::{Item, Source};

/// Fewer subfolders than this are more likely categories than groups, unless they are named like
/// groups.
const FEWEST_FOLDERS: usize = 5;

/// Each item's group, if the paths show any.
pub fn groups(source: Source, items: &[Item]) -> Option<Vec<Option<String>>> {
    let by = |group: fn(&Item) -> Option<String>, fewest| {
        let groups: Vec<_> = items.iter().map(group).collect();
        are_groups(&groups, items, fewest).then_some(groups)
    };
    by(named, 2)
        .or_else(|| by(original, 2))
        .or_else(|| (source == Source::Folders).then(|| by(subfolder, FEWEST_FOLDERS))?)
}

/// The folders of an item's name below any side and its class, and its file.
fn parts(item: &Item) -> impl Iterator<Item = &str> {
    let is_class =
        |part: &str| item.annotation.labels().iter().any(|label| key(label) == key(part));
    item.name.split('/').filter(move |part| Side::named(part).is_none() && !is_class(part))
}

/// Gives `patient12` for the folder `Patient_012`, and for the file `patient12_left.png`.
fn named(item: &Item) -> Option<String> {
    parts(item).find_map(|part| {
        let (word, rest) = part.split_at(part.find(|letter: char| letter.is_ascii_digit())?);
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        // The number in `person1.jpg` counts images, not people.
        if after.starts_with('.') || !roles::is_group_word(word) {
            return None;
        }
        let number = rest[..rest.len() - after.len()].trim_start_matches('0');
        Some(format!("{}{number}", key(word)))
    })
}

/// The photo that Roboflow made a file such as `img7_jpg.rf.5f3a.jpg` from, by augmenting it.
fn original(item: &Item) -> Option<String> {
    Some(item.name.rsplit('/').next()?.split_once(".rf.")?.0.to_owned())
}

/// The item's folder within its class's folder.
fn subfolder(item: &Item) -> Option<String> {
    let mut parts = parts(item);
    let folder = parts.next()?;
    parts.next().map(|_| folder.to_lowercase())
}

/// Where most labels have a single group, the groups are the classes by another name.
fn are_groups(groups: &[Option<String>], items: &[Item], fewest: usize) -> bool {
    let mut of_label = HashMap::<_, HashSet<_>>::new();
    for (group, item) in groups.iter().zip(items) {
        for label in item.annotation.labels() {
            of_label.entry(label).or_default().extend(group);
        }
    }
    let divided = of_label.values().filter(|groups| groups.len() > 1).count();
    groups.iter().flatten().collect::<HashSet<_>>().len() >= fewest && 2 * divided >= of_label.len()
}
