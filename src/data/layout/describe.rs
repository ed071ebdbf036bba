//! What recognition took and what it left, a line for each finding.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::weigh::classes;
use crate::data::config::PATH;
use crate::data::files::{Contents, file_name};
use crate::data::side::Side;
use crate::data::source::{Listing, annotates};
use crate::data::split::Plan;
use crate::data::table::{self, quoted, roles};
use crate::data::{DataConfig, Source, TaskKind};

/// The task and the images.
pub fn source(config: &DataConfig, listing: &Listing) -> Vec<String> {
    let task = config.task;
    let images = listing.items.len();
    let read = |kind: &str| {
        let first =
            listing.read.iter().find(|(path, _)| path.is_dir() == (config.source == Source::Voc));
        let place = first.map(|(path, _)| listing.name(path));
        let place = place.filter(|it| !it.is_empty()).map(|it| format!(" in `{it}`"));
        let what = match task {
            TaskKind::Points => format!("the points {}", quoted(&listing.point_names)),
            _ => "the classes".into(),
        };
        format!("from {what} of {kind}'s objects{}", place.unwrap_or_default())
    };
    let found = match (config.source, &listing.sheet) {
        (_, Some(sheet)) => {
            let joined = match config.table.delimiter.as_deref() {
                Some(" ") => ", joined by spaces".into(),
                None | Some("") => String::new(),
                Some(mark) => format!(", joined by {mark:?}"),
            };
            let table = sheet.table();
            let mut qualifiers = sheet.targets.qualifiers.clone();
            qualifiers.retain(|&column| column < table.names.len());
            let unless = (!qualifiers.is_empty())
                .then(|| format!(", but not where 0 is in {}", table.list(qualifiers)));
            format!(
                "from {} of {}{joined}{}",
                table.list(sheet.targets.columns.iter().copied()),
                listing.name(&table.origin.file),
                unless.unwrap_or_default()
            )
        }
        (Source::Biwi, _) => {
            return vec![format!(
                "a {task} task, for the head's centre in {images} frames in BIWI's layout"
            )];
        }
        (Source::Voc, _) => read("VOC"),
        (Source::Coco, _) => read("COCO"),
        (Source::Yolo, _) => read("YOLO"),
        _ => {
            return vec![format!(
                "a {task} task, of {images} images in a folder per class: {}{}",
                quoted(classes(listing)),
                table::passed_over(&listing.root)
            )];
        }
    };
    let named =
        listing.sheet.as_ref().map(|it| format!(", named in {}", it.table().list([it.image])));
    let images = format!("images: {images} {}{}", folders(listing), named.unwrap_or_default());
    vec![format!("a {task} task, {found}"), images]
}

fn folders(listing: &Listing) -> String {
    const SHOWN: usize = 3;
    let parents: BTreeSet<_> = listing.items.iter().filter_map(|item| item.path.parent()).collect();
    let names: Vec<_> = parents.iter().map(|folder| listing.name(folder) + "/").collect();
    match &names[..] {
        [] => "found".into(),
        [only] if only == "/" => "beside the annotations".into(),
        _ if names.len() > SHOWN => format!("in {} folders, such as {}", names.len(), names[0]),
        _ => format!("in {}", names.join(", ")),
    }
}

/// The split, the groups, and what is not used, which begins with the `unused` files.
pub fn split_and_rest(
    config: &DataConfig,
    listing: &Listing,
    plan: &Plan,
    unused: Vec<String>,
) -> Vec<String> {
    let group = plan.group(config, listing);
    let group_name = group.as_deref().map(|name| match name {
        PATH => "group that the paths name".into(),
        name => format!("`{name}`"),
    });
    let columns = plan.columns(listing);
    let marker = |side| {
        let read = listing.read.iter().filter(|read| read.1 == Some(side));
        let names: Vec<_> = read.map(|(path, _)| listing.name(path)).collect();
        match () {
            () if !names.is_empty() => quoted(names),
            () if !columns.is_empty() => format!("by the column {}", quoted(&columns)),
            () => "by the images' folders".into(),
        }
    };
    let validation = match (&plan.config, &plan.sides) {
        (split, _) if let Some(folds) = split.folds => format!("one of {folds} folds"),
        (split, _) if split.trains_on_all() => "none, since every image trains".into(),
        (split, None) => {
            let share = 100.0 * split.fraction.unwrap_or_default().get();
            let kept = group_name.as_ref().filter(|_| split.group.is_some());
            let kept = kept.map(|group| format!(", keeping each {group} on one side"));
            format!("a random {share}%{}", kept.unwrap_or_default())
        }
        (split, _) if let Some(list) = &split.list => format!("the images in `{}`", list.display()),
        (split, _) if !split.folders.is_empty() => format!("the folder {}", quoted(&split.folders)),
        _ if plan.test_validates => {
            format!("the test side, {}, since there is no validation side", marker(Side::Test))
        }
        _ if config.source == Source::Biwi => "the folder `13`".into(),
        _ => marker(Side::Valid),
    };
    let mut lines = vec![format!("validation: {validation}")];
    if plan.test > 0 {
        lines.push(format!(
            "test: {} images, {}, kept for `validate --test`",
            plan.test,
            marker(Side::Test)
        ));
    }
    if let Some(group) = group_name.filter(|_| plan.sides.is_some()) {
        lines.push(format!("groups: each {group}"));
    }
    if listing.unlabelled > 0 {
        lines.push(format!("unlabelled: {} images, not trained on", listing.unlabelled));
    }

    let mut left = Vec::new();
    if let Some(sheet) = &listing.sheet {
        let table = sheet.table();
        let mut used = roles::splits(table);
        used.extend(columns.iter().chain(&group).filter_map(|name| table.column(name).ok()));
        used.extend(
            sheet.targets.columns.iter().chain(&sheet.targets.qualifiers).chain([&sheet.image]),
        );
        let used: HashSet<_> = used.into_iter().collect();
        let is_unused = |column: &usize| !used.contains(column) && !table.names[*column].is_empty();
        let columns: Vec<_> = (0..table.names.len()).filter(is_unused).collect();
        left.extend((!columns.is_empty()).then(|| format!("the columns {}", table.list(columns))));
    }
    left.extend((!unused.is_empty()).then(|| quoted(unused)));
    left.extend(listing.passed_over.iter().take(3).cloned());
    lines.extend((!left.is_empty()).then(|| format!("not used: {}", left.join("; "))));
    lines
}

/// The folders and the files of annotations that gave nothing, at the top of the data and beside
/// the files that were read. `path` is what the user named.
pub fn unused_files(listing: &Listing, path: &Path) -> Vec<String> {
    let sources = listing.read.iter().map(|(path, _)| path.as_path());
    let parents: HashSet<_> = listing.items.iter().filter_map(|item| item.path.parent()).collect();
    let used: HashSet<_> =
        parents.into_iter().chain(sources.clone()).flat_map(Path::ancestors).collect();
    let beside = sources.filter(|source| source.is_file()).filter_map(Path::parent);
    let mut unused = Vec::new();
    for folder in beside.chain([&*listing.root]).collect::<BTreeSet<_>>() {
        let Contents { folders, files } = Contents::of(folder).unwrap_or_default();
        let files = files.iter().filter(|file| !used.contains(file.as_path()) && annotates(file));
        unused.extend(files.map(|file| listing.name(file)));
        // A table that was named alone may lie among any other files.
        if folder == listing.root && path.is_dir() {
            let folders = folders.iter().filter(|folder| !used.contains(folder.as_path()));
            unused.extend(folders.map(|folder| file_name(folder) + "/"));
        }
    }
    unused
}
