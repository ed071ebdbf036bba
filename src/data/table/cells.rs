//! A table's cells, whatever file they came from.

use anyhow::{Result, bail};
use csv::StringRecord;

use super::key;
use crate::data::{Origin, Problem};

/// A header and at least one row.
pub struct Table {
    /// The header's line.
    pub origin: Origin,
    /// A column without a name has an empty one.
    pub names: Vec<String>,
    pub rows: Vec<Row>,
    /// Names the encoding, if that had to be guessed.
    pub warning: Option<Problem>,
    /// `None` for a workbook or JSON, whose numbers no locale has spelt.
    pub(super) separator: Option<u8>,
}

pub struct Row {
    /// `None` in a list of JSON objects.
    pub(super) line: Option<usize>,
    pub(super) cells: StringRecord,
}

impl Row {
    /// The cell is trimmed, and is blank if the row stops short of it.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or("").trim();
        // Quotes survive parsing when a space follows the separator.
        unquote(cell).trim()
    }

    /// The number of cells up to the last that is not blank.
    pub fn width(&self) -> usize {
        (0..self.cells.len())
            .rfind(|&column| !self.cell(column).is_empty())
            .map_or(0, |last| last + 1)
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }
}

impl Table {
    pub fn origin_of(&self, row: &Row) -> Origin {
        Origin { line: row.line, ..self.origin.clone() }
    }

    /// The column called `name`, or else the one whose name differs only in case, spaces and
    /// punctuation.
    pub fn column(&self, name: &str) -> Result<usize> {
        let mut found = self.columns_where(|other| other == name);
        if found.is_empty() {
            let wanted = key(name);
            found = self.columns_where(|other| key(other) == wanted);
        }
        match found[..] {
            [column] => Ok(column),
            [] => bail!(
                "{}: there is no column `{name}`; the columns are {}",
                self.origin,
                self.list(0..self.names.len())
            ),
            _ => bail!(
                "{}: {} columns are called `{name}`; rename all but one",
                self.origin,
                found.len()
            ),
        }
    }

    /// The cells of one column that are not blank.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// Whether more than half of a column's filled cells pass `test`. One typo thus changes no
    /// column's kind, and is reported when its row is read.
    pub fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        const SAMPLE: usize = 2000;
        let cells = self.filled(column).take(SAMPLE);
        cells.map(|cell| if test(cell) { 1 } else { -1 }).sum::<i32>() > 0
    }

    /// The names of `columns`, for a message.
    pub fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        quoted(columns.into_iter().map(|column| &self.names[column]))
    }

    pub(super) fn columns_where(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.names.len()).filter(|&column| test(&self.names[column])).collect()
    }

    pub(super) fn called(&self, keys: &[&str]) -> Vec<usize> {
        self.columns_where(|name| keys.contains(&key(name).as_str()))
    }
}

/// The first few of `names` in backticks, for a message.
pub fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<_> =
        names.by_ref().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

fn unquote(text: &str) -> &str {
    let inner = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).unwrap_or(text)
}
