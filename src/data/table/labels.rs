//! Cells that hold labels.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use super::{Table, label_studio, long};

/// One spelling for names that look the same: composed accents, and single spaces.
pub fn tidy(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// The labels of a cell, sorted and distinct. Without a delimiter, the cell is one label.
pub fn read(cell: &str, delimiter: Option<&str>) -> Result<Vec<String>> {
    let mut labels: BTreeSet<_> = match json(cell) {
        Some(json) => label_studio::labels(&json).iter().map(|label| tidy(label)).collect(),
        None => parts(cell, delimiter).into_iter().map(tidy).collect(),
    };
    labels.remove("");
    labels.iter().try_for_each(|label| require_plain(label))?;
    Ok(labels.into_iter().collect())
}

pub fn require_plain(label: &str) -> Result<()> {
    ensure!(!label.is_empty(), "a label has no name");
    ensure!(!label.contains(char::is_control), "the label {label:?} holds a control character");
    Ok(())
}

fn parts<'a>(cell: &'a str, delimiter: Option<&str>) -> Vec<&'a str> {
    let mut parts: Vec<_> = match (python_list(cell), delimiter) {
        (Some(list), _) => elements(list),
        (None, None | Some("")) => vec![cell],
        (None, Some(" ")) => cell.split_whitespace().collect(),
        (None, Some(delimiter)) => cell.split(delimiter).map(str::trim).collect(),
    };
    parts.retain(|part| !part.is_empty());
    parts
}

fn json(cell: &str) -> Option<serde_json::Value> {
    cell.starts_with(['{', '[']).then(|| serde_json::from_str(cell).ok())?
}

/// The inside of `['cat', 'dog']`, which is how pandas saves a column of lists.
fn python_list(cell: &str) -> Option<&str> {
    let inside = cell.strip_prefix('[')?.strip_suffix(']')?;
    inside
        .chars()
        .next()
        .is_none_or(|first| matches!(first, '\'' | '"' | '0'..='9'))
        .then_some(inside)
}

/// A list has commas between its elements, and a NumPy array only spaces.
fn elements(list: &str) -> Vec<&str> {
    let is_gap = |c: char| c == ',' || c.is_whitespace();
    let mut elements = Vec::new();
    let mut rest = list;
    while let Some(first) = rest.chars().next() {
        let (element, after) = match first {
            '\'' | '"' => rest[1..].split_once(first),
            _ => rest.split_once(is_gap),
        }
        .unwrap_or((rest, ""));
        elements.push(element.trim());
        rest = after;
    }
    elements
}

/// Whether a column holds lists, which need no delimiter.
pub fn are_lists(table: &Table, column: usize) -> bool {
    table.mostly(column, |cell| python_list(cell).is_some()) || has_json(table, column)
}

/// Label Studio writes a lone choice as it is, and only several as JSON.
fn has_json(table: &Table, column: usize) -> bool {
    table.filled(column).any(|cell| python_list(cell).is_none() && json(cell).is_some())
}

/// What joins the labels in a column known to hold several: its one punctuation mark, else a
/// space. It is empty where JSON or a row for each label makes one needless.
pub fn delimiter(table: &Table, image: usize, column: usize) -> Result<&'static str> {
    if has_json(table, column) || long::has_row_per_label(table, image, column) {
        return Ok("");
    }
    let cells = || table.filled(column).filter(|cell| python_list(cell).is_none());
    let mut marks = vec!["|", ";", ",", "\n"];
    marks.retain(|mark| cells().any(|cell| cell.contains(mark)));

    // A stray comma must not turn every `horse person` of a table into one label.
    if let [mark] = marks[..] {
        let (marked, others): (Vec<_>, Vec<_>) = cells().partition(|cell| cell.contains(mark));
        let spaced = others.iter().filter(|cell| cell.contains(' ')).count();
        if spaced > marked.len() && Joining::of(others, " ").stands_alone {
            marks.retain(|mark| !mark.trim().is_empty());
            marks.push(" ");
        }
    }
    if let [first, second, ..] = marks[..] {
        let line = |test: &dyn Fn(&str) -> bool| {
            table.rows.iter().find(|row| test(row.cell(column))).and_then(|row| row.line)
        };
        let here = line(&|cell| cell.contains(first)).unwrap_or_default();
        let there = line(&|cell| cell.contains(second) && !cell.contains(first)).unwrap_or(here);
        bail!(
            "{}: labels are joined by {first:?} here and by {second:?} on line {there}; mend the table, or set data.table.delimiter",
            table.origin.at(here)
        );
    }
    Ok(marks.pop().unwrap_or(" "))
}

/// Evidence on whether a delimiter joins labels, as in `cat dog`, or is part of a name, as in
/// `golden retriever`.
pub struct Joining {
    /// Some cell has several parts.
    pub occurs: bool,
    /// Some part is found in different company.
    pub recombines: bool,
    /// Some part of a longer cell is also a cell on its own.
    pub stands_alone: bool,
    /// There are more different cells than different parts.
    pub multiplies: bool,
    /// Some cell has two parts that are each a cell on their own.
    pub combines: bool,
    /// Some part that is a cell on its own comes before another, as no noun in `polar bear` does.
    pub leads: bool,
}

impl Joining {
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a str>, delimiter: &str) -> Self {
        let ordered: BTreeSet<_> =
            cells.into_iter().map(|cell| parts(cell, Some(delimiter))).collect();
        let cells: BTreeSet<BTreeSet<&str>> =
            ordered.iter().map(|parts| parts.iter().copied().collect()).collect();
        let is_cell = |part: &&str| cells.contains(&BTreeSet::from([*part]));
        let distinct = cells.iter().flatten().collect::<BTreeSet<_>>().len();
        let mut joined = cells.iter().filter(|cell| cell.len() > 1).flatten().peekable();
        Self {
            occurs: joined.peek().is_some(),
            recombines: cells.iter().flatten().count() > distinct,
            stands_alone: joined.any(is_cell),
            combines: cells.iter().any(|cell| cell.iter().filter(|part| is_cell(part)).count() > 1),
            leads: ordered.iter().any(|parts| parts.iter().rev().skip(1).any(is_cell)),
            multiplies: cells.len() > distinct,
        }
    }
}
