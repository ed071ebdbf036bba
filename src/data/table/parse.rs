//! From text to rows: finds the separator and the header.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{Row, Table, deeplabcut, header, labels};
use crate::data::Origin;
use crate::data::files::has_image_extension;

const MAX_ROWS: usize = 2_000_000;
pub const MAX_COLUMNS: usize = 25_000;

/// The last wins a tie: commas in a table of semicolons are decimal commas or join labels.
const SEPARATORS: [u8; 4] = *b"|,;\t";

/// How many rows decide the separator, and how far down the header may be.
const TOP: usize = 50;

impl Table {
    /// The lines of `text` end in `\n` alone.
    pub fn parse(text: &str, file: Origin) -> Result<Self> {
        let separator = SEPARATORS
            .into_iter()
            .max_by_key(|&separator| regularity(text, separator))
            .unwrap_or(b',');

        let mut rows = Vec::new();
        for row in read_rows(text, separator) {
            require_within_limits(&file, rows.len(), &row)?;
            ensure!(
                !row.cells.iter().any(|cell| swallowed_rows(cell, separator)),
                "{}: a quote opens here and takes in the lines below; close or remove it",
                Origin { line: row.line, ..file }
            );
            rows.push(row);
        }
        Self::of_rows(file, rows, Some(separator))
    }

    /// Finds the header among `rows`, none of which is blank.
    pub(super) fn of_rows(file: Origin, mut rows: Vec<Row>, separator: Option<u8>) -> Result<Self> {
        ensure!(!rows.is_empty(), "{file} is empty");
        deeplabcut::flatten(&mut rows);
        let at = |row: &Row| Origin { line: row.line, ..file.clone() };
        let header = find_header(&rows).with_context(|| {
            format!(
                "{}: the table has no header; add a first line that names the columns, such as `fname,labels`",
                at(&rows[0])
            )
        })?;
        let origin = at(&rows[header]);
        let names = rows[header].cells().map(String::from).collect();
        rows.drain(..=header);
        Self::new(origin, names, rows, separator)
    }

    pub(super) fn new(
        origin: Origin,
        names: Vec<String>,
        rows: Vec<Row>,
        separator: Option<u8>,
    ) -> Result<Self> {
        ensure!(
            names.len() > 1,
            "{origin}: expected a column of file names and at least one more{}",
            separator.map_or("", |_| ", separated by commas, semicolons or tabs")
        );
        ensure!(!rows.is_empty(), "{origin}: the table has no rows below its header");
        let names = names.iter().map(|name| labels::tidy(name)).collect();
        Ok(Self { origin, names, rows, warning: None, separator })
    }
}

/// `earlier` is the number of rows that precede `row` in `file`.
pub fn require_within_limits(file: &Origin, earlier: usize, row: &Row) -> Result<()> {
    let origin = || Origin { line: row.line, ..file.clone() };
    ensure!(earlier <= MAX_ROWS, "{}: the table passes the limit of {MAX_ROWS} rows", origin());
    ensure!(
        row.cells.len() <= MAX_COLUMNS,
        "{}: the table passes the limit of {MAX_COLUMNS} columns",
        origin()
    );
    Ok(())
}

/// The rows that are not blank.
fn read_rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Reading cannot fail: the text is in memory and is UTF-8, and rows may differ in length.
    let rows = reader.into_records().flatten().filter_map(|cells| {
        // The position lies before the empty lines that the reader passed over.
        let start = cells.position()?;
        let empty_lines =
            text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n');
        Some(Row { line: Some(start.line() as usize + empty_lines.count()), cells })
    });
    rows.filter(|row| row.width() > 0)
}

/// How well `separator` cuts the top rows: whether it gives a header of usual names, then how
/// many rows it cuts into the same number of cells.
fn regularity(text: &str, separator: u8) -> (bool, usize) {
    let mut rows_by_length = BTreeMap::<usize, usize>::new();
    let mut usual_header = false;
    for row in read_rows(text, separator).take(TOP).filter(|row| row.cells.len() > 1) {
        *rows_by_length.entry(row.cells.len()).or_default() += 1;
        usual_header |= usual_names(&row) > 1;
    }
    (usual_header, rows_by_length.into_values().max().unwrap_or(0))
}

/// Finds the row above the first image that is most like a header. Any titles lie above it.
fn find_header(rows: &[Row]) -> Option<usize> {
    let top = &rows[..rows.len().min(TOP)];
    let first_image = top.iter().position(|row| row.cells().any(has_image_extension));
    (0..first_image.unwrap_or(top.len())).max_by_key(|&index| {
        // A tie goes to the row next to the data or, if the data's start is unknown, to the first.
        let distance = first_image.map_or(index, |first| first - index);
        (usual_names(&top[index]), top[index].width(), Reverse(distance))
    })
}

fn usual_names(row: &Row) -> usize {
    row.cells().filter(|cell| header::is_usual(cell)).count()
}

/// Whether a cell's line breaks are really the ends of rows, after a quote that was never closed.
fn swallowed_rows(cell: &str, separator: u8) -> bool {
    let Some((_, below)) = cell.split_once('\n') else {
        return false;
    };
    let separator = char::from(separator);
    let mut rows = below.lines().filter(|line| line.contains(separator));
    rows.any(|line| cell.ends_with('\n') || line.split(separator).any(has_image_extension))
}
