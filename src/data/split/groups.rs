//! The person, video or the like that each image is of.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::data::files::name_below;
use crate::data::source::{Listing, Sheet};
use crate::data::table::{labels, roles};
use crate::data::{Item, Problem, ProblemKind, Source};

/// The group that is an image's own folder, where no column has this name.
const FOLDER: &str = "folder";

/// The one column that is named like a group, if any.
pub fn column(sheet: &Sheet) -> Result<Option<String>> {
    let (table, mut columns) = (&sheet.table, candidates(sheet));
    ensure!(
        columns.len() < 2,
        "{}: {} could each group the images; choose with data.split.group in a config",
        table.origin,
        table.list(columns)
    );
    Ok(columns.pop().map(|column| table.names[column].clone()))
}

/// What groups the images where nothing was drawn by groups. Of several columns it is the one with
/// the fewest values, which claims the least independence.
pub fn implied(source: Source, listing: &Listing) -> Option<String> {
    let Some(sheet) = &listing.sheet else {
        return (source == Source::Biwi).then(|| FOLDER.into());
    };
    let values = |&column: &usize| sheet.table.filled(column).collect::<HashSet<_>>().len();
    candidates(sheet).into_iter().min_by_key(values).map(|column| sheet.table.names[column].clone())
}

fn candidates(sheet: &Sheet) -> Vec<usize> {
    let mut columns = roles::groups(&sheet.table);
    columns.retain(|column| *column != sheet.image && !sheet.targets.contains(column));
    columns
}

/// Each item's group, or `None` for a blank cell.
pub fn read(name: &str, listing: &Listing) -> Result<Vec<Option<String>>> {
    match &listing.sheet {
        Some(sheet) if name != FOLDER || sheet.table.column(name).is_ok() => {
            // `Ann` and `ann` are one person: joining two groups in error costs less than a leak.
            let group = |cell: &str| (!cell.is_empty()).then(|| labels::tidy(cell).to_lowercase());
            Ok(sheet.cells(name)?.into_iter().map(group).collect())
        }
        _ => {
            ensure!(name == FOLDER, "without a table, data.split.group can only be \"{FOLDER}\"");
            let folder = |item: &Item| {
                Some(name_below(&listing.root, item.path.parent().unwrap_or(&listing.root)))
            };
            Ok(listing.items.iter().map(folder).collect())
        }
    }
}

/// A split by groups cannot place an image that has none.
pub fn blanks(name: &str, groups: &[Option<String>], items: &[Item]) -> Vec<Problem> {
    let cause = format!("column `{name}` is blank, so the image has no group");
    let blank = groups.iter().zip(items).filter(|(group, _)| group.is_none());
    blank.map(|(_, item)| ProblemKind::BadSplit.error(&item.origin, &cause)).collect()
}
