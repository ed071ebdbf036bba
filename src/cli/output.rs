//! Results on stdout.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use console::{Alignment, Term, measure_text_width, pad_str};
use onecycle::report::Chart;
use onecycle::run::sheet;
pub use onecycle::shell::quoted;
use serde::Serialize;

use super::terminal::printable;

/// What stands between two columns.
const GAP: &str = "  ";

/// Whoever read stdout has stopped, as `head` does. That ends a command without an error.
#[derive(Debug)]
pub struct Closed;

impl Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("stdout was closed")
    }
}

impl std::error::Error for Closed {}

fn write(print: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match print(&mut io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    write(|out| writeln!(out, "{}", printable(&text.to_string())))
}

/// One line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value)?;
    write(|out| writeln!(out, "{text}"))
}

pub fn csv(cells: &[String]) -> Result<()> {
    write(|out| sheet::write_row(out, cells))
}

pub fn chart(chart: &Chart) -> Result<()> {
    line(chart.text(72, 18).trim_end())
}

/// Aligned columns: the first to the left, and the others, which hold numbers, to the right.
#[derive(Default)]
pub struct Table {
    /// The first is the header.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn column(&mut self, title: impl Display, cells: impl IntoIterator<Item = String>) {
        for (row, cell) in [title.to_string()].into_iter().chain(cells).enumerate() {
            match self.rows.get_mut(row) {
                Some(cells) => cells.push(cell),
                None => self.rows.push(vec![cell]),
            }
        }
    }

    pub fn into_rows(self) -> Vec<Vec<String>> {
        self.rows
    }

    pub fn fits(&self) -> bool {
        fits(&self.widths())
    }

    pub fn print(&self) -> Result<()> {
        let widths = self.widths();
        self.rows.iter().try_for_each(|cells| row(cells, &widths))
    }

    fn widths(&self) -> Vec<usize> {
        let width = |column| {
            let cells = self.rows.iter().filter_map(|row: &Vec<String>| row.get(column));
            cells.map(|cell: &String| measure_text_width(cell)).max().unwrap_or(0)
        };
        (0..self.rows.first().map_or(0, Vec::len)).map(width).collect()
    }
}

/// Prints a [`Table`] that is made row by row.
pub fn table(
    header: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    let header = header.iter().map(|name| name.as_ref().to_owned()).collect();
    Table { rows: [header].into_iter().chain(rows).collect() }.print()
}

/// Whether columns of these widths fit the terminal's window. A file or a pipe takes any width.
pub fn fits(widths: &[usize]) -> bool {
    let needed = widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1);
    Term::stdout().size_checked().is_none_or(|(_, columns)| needed <= columns.into())
}

/// One row of a table whose columns have `widths`.
pub fn row(cells: &[String], widths: &[usize]) -> Result<()> {
    let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, &width))| {
        let side = if column == 0 { Alignment::Left } else { Alignment::Right };
        pad_str(cell, width, side, None)
    });
    line(padded.collect::<Vec<_>>().join(GAP).trim_end())
}

/// A threshold or the like, with at least three significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 | 0.01..1e4 => format!("{value:.4}"),
        1e-4..0.01 => format!("{value:.6}"),
        1e4..1e9 => format!("{value:.0}"),
        _ => format!("{value:.3e}"),
    }
}
