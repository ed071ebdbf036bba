//! A comparison for a spreadsheet: one number a cell, under the names that JSON has.

use std::path::Path;

use anyhow::Result;
use onecycle::experiment::{Comparison, Row};
use onecycle::run::sheet;

use super::setting::as_typed;
use crate::cli::output::Table;

pub fn save(path: &Path, comparison: &Comparison) -> Result<()> {
    let rows = &comparison.rows;
    let mut table = Table::default();
    table.column("run", rows.iter().map(|row| row.name.clone()));
    table.column("set", rows.iter().map(|row| row.set.to_string()));
    table.column("rank", rows.iter().map(|row| cell(row.rank)));
    for key in comparison.setting_keys() {
        table.column(key, rows.iter().map(|row| cell(row.settings.get(key).map(as_typed))));
    }
    let mut add = |name: &str, number: &dyn Fn(&Row) -> Option<f64>| {
        if rows.iter().any(|row| number(row).is_some()) {
            table.column(name, rows.iter().map(|row| cell(number(row))));
        }
    };
    add("folds", &|row| row.folds.map(|_| row.runs.len() as f64));
    for name in comparison.metric_names() {
        add(name, &|row| row.metrics.get(name));
        add(&format!("{name}_low"), &|row| Some(row.intervals.get(name)?[0]));
        add(&format!("{name}_high"), &|row| Some(row.intervals.get(name)?[1]));
        add(&format!("{name}_sd"), &|row| row.spread.get(name));
    }
    add("seconds", &|row| Some(row.seconds));
    sheet::save(path, table.into_rows())
}

fn cell(value: Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}
