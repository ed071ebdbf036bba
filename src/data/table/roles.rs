//! Which column plays which part, where the config does not say.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::flags::is_minus_one;
use super::header::{self, is_word_with};
use super::{Table, flag, key, number, outputs, points, words};
use crate::data::SplitConfig;
use crate::data::files::has_image_extension;
use crate::data::side::Side;

/// If fewer than one image in this many has rows that differ, those rows are mistakes.
pub(super) const ONE_IN: usize = 10;

/// A column with at most this many different whole numbers may hold the codes of classes.
pub const FEW_CODES: usize = 20;

/// The column of file names: the one whose cells look like them, else the one named like it.
pub fn image(table: &Table) -> Result<usize> {
    let all = 0..table.names.len();
    let files: Vec<_> = all
        .clone()
        .filter(|&column| table.mostly(column, |cell| has_image_extension(cell)))
        .collect();
    let named = |columns: &[usize]| {
        header::IMAGE.iter().find_map(|name| {
            columns.iter().copied().find(|&column| key(&table.names[column]) == *name)
        })
    };
    let column = match files[..] {
        [column] => Some(column),
        [] => named(&all.clone().collect::<Vec<_>>()),
        _ => named(&files),
    };
    column.with_context(|| {
        format!("{}: cannot tell which of {} holds the file names; call it `fname`, or set data.table.image", table.origin, table.list(all))
    })
}

/// The side that `cell` gives its image in the split's column `name`.
pub fn side(name: &str, cell: &str) -> Option<Side> {
    let Some(is_set) = flag(cell) else { return Some(Side::within(cell)?.0) };
    Some(match (Side::within(key(name).trim_start_matches("is")), is_set) {
        (Some((Side::Train, _)), false) => Side::Valid,
        (Some((side, _)), true) => side,
        (None, true) => Side::Valid,
        (_, false) => Side::Train,
    })
}

/// The columns that say which side each image is on.
pub fn splits(table: &Table) -> Vec<usize> {
    let names_sides = |&column: &usize| {
        let name = &table.names[column];
        let has = |side| table.filled(column).any(|cell| Side::named(cell) == Some(side));
        // Beside other 0/1 labels, a `train` is a vehicle.
        let has_other_target = || {
            !table.called(&[header::LABEL, header::LABELS].concat()).is_empty()
                || points::columns(table).is_ok_and(|points| !points.is_empty())
        };
        if key(name) == "train" && is_flags(table, column) && has_other_target() {
            return true;
        }
        if header::PERHAPS_SPLIT.contains(&key(name).as_str()) {
            let flags = Side::named(name).is_some() && is_flags(table, column);
            return flags || has(Side::Train) || has(Side::Valid) || has(Side::Test);
        }
        // Under any other name, a `train` may be a vehicle.
        table.filled(column).all(|cell| Side::within(cell).is_some())
            && has(Side::Train)
            && table.filled(column).any(|cell| side(name, cell) != Some(Side::Train))
    };
    let mut columns = table.called(header::SPLIT);
    if columns.is_empty() {
        columns.extend((0..table.names.len()).find(names_sides));
    }
    columns
}

/// The columns that name a person, a video or the like. A 0/1 column `person` is a label instead.
pub fn groups(table: &Table) -> Vec<usize> {
    let mut columns =
        table.columns_where(|name| is_plain_group(name) || is_occasion(name) || is_subject(name));
    columns.retain(|&column| {
        !table.filled(column).all(|cell| flag(cell).is_some() || is_minus_one(cell))
    });
    columns
}

pub fn is_plain_group(name: &str) -> bool {
    header::PLAIN_GROUP.contains(&key(name).trim_end_matches("id"))
}

/// Matches names such as `lesion_id` or `StudyInstanceUID`.
pub fn is_occasion(name: &str) -> bool {
    !is_plain_group(name) && is_word_with(name, header::OCCASION, header::IDENTIFIER)
}

/// Matches names such as `participant` or `PatientName`.
fn is_subject(name: &str) -> bool {
    is_word_with(name, header::SUBJECT, &[header::IDENTIFIER, &["", "name"]].concat())
}

/// Whether a number after `word`, in a file's or a folder's name, is that of a group.
pub fn is_group_word(word: &str) -> bool {
    is_subject(word) || is_occasion(word) || header::OCCASION.contains(&key(word).as_str())
}

/// The column that says whether a row's label is on its image, as Open Images' `Confidence` does.
pub fn presence(table: &Table, image: usize) -> Option<usize> {
    let is_presence = |&column: &usize| {
        let has_zero = || table.filled(column).any(|cell| flag(cell) == Some(false));
        // Other confidences beside a 0 are then refused row by row, rather than taken for a 1.
        is_flags(table, column) || (key(&table.names[column]).starts_with("conf") && has_zero())
    };
    let presence = table.called(header::PRESENCE).into_iter().find(is_presence)?;
    let images = distinct(table, image);
    let varies = |column: usize| {
        let pairs = table.rows.iter().map(|row| [image, column].map(|it| row.cell(it)));
        ONE_IN * (pairs.collect::<HashSet<_>>().len().saturating_sub(images)) >= images
    };
    let is_of_labels = |&column: &usize| {
        column != presence && (is_class_name(table, column) || !is_numbers(table, column))
    };
    (0..table.names.len()).filter(is_of_labels).any(varies).then_some(presence)
}

/// The columns that could be targets, by what they hold.
#[derive(Default)]
pub struct Candidates {
    /// These are named like a column of labels, whatever they hold.
    pub labels: Vec<usize>,
    pub flags: Vec<usize>,
    pub numbers: Vec<usize>,
    pub texts: Vec<usize>,
}

impl Candidates {
    pub fn of(table: &Table, image: usize, split: &SplitConfig) -> Self {
        let taken = split.column.iter().chain(&split.group);
        let taken: Vec<_> = taken.filter_map(|name| table.column(name).ok()).collect();
        let parts = [splits(table), Vec::from_iter(presence(table, image))].concat();
        let mut columns: Vec<_> = (0..table.names.len()).collect();
        columns.retain(|&column| {
            column != image
                && !taken.contains(&column)
                && !parts.contains(&column)
                && !is_bookkeeping(table, column)
        });
        let groups = groups(table);
        if columns.iter().any(|column| !groups.contains(column)) {
            columns.retain(|column| !groups.contains(column));
        }

        let labels = [table.called(header::LABELS), table.called(header::LABEL)].concat();
        let mut candidates = Self::default();
        for column in columns {
            let kind = if labels.contains(&column) {
                &mut candidates.labels
            } else if is_flags(table, column) {
                &mut candidates.flags
            } else if is_numbers(table, column) {
                &mut candidates.numbers
            } else {
                &mut candidates.texts
            };
            kind.push(column);
        }
        candidates
    }

    /// The columns come in the table's order.
    pub fn all(&self) -> Vec<usize> {
        let mut all = [&self.labels[..], &self.flags, &self.numbers, &self.texts].concat();
        all.sort_unstable();
        all
    }
}

pub fn promises_several_labels(table: &Table, column: usize) -> bool {
    header::LABELS.contains(&key(&table.names[column]).as_str())
}

pub fn is_quantity(table: &Table, column: usize) -> bool {
    let key = key(&table.names[column]);
    header::QUANTITY.iter().any(|name| key.starts_with(name) || key.ends_with(name))
}

pub fn is_class_name(table: &Table, column: usize) -> bool {
    words(&table.names[column]).iter().any(|word| header::CLASS.contains(&word.as_str()))
}

pub fn distinct(table: &Table, column: usize) -> usize {
    table.filled(column).collect::<HashSet<_>>().len()
}

/// Whether a column holds whole numbers that repeat, or that its name calls classes or ids.
pub fn looks_coded(table: &Table, column: usize) -> bool {
    let distinct = distinct(table, column);
    let mut numbers = table.filled(column).filter_map(number::any_reading);
    let is_suggestive = is_class_name(table, column)
        || is_id_name(table, column)
        || 2 * distinct <= table.rows.len()
        // Classes count from 0 or 1, and leave few numbers out.
        || (distinct > FEW_CODES && numbers.all(|it| (0.0..=1.25 * distinct as f64).contains(&it)));
    is_suggestive && !is_quantity(table, column) && is_whole(table, column)
}

/// Whether a column of numbers may only describe the row or its file.
pub fn is_doubtful_amount(table: &Table, column: usize) -> bool {
    /// Fewer rows than this may count upwards by chance.
    const ROWS: usize = 8;
    let numbers = || table.filled(column).filter_map(number::any_reading);
    let counts_rows = table.rows.len() >= ROWS
        && !is_quantity(table, column)
        && numbers().zip(numbers().skip(1)).all(|(one, next)| next > one);
    let name = &table.names[column];
    let is_suggestive =
        words(name).into_iter().chain([key(name)]).any(|it| header::SIZE.contains(&&*it))
            || is_class_name(table, column)
            || is_id_name(table, column);
    (is_suggestive || counts_rows) && is_whole(table, column)
}

fn is_id_name(table: &Table, column: usize) -> bool {
    const ENDINGS: &[&str] = &["id", "uid", "idx", "index", "no", "nr", "key"];
    words(&table.names[column]).last().is_some_and(|word| ENDINGS.contains(&word.as_str()))
}

fn is_whole(table: &Table, column: usize) -> bool {
    table.filled(column).filter_map(number::any_reading).all(|number| number.fract() == 0.0)
}

pub fn is_numbers(table: &Table, column: usize) -> bool {
    table.mostly(column, |cell| number::any_reading(cell).is_some())
}

/// Whether a column holds numbers, even if they are written as `12.5 kg`, `$300` or `40%`.
pub fn is_amounts(table: &Table, column: usize) -> bool {
    table.mostly(column, |cell| {
        let amount = cell
            .trim_start_matches(|c: char| !c.is_alphanumeric())
            .trim_end_matches(|c: char| !c.is_ascii_digit());
        number::any_reading(amount).is_some()
    })
}

fn is_bookkeeping(table: &Table, column: usize) -> bool {
    let name = table.names[column].as_str();
    let key = key(name);
    matches!(name, "" | "#")
        || header::INDEX.contains(&key.as_str())
        || header::EXPORTED.contains(&key.as_str())
        || (header::REMARKS.contains(&key.as_str()) && !is_flags(table, column))
        || table.filled(column).next().is_none()
        || outputs::is_remark(&table.names, column)
}

/// Whether a column says yes or no. Any other cells must be typos: a number makes it a column of
/// counts, and `M` beside `F` alone makes it one of classes.
pub fn is_flags(table: &Table, column: usize) -> bool {
    let has = |value| table.filled(column).any(|cell| flag(cell) == Some(value));
    let has_both = has(true) && has(false);
    let is_answer = |cell: &str| flag(cell).is_some() || is_minus_one(cell);
    let is_typo = |cell: &str| {
        number::any_reading(cell).is_none() && (has_both || !cell.contains(char::is_alphabetic))
    };
    table.mostly(column, is_answer)
        && table.filled(column).all(|cell| is_answer(cell) || is_typo(cell))
}
