//! The person, video or the like that each image is of.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};

use super::paths;
use crate::data::config::{FOLDER, PATH};
use crate::data::files::name_below;
use crate::data::question::{Question, Reading};
use crate::data::source::{Listing, Sheet};
use crate::data::table::{Table, labels, roles};
use crate::data::{DataConfig, Item, Problem, ProblemKind, Source, SplitVersion};

/// A column with fewer values, such as the `study_id` of two trials, yields to a finer one.
const FEW_GROUPS: usize = 5;

/// What a drawn split or folds keep together, where the config does not say.
pub fn recognise(config: &DataConfig, listing: &Listing) -> Result<Option<String>> {
    let version = config.split.version;
    if let Some(sheet) = &listing.sheet {
        let table = sheet.table();
        let columns = candidates(sheet, version);
        if !columns.iter().all(|&finer| lies_within(table, finer, columns[0])) {
            let names = table.list(columns.iter().copied());
            let reading = |&column: &usize| {
                Reading::of(format!("each {} on one side", table.list([column])))
                    .set("split.group", table.names[column].as_str())
            };
            let doubt = format!("{}: {names} could each group the images", table.origin);
            bail!(Question::new(doubt, columns.iter().map(reading)));
        }
    } else if version == SplitVersion::First {
        return Ok(None);
    }
    let name = implied(config, listing);
    // One person's frames can still be split by runs.
    let is_lone_folder = |name: &String| {
        name == FOLDER
            && read(name, config.source, listing)
                .is_ok_and(|all| all.iter().all(|one| *one == all[0]))
    };
    Ok(name.filter(|name| !is_lone_folder(name)))
}

/// What groups the images if the split was not drawn by groups.
pub fn implied(config: &DataConfig, listing: &Listing) -> Option<String> {
    let version = config.split.version;
    let column = listing.sheet.as_ref().and_then(|sheet| {
        candidates(sheet, version).first().map(|&column| sheet.table().names[column].clone())
    });
    column.or(listing.group.map(String::from)).or_else(|| match config.source {
        _ if version == SplitVersion::First => None,
        source => paths::groups(source, &listing.items).map(|_| PATH.into()),
    })
}

/// The column with the fewest values comes first, since it claims the least independence.
fn candidates(sheet: &Sheet, version: SplitVersion) -> Vec<usize> {
    let table = sheet.table();
    let values = |&column: &usize| table.filled(column).collect::<HashSet<_>>().len();
    let is_plain = |&column: &usize| roles::is_plain_group(&table.names[column]);
    let mut columns = roles::groups(table);
    columns.retain(|column| *column != sheet.image && !sheet.targets.columns.contains(column));
    if version == SplitVersion::First {
        columns.retain(is_plain);
    }
    let most = columns.iter().map(values).max().unwrap_or(0);
    columns.retain(|column| is_plain(column) || values(column) >= most.clamp(2, FEW_GROUPS));
    columns.sort_by_cached_key(values);
    columns
}

/// Whether each value of one column occurs with a single value of the other, as a lesion has one
/// patient.
fn lies_within(table: &Table, finer: usize, coarser: usize) -> bool {
    let mut owners = HashMap::new();
    let mut rows = table.rows.iter().filter(|row| !row.cell(finer).is_empty());
    rows.all(|row| *owners.entry(row.cell(finer)).or_insert(row.cell(coarser)) == row.cell(coarser))
}

/// Each item's group, or `None` where it has none.
pub fn read(name: &str, source: Source, listing: &Listing) -> Result<Vec<Option<String>>> {
    let is_column =
        |sheet: &Sheet| ![FOLDER, PATH].contains(&name) || sheet.table().column(name).is_ok();
    if let Some(sheet) = listing.sheet.as_ref().filter(|sheet| is_column(sheet)) {
        // `Ann` and `ann` are one person: joining two groups in error costs less than a leak.
        let group = |cell: &str| (!cell.is_empty()).then(|| labels::tidy(cell).to_lowercase());
        return Ok(sheet.cells(name)?.into_iter().map(group).collect());
    }
    if name == PATH {
        return Ok(paths::groups(source, &listing.items).unwrap_or_default());
    }
    ensure!(
        name == FOLDER,
        "without a table, data.split.group can only be \"{FOLDER}\" or \"{PATH}\""
    );
    let folder =
        |item: &Item| Some(name_below(&listing.root, item.path.parent().unwrap_or(&listing.root)));
    Ok(listing.items.iter().map(folder).collect())
}

/// A split by groups cannot place an image whose person is unknown. A lesion or a case is often
/// numbered only where it has several images.
pub fn blanks(name: &str, groups: &[Option<String>], items: &[Item]) -> Vec<Problem> {
    let cause = format!("column `{name}` is blank, so the image has no group");
    let problem = match name {
        PATH => return Vec::new(),
        _ if roles::is_occasion(name) => ProblemKind::warning,
        _ => ProblemKind::error,
    };
    let blank = groups.iter().zip(items).filter(|(group, _)| group.is_none());
    blank.map(|(_, item)| problem(ProblemKind::BadSplit, &item.origin, &cause)).collect()
}
