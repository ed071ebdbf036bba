//! DeepLabCut's `CollectedData_*.csv`. Its header has a row each for the scorer, perhaps the
//! individuals, the body parts and the axes, and newer versions spread a path over three cells.

use std::path::Path;

use super::Row;
use crate::data::files::{file_name, has_extension};

/// How far down the row of axes may be.
const TOP: usize = 50;

pub fn is_table(file: &Path) -> bool {
    file_name(file).starts_with("CollectedData") && has_extension(file, &["csv"])
}

/// Gives such `rows` a plain header and one cell for each path, and leaves any others alone.
pub fn flatten(rows: &mut Vec<Row>) {
    let titled =
        |title: &str| rows.iter().take(TOP).position(|row| row.cell(0).eq_ignore_ascii_case(title));
    let (Some(parts), Some(axes)) = (titled("bodyparts"), titled("coords")) else { return };
    let levels: Vec<_> = titled("individuals").into_iter().chain([parts, axes]).collect();
    let width = rows[axes].width();
    let first = (1..width).find(|&column| !rows[axes].cell(column).is_empty()).unwrap_or(width);

    // A workbook merges equal neighbours, which leaves all but the first blank.
    let title = |row: &Row, column: usize| {
        let mut cells = (first..=column).rev().map(|column| row.cell(column));
        cells.find(|cell| !cell.is_empty()).unwrap_or_default().to_owned()
    };
    let name = |column| {
        levels.iter().map(|&level| title(&rows[level], column)).collect::<Vec<_>>().join("_")
    };
    let names = ["fname".to_owned()].into_iter().chain((first..width).map(name));
    let header = Row { line: rows[axes].line, cells: names.collect() };
    rows.splice(..=axes, [header]);
    for row in &mut rows[1..] {
        let path = row.cells().take(first).collect::<Vec<_>>().join("/");
        row.cells = [path.as_str()].into_iter().chain(row.cells().skip(first)).collect();
    }
}
