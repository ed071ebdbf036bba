//! From a table's rows to items. The rows of one image on one side are merged.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Listing;
use super::finder::Finder;
use super::targets::Targets;
use crate::data::table::{Row, Table, roles};
use crate::data::{Annotation, DataConfig, Item, Origin, ProblemKind, TaskKind};

pub struct Added {
    /// The first row of each new item.
    pub rows: Vec<usize>,
    /// Every image that a row names, whether or not it became an item.
    pub listed: Vec<PathBuf>,
}

/// An image and what its rows say so far. Its annotation is `None` if they give it no target.
struct Merged {
    row: usize,
    path: PathBuf,
    annotation: Option<Annotation>,
}

/// The name of the file that a cell stands for.
pub fn file_of(config: &DataConfig, cell: &str) -> String {
    let suffix = config.table.suffix.as_deref().unwrap_or("");
    format!("{}{suffix}", cell.strip_suffix(suffix).unwrap_or(cell))
}

pub fn add(
    config: &DataConfig,
    table: &Table,
    image: usize,
    targets: &Targets,
    finder: &mut Finder,
    listing: &mut Listing,
) -> Added {
    let named = config.split.column.as_ref().and_then(|name| table.column(name).ok());
    let split = named.or_else(|| roles::splits(table).first().copied());
    let mut images: Vec<Merged> = Vec::new();
    let mut places = HashMap::new();
    let mut listed = Vec::new();
    for (index, row) in table.rows.iter().enumerate() {
        let origin = table.origin_of(row);
        let name = row.cell(image);
        let fault = |cause: anyhow::Error| match origin.line {
            Some(_) => ProblemKind::BadRow.error(&origin, cause),
            None => ProblemKind::BadRow.error(&origin, cause.context(format!("`{name}`"))),
        };
        if name.is_empty() {
            let cause = format!(
                "column `{}` names no image; fill it in or remove the row",
                table.names[image]
            );
            listing.problems.push(ProblemKind::BadRow.error(&origin, cause));
            continue;
        }
        let path = listing.found(config, &origin, finder.find(&file_of(config, name)));
        let annotation = require_width(table, row).and_then(|()| targets.read(row));
        let annotation = annotation.map_err(|cause| listing.problems.push(fault(cause)));
        listed.extend(path.clone());
        let (Some(path), Ok(annotation)) = (path, annotation) else { continue };

        let side = split.map(|column| roles::side(&table.names[column], row.cell(column)));
        match places.entry((path.clone(), side)) {
            Entry::Occupied(place) if !config.is_of_first_release() => {
                let first: &mut Merged = &mut images[*place.get()];
                let earlier = table.origin_of(&table.rows[first.row]);
                if annotation == first.annotation && !targets.has_row_per_label() {
                    let cause = format!("`{name}` is also {}, and counts once", at(&earlier));
                    listing.problems.push(ProblemKind::Duplicate.note(&origin, cause));
                }
                let merged = merge(config.task, &mut first.annotation, annotation, &earlier);
                listing.problems.extend(merged.err().map(fault));
            }
            place => {
                place.or_insert(images.len());
                images.push(Merged { row: index, path, annotation });
            }
        }
    }

    let mut rows = Vec::new();
    for Merged { row, path, annotation } in images {
        let origin = table.origin_of(&table.rows[row]);
        let name = table.rows[row].cell(image).replace('\\', "/").trim_start_matches("./").into();
        match annotation {
            Some(annotation) => {
                listing.items.push(Item { path, name, annotation, origin });
                rows.push(row);
            }
            None => listing.add_unlabelled(1, &origin, format!("`{name}` has no label")),
        }
    }
    Added { rows, listed }
}

fn merge(
    task: TaskKind,
    first: &mut Option<Annotation>,
    later: Option<Annotation>,
    earlier: &Origin,
) -> Result<()> {
    let Some(later) = later else { return Ok(()) };
    let first = first.get_or_insert_with(|| later.clone());
    let advice = match task {
        _ if *first == later => return Ok(()),
        TaskKind::MultiLabel => {
            let labels = [first.labels(), later.labels()].concat();
            *first = Annotation::of_labels(labels, [first.unknown(), later.unknown()].concat());
            return Ok(());
        }
        TaskKind::SingleLabel => {
            "label; keep one of the rows, or give it both with data.task = \"multi-label\""
        }
        TaskKind::Points => {
            "point; give an image one row, or say in a column `point` which point each row is of"
        }
        TaskKind::Values => "value; give an image one row, with a column for each of its values",
    };
    bail!("the image is also {}, with another {advice}", at(earlier))
}

fn at(origin: &Origin) -> String {
    origin.line.map_or("listed earlier".into(), |line| format!("on line {line}"))
}

fn require_width(table: &Table, row: &Row) -> Result<()> {
    ensure!(
        row.width() <= table.names.len(),
        "the row has {} cells and the header names {}; put quotes around a cell that holds the separator, or name the column",
        row.width(),
        table.names.len()
    );
    Ok(())
}
