//! Which source to read, where a folder may hold more than one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Answers, task};
use crate::data::files::file_name;
use crate::data::question::{Question, Reading};
use crate::data::side::Side;
use crate::data::source::table::{is_named_for_annotations, locate};
use crate::data::source::{Listing, Place, biwi, coco, folders, voc, yolo};
use crate::data::table::{self, Table, quoted, roles, words};
use crate::data::{DataConfig, Source, TableConfig, TaskKind};

type Choice = (DataConfig, Listing);

pub fn choose(path: &Path, answers: &Answers) -> Result<Choice> {
    let place = Place::of(&answers.config, path)?;
    let read = |source| read(source, path, &place, answers);
    let TableConfig { labels, columns, image, sheet, .. } = &answers.config.table;
    if answers.has_source {
        return read(answers.config.source);
    } else if let Some(file) = &place.file {
        let kinds = [(coco::is_file(file), Source::Coco), (yolo::is_file(file), Source::Yolo)];
        return read(kinds.into_iter().find(|kind| kind.0).map_or(Source::Table, |kind| kind.1));
    } else if labels.is_some() || !columns.is_empty() || image.is_some() || sheet.is_some() {
        return read(Source::Table);
    } else if biwi::is_at(path)? {
        return read(Source::Biwi);
    }

    let root = &place.root;
    let family = locate(&answers.config, &place);
    let file = family.as_ref().ok().and_then(|family| Some(family.as_ref()?[0].file.clone()));
    let table = (!matches!(family, Ok(None))).then(|| read(Source::Table));
    let table = match table {
        Some(table) if file == Some(root.join("train.csv")) => return table,
        table => table,
    };
    let is_named = file.as_deref().is_some_and(is_named_for_annotations);
    let is_contender = |table: &Result<Choice>| match table {
        Ok((_, listing)) => !listing.items.is_empty(),
        Err(error) if error.is::<NoImages>() => false,
        Err(error) => is_named || error.is::<Question>(),
    };
    let mut exports = Vec::new();
    for (source, is_there) in [
        (Source::Voc, voc::is_at(root)?),
        (Source::Coco, coco::is_at(root)?),
        (Source::Yolo, yolo::is_at(root)?),
    ] {
        exports.extend(is_there.then_some(source));
    }
    let by_folders = read(Source::Folders);
    let classes = by_folders.as_ref().ok().map(|(_, listing)| listing).filter(|it| are_classes(it));

    match (table, &exports[..], classes) {
        (Some(table), [], None) if is_contender(&table) || by_folders.is_err() => table,
        (Some(table), [], Some(classes)) if is_contender(&table) => {
            against_folders(table, classes, is_named)
        }
        (_, [], _) => by_folders,
        (table, &[export], None) if !table.as_ref().is_some_and(is_contender) => read(export),
        (table, _, classes) => {
            exports.extend(table.filter(is_contender).map(|_| Source::Table));
            exports.extend(classes.map(|_| Source::Folders));
            let doubt = format!("{} holds annotations of more than one kind", root.display());
            bail!(Question::new(doubt, exports.into_iter().map(reading)))
        }
    }
}

/// A table that has no column of file names, such as a list of the classes.
#[derive(Debug)]
struct NoImages;

impl std::fmt::Display for NoImages {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the table lists no images")
    }
}

fn reading(source: Source) -> Reading {
    let (meaning, name) = match source {
        Source::Table => ("the table", "table"),
        Source::Folders => ("a class for each folder", "folders"),
        Source::Biwi => ("BIWI's poses", "biwi"),
        Source::Voc => ("VOC's XML files", "voc"),
        Source::Coco => ("COCO's JSON", "coco"),
        Source::Yolo => ("YOLO's text files", "yolo"),
    };
    Reading::of(meaning).set("source", name)
}

/// Lists the data as `source`, with the task that the user gave or else the one that it suggests.
fn read(source: Source, path: &Path, place: &Place, answers: &Answers) -> Result<Choice> {
    let mut config = DataConfig { source, ..answers.config.clone() };
    if source == Source::Table
        && let Some(family) = locate(&config, place)?
    {
        let table = Table::read(&family[0].file, &config.table, answers.task())?;
        let image = table.image(&config.table).context(NoImages)?;
        if !answers.has_task {
            task::recognise(&table, image, &mut config)?;
        }
    } else if !answers.has_task {
        config.task = match source {
            Source::Folders => TaskKind::SingleLabel,
            Source::Biwi => TaskKind::Points,
            _ => TaskKind::MultiLabel,
        };
    }
    let mut listing = Listing::read(&config, path)?;
    if source == Source::Folders {
        require_classes(&listing)?;
    }
    if let (None, [single, crowded]) = (answers.task(), listing.posed)
        && single > 0
    {
        if crowded >= single {
            let doubt =
                format!("{crowded} images have several objects with points, and {single} have one");
            let points = Reading::of("the points of those that have one").set("task", "points");
            let classes = Reading::of("the classes of the objects").set("task", "multi-label");
            bail!(Question::new(doubt, [classes, points]));
        }
        config.task = TaskKind::Points;
        listing = Listing::read(&config, path)?;
    }
    Ok((config, listing))
}

pub fn classes(listing: &Listing) -> BTreeSet<&String> {
    listing.items.iter().flat_map(|item| item.annotation.labels()).collect()
}

fn require_classes(listing: &Listing) -> Result<()> {
    let classes = classes(listing);
    ensure!(
        classes.len() > 1
            && !classes.iter().all(|name| Side::named(name).is_some())
            && !classes.iter().any(|name| folders::is_generic(name)),
        "found no annotations in {}: expected a table of file names and targets, a folder of \
         images for each of two or more classes, or the files of VOC, COCO, YOLO or BIWI{}",
        listing.root.display(),
        table::passed_over(&listing.root)
    );
    Ok(())
}

/// Whether the folders are more than portions of the images, as `part_1` and `part_2` are.
fn are_classes(listing: &Listing) -> bool {
    const PORTIONS: &[&str] = &[
        "part", "batch", "day", "images", "session", "shard", "chunk", "folder", "upload", "data",
        "video", "clip",
    ];
    let is_portion = |name: &&String| words(name).iter().any(|it| PORTIONS.contains(&it.as_str()));
    !classes(listing).iter().all(is_portion)
}

/// Chooses the table if it is plainly what the images are labelled by, and otherwise asks.
fn against_folders(table: Result<Choice>, folders: &Listing, is_named: bool) -> Result<Choice> {
    let (config, listing) = match table.map_err(anyhow::Error::downcast::<Question>) {
        Ok(choice) => choice,
        Err(Ok(question)) => bail!(question.or(reading(Source::Folders))),
        Err(Err(error)) => return Err(error),
    };
    let class_of: HashMap<_, _> =
        folders.items.iter().map(|it| (&it.path, &it.annotation)).collect();
    let shared =
        listing.items.iter().filter_map(|it| Some((&it.annotation, *class_of.get(&it.path)?)));
    let listed: HashSet<_> = shared.clone().flat_map(|(_, class)| class.labels()).collect();
    let mut left_out = classes(folders);
    left_out.retain(|class| !listed.contains(class));

    let is_whole = left_out.is_empty() && 2 * shared.clone().count() > folders.items.len();
    let agrees = shared.clone().all(|(own, class)| own == class);
    let describes_files = listing.sheet.as_ref().is_some_and(|sheet| {
        let is_doubtful = |&column: &usize| roles::is_doubtful_amount(sheet.table(), column);
        config.task == TaskKind::Values && sheet.targets.columns.iter().all(is_doubtful)
    });
    let is_meant = (is_named && !describes_files) || config.task == TaskKind::Points;
    if (is_whole && (is_meant || agrees)) || (is_meant && listed.len() < 2) {
        return Ok((config, listing));
    }
    let name = file_name(&listing.origin().file);
    let gap = match left_out.is_empty() {
        true => String::new(),
        false => format!(", and none of {}", quoted(left_out)),
    };
    let doubt = format!(
        "{}: the images are sorted into class folders, and `{name}` lists {} of those {}{gap}",
        listing.root.display(),
        shared.count(),
        folders.items.len(),
    );
    bail!(Question::new(doubt, [Source::Folders, Source::Table].map(reading)))
}
