//! Recognising the source and the task of data that comes without a config.

mod task;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::{file_name, name_below};
use super::source::{self, Listing, biwi};
use super::table::{self, Table, quoted, roles};
use super::{DataConfig, Source, SplitConfig, TaskKind, split};

pub struct Recognised {
    /// Holds the choices that were made. What opening the data finds by itself is left out.
    pub config: DataConfig,
    /// What was found, worded to follow "recognised", with a line per finding.
    pub description: String,
}

/// `path` is a folder or a table. Where two readings are possible, the error asks for a config.
pub fn recognise(path: &Path) -> Result<Recognised> {
    source::require_present(path)?;
    let root = path.to_string_lossy();
    let mut config = if path.is_file() {
        of_table(&root, path)?
    } else if biwi::is_at(path)? {
        DataConfig::new(root, TaskKind::Points, Source::Biwi)
    } else if let Some(table) = table::find(path)? {
        of_table(&root, &table)?
    } else {
        DataConfig::new(root, TaskKind::SingleLabel, Source::Folders)
    };

    let listing = Listing::read(&config, path)?;
    if config.source == Source::Folders {
        require_classes(&listing)?;
    }
    let split = split::settle(&config, &listing)?;
    let description = [describe_source(&config, &listing), describe_split(&split)].join("\n  ");
    config.split.group = split.group;
    Ok(Recognised { config, description })
}

/// Whether any image that `config` lists lies within `folder`, which is below `root`.
pub fn has_images_within(config: &DataConfig, root: &Path, folder: &Path) -> Result<bool> {
    Ok(Listing::read(config, root)?.items.iter().any(|item| item.path.starts_with(folder)))
}

/// What the data's table calls its points.
pub fn point_names(config: &DataConfig, root: &Path) -> Result<Vec<String>> {
    Ok(Listing::read(config, root)?.point_names)
}

fn of_table(root: &str, file: &Path) -> Result<DataConfig> {
    let table = Table::read(file)?;
    let image = roles::image(&table).context(
        "the table lists no images (to train on class folders instead, add `--config folders`)",
    )?;
    let (task, settings) = task::recognise(&table, image)?;
    Ok(DataConfig { table: settings, ..DataConfig::new(root, task, Source::Table) })
}

fn classes(listing: &Listing) -> BTreeSet<&String> {
    listing.items.iter().flat_map(|item| item.annotation.labels()).collect()
}

fn require_classes(listing: &Listing) -> Result<()> {
    let classes = classes(listing);
    let is_side = |name: &str| roles::side(name).is_some() || name.eq_ignore_ascii_case("test");
    let only_sides = classes.iter().all(|name| is_side(name));
    ensure!(
        classes.len() > 1
            && !only_sides
            && !classes.iter().any(|name| name.eq_ignore_ascii_case("images")),
        "found no annotations in {}: expected a CSV table of file names and targets (save a workbook as CSV), \
         a folder of images for each of two or more classes, or BIWI's folders{}",
        listing.root.display(),
        table::passed_over(&listing.root)
    );
    Ok(())
}

fn describe_source(config: &DataConfig, listing: &Listing) -> String {
    let (task, images) = (config.task, listing.items.len());
    let Some(sheet) = &listing.sheet else {
        return match config.source {
            Source::Biwi => {
                format!("a {task} task, for the head's centre in {images} frames in BIWI's layout")
            }
            _ => format!(
                "a {task} task, of {images} images in a folder per class: {}{}",
                quoted(classes(listing)),
                table::passed_over(&listing.root)
            ),
        };
    };
    let table = &sheet.table;
    let joined = match config.table.delimiter.as_deref() {
        Some(" ") => ", joined by spaces".into(),
        Some(mark) => format!(", joined by {mark:?}"),
        None => String::new(),
    };
    let folder = match name_below(&listing.root, &sheet.folder) {
        name if name.is_empty() => "beside the table".into(),
        name => format!("in {name}/"),
    };
    let mut description = format!(
        "a {task} task, from {} of {}{joined}\n  images: {images} {folder}, named in {}",
        table.list(sheet.targets.iter().copied()),
        file_name(&table.origin.file),
        table.list([sheet.image]),
    );
    let unused = roles::Candidates::of(
        table,
        &[&sheet.targets[..], &[sheet.image], &roles::groups(table)].concat(),
    )
    .all();
    if !unused.is_empty() {
        description += &format!("\n  not used: {}", table.list(unused));
    }
    description
}

fn describe_split(split: &SplitConfig) -> String {
    let share = 100.0 * split.fraction.unwrap_or_default().get();
    match (&split.column, &split.group) {
        (Some(column), _) => format!("validation: by the column `{column}`"),
        (_, Some(group)) if group == split::PATH => {
            format!(
                "validation: a seeded {share}%, keeping each group that the paths name on one side"
            )
        }
        (_, Some(group)) => {
            format!("validation: a seeded {share}%, keeping each `{group}` on one side")
        }
        _ if split.is_drawn() => format!("validation: a seeded {share}%"),
        _ => format!("validation: the folder {}", quoted(&split.folders)),
    }
}
