//! JSON records as a table: one on each line, as in `metadata.jsonl`, or all in one list.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::label_studio::{self, Record};
use super::parse::require_within_limits;
use super::{Row, Table};
use crate::data::{Origin, read_text};

/// At most this many problems are listed for a file of lines.
const SHOWN: usize = 100;

pub fn read(path: &Path) -> Result<Table> {
    let text = read_text(path)?;
    let file = Origin::file(path);
    let mut columns = Columns::default();
    let mut rows = Vec::new();
    let mut add = |line: Option<usize>, record: Record| {
        label_studio::flattened(record).into_iter().try_for_each(|record| {
            let row = columns.row(line, record);
            require_within_limits(&file, rows.len(), &row).map(|()| rows.push(row))
        })
    };
    if text.trim_start().starts_with('[') {
        let records: Vec<Record> = serde_json::from_str(&text)
            .with_context(|| format!("{file} is not a list of JSON objects"))?;
        records.into_iter().try_for_each(|record| add(None, record))?;
    } else {
        let mut faults = Vec::new();
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            match serde_json::from_str(text) {
                Ok(record) => add(Some(line), record)?,
                Err(_) if faults.len() == SHOWN => break,
                Err(_) => faults.push(format!("{}: expected one JSON object", file.at(line))),
            }
        }
        ensure!(faults.is_empty(), faults.join("\n"));
    }
    Table::new(file, columns.names, rows, None)
}

/// The keys of the records so far, in the order of their first use.
#[derive(Default)]
struct Columns {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Columns {
    fn row(&mut self, line: Option<usize>, record: Record) -> Row {
        let mut cells = Vec::new();
        for (name, value) in record {
            let column = *self.places.entry(name).or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            });
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] = match value {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            };
        }
        Row { line, cells: cells.into() }
    }
}
