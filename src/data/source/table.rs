//! A table with a row per image, or one such table for each side.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::finder::Finder;
use super::parts::{self, Family, Part};
use super::targets::Targets;
use super::{Listing, Place, Sheet, outliers, rows};
use crate::data::config::FOLDER;
use crate::data::files::{Contents, below, file_name, loose};
use crate::data::side::Side;
use crate::data::table::{self, Table, deeplabcut, number, points};
use crate::data::{DataConfig, Item, Origin, Problem, ProblemKind, TaskKind};

pub fn read(config: &DataConfig, place: &Place) -> Result<Listing> {
    let settings = &config.table;
    let root = &place.root;
    let family = locate(config, place)?.with_context(|| {
        format!(
            "{} holds no table{}; name one with data.table.file, or choose another data.source",
            root.display(),
            table::passed_over(root)
        )
    })?;
    let open = |file: &Path| -> Result<_> {
        let table = Table::read(file, settings, Some(config.task))?;
        Ok((table.image(settings)?, table))
    };
    let (image, first) = open(&family[0].file)?;
    let targets = Targets::choose(&first, config, image)?;
    let mut sheet = Sheet { tables: Vec::new(), image, targets: targets.clone(), rows: Vec::new() };
    let mut listing = Listing::at(root);
    let mut parts = vec![(&family[0], image, targets.clone(), first)];
    for part in &family[1..] {
        let opened = open(&part.file).and_then(|(image, table)| {
            Ok((part, image, targets.for_other_side(&table, config, image)?, table))
        });
        match opened {
            Ok(opened) => parts.push(opened),
            // A competition's test table has no answers.
            Err(cause) if part.side == Some(Side::Test) => {
                let cause = format!("not used as a test side: {cause:#}");
                listing
                    .problems
                    .push(ProblemKind::Unlabelled.note(&Origin::file(&part.file), cause));
            }
            Err(cause) => return Err(cause),
        }
    }

    let mut finder = Finder::new(root);
    let mut listed = Vec::new();
    for (part, image, targets, table) in parts {
        direct_finder(&mut finder, config, root, part, &table, image, sheet.tables.is_empty())?;
        listing.read_side(&part.file, part.side, |listing| {
            listing.problems.extend(table.warning.clone());
            let found = rows::add(config, &table, image, &targets, &mut finder, listing);
            sheet.rows.extend(found.rows.into_iter().map(|row| [sheet.tables.len(), row]));
            listed.extend(found.listed);
            Ok(())
        })?;
        sheet.tables.push(table);
    }
    listing.problems.extend(unlisted(&listed, &family[0].file));
    match config.task {
        TaskKind::Values => listing.columns = targets.names,
        TaskKind::Points => listing.point_names = points::names(&targets.names),
        _ if config.is_of_first_release() => {}
        _ => spell_numbers_alike(&mut listing),
    }
    // Each of DeepLabCut's tables is of one video.
    listing.group = (family.len() > 1 && family[0].side.is_none()).then_some(FOLDER);
    listing.sheet = Some(sheet);
    if !settings.keep_outliers && !config.is_of_first_release() {
        outliers::leave_out(&mut listing, config.task);
    }
    if listing.sides.iter().all(|side| *side == family[0].side) {
        listing.sides = sides_by_path(config, &listing);
    }
    Ok(listing)
}

/// The tables to read.
pub fn locate(config: &DataConfig, place: &Place) -> Result<Option<Family>> {
    let root = &place.root;
    let mut families = parts::families(root, &table::is_separated)?;
    families.extend(parts::families(root, &table::is_structured)?);
    if config.is_of_first_release() {
        families.iter_mut().for_each(|family| family.truncate(1));
    }
    if let Some(file) = &place.file {
        return Ok(Some(parts::of_named(place, file, families)));
    }
    let videos = of_videos(root)?;
    families.extend((!videos.is_empty()).then_some(videos));

    let lists_images = |family: &Family| {
        let is_template = file_name(&family[0].file).to_lowercase().contains("submission");
        // A table that cannot be read may well be the one, and its fault is then reported.
        let is_named = is_named_for_annotations(&family[0].file);
        let table = Table::read(&family[0].file, &config.table, None);
        !is_template && table.map_or(is_named, |table| table.image(&config.table).is_ok())
    };
    let is_plain = |family: &Family| file_name(&family[0].file).eq_ignore_ascii_case("train.csv");
    // A workbook beside a CSV file is usually what that file was saved from.
    let is_text = |family: &Family| table::is_separated(&family[0].file);
    for is_better in [&is_plain as &dyn Fn(&Family) -> bool, &lists_images, &is_text] {
        if families.len() > 1 {
            let better: Vec<_> = families.iter().filter(|it| is_better(it)).cloned().collect();
            families = if better.is_empty() { families } else { better };
        }
    }
    parts::choose(root, families)
}

/// Whether `file` has a name such as `train.csv` or `labels.xlsx`, which no stray table has.
pub fn is_named_for_annotations(file: &Path) -> bool {
    const WORDS: &[&str] = &[
        "train",
        "label",
        "annot",
        "metadata",
        "class",
        "target",
        "truth",
        "point",
        "landmark",
        "export",
        "tags",
        "collecteddata",
        "project-",
    ];
    let name = file_name(file).to_lowercase();
    WORDS.iter().any(|word| name.contains(word))
}

/// DeepLabCut's table in each video's folder.
fn of_videos(root: &Path) -> Result<Family> {
    let within = root.join("labeled-data");
    let mut parts = Vec::new();
    for folder in Contents::of(if within.is_dir() { &within } else { root })?.folders {
        let files = Contents::of(&folder)?.files.into_iter();
        parts.extend(
            files.filter(|it| deeplabcut::is_table(it)).map(|file| Part { file, side: None }),
        );
    }
    Ok(parts)
}

/// Tells `finder` where the images of `table` are.
fn direct_finder(
    finder: &mut Finder,
    config: &DataConfig,
    root: &Path,
    part: &Part,
    table: &Table,
    image: usize,
    is_first: bool,
) -> Result<()> {
    let names: Vec<_> = table.filled(image).map(|name| rows::file_of(config, name)).collect();
    let Some(folder) = config.table.folder.as_ref().map(|folder| below(root, folder)) else {
        return finder.look_for(&part.file, part.side, &names);
    };
    ensure!(
        folder.is_dir(),
        "there is no folder {}; data.table.folder is relative to the data's root",
        folder.display()
    );
    // The folder of the training side is not that of the others.
    if !is_first && Side::within(&file_name(&folder)).is_some() {
        return finder.look_for(&part.file, part.side, &names);
    }
    finder.look_in(folder, part.side);
    Ok(())
}

/// Makes one label of `1` and `1.0`, as pandas writes it in a column with blanks.
fn spell_numbers_alike(listing: &mut Listing) {
    let labels: HashSet<_> = listing.items.iter().flat_map(|it| it.annotation.labels()).collect();
    let is_mixed =
        |label: &&String| number::whole(label).is_some_and(|it| labels.contains(&it.to_owned()));
    if labels.iter().any(is_mixed) {
        for item in &mut listing.items {
            item.annotation.respell(|label| number::whole(label).unwrap_or(label).to_owned());
        }
    }
}

/// The sides that folders give, where one table lists `train/1.jpg` and `val/2.jpg`.
fn sides_by_path(config: &DataConfig, listing: &Listing) -> Vec<Option<Side>> {
    let is_first = config.is_of_first_release();
    let path = |item: &Item| if is_first { item.name.clone() } else { listing.name(&item.path) };
    let paths: Vec<_> = listing.items.iter().map(path).collect();
    let deepest = paths.iter().map(|path| path.matches('/').count()).max().unwrap_or(0);
    for depth in 0..if is_first { 1 } else { deepest } {
        let folders = paths.iter().map(|path| path.rsplit_once('/')?.0.split('/').nth(depth));
        let names = Vec::from_iter(folders.clone().flatten().collect::<BTreeSet<_>>());
        let mut sides = Side::among(&names);
        sides.iter_mut().for_each(|side| _ = side.take_if(|it| is_first && *it == Side::Test));
        // Without a training folder, `valid` is the name of a class.
        if sides.contains(&Some(Side::Train)) && sides.iter().flatten().any(|it| *it != Side::Train)
        {
            return folders.map(|folder| sides[names.binary_search(&folder?).ok()?]).collect();
        }
    }
    listing.sides.clone()
}

/// The images that lie beside the `listed` ones.
fn unlisted(listed: &[PathBuf], table: &Path) -> Vec<Problem> {
    let folders: BTreeSet<_> = listed.iter().filter_map(|path| path.parent()).collect();
    // A file system that ignores case finds a file by another spelling than it lists.
    let spelling = |path: &PathBuf| PathBuf::from(loose(&path.to_string_lossy()));
    let listed: HashSet<_> = listed.iter().map(spelling).collect();
    let cause = format!("{} has no row for it", file_name(table));
    let mut problems = Vec::new();
    for contents in folders.into_iter().filter_map(|folder| Contents::of(folder).ok()) {
        let strays = contents.images().filter(|image| !listed.contains(&spelling(image)));
        problems.extend(
            strays.map(|image| ProblemKind::UnlistedImage.warning(&Origin::file(image), &cause)),
        );
    }
    problems
}
