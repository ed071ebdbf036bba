//! A comparison for the terminal.

use anyhow::Result;
use onecycle::experiment::{Comparison, Row};
use onecycle::task::Metric;

use super::setting::as_typed;
use crate::cli::output::{self, Table};
use crate::cli::scores;

/// More settings than this would make the table too wide, and get one of their own.
const SETTING_COLUMNS: usize = 3;

pub fn print(comparison: &Comparison) -> Result<()> {
    let rows = &comparison.rows;
    let keys = comparison.setting_keys();
    let are_beside = keys.len() <= SETTING_COLUMNS;
    let beside = if are_beside { &keys[..] } else { &[] };
    let mut metrics = comparison.metric_names();
    let is_whole = results(rows, beside, &metrics).fits();
    metrics.retain(|name| is_whole || is_headline(rows, name));
    results(rows, beside, &metrics).print()?;
    if !are_beside {
        output::line("")?;
        settings(rows, &keys).print()?;
    }
    comparison.notes.iter().try_for_each(output::line)?;
    if !is_whole {
        output::line("the other scores do not fit this window; `compare --out FILE.csv` has all")?;
    }
    Ok(())
}

fn is_headline(rows: &[Row], name: &str) -> bool {
    rows.iter().any(|row| row.headline() == name)
}

fn results(rows: &[Row], keys: &[&str], metrics: &[&str]) -> Table {
    let mut table = Table::default();
    table.column("run", rows.iter().map(|row| format!("{} {}", row.label, row.name)));
    for key in keys {
        table.column(key, rows.iter().map(|row| setting(row, key)));
    }
    if rows.iter().any(|row| row.folds.is_some()) {
        let folds = |row: &Row| row.folds.map(|folds| format!("{}/{folds}", row.runs.len()));
        table.column("folds", rows.iter().map(|row| folds(row).unwrap_or("-".into())));
    }
    for &name in metrics {
        let metric = Metric::named(name);
        table.column(metric, rows.iter().map(|row| score(row, metric)));
        if is_headline(rows, name) {
            let intervals = rows.iter().map(|row| scores::interval(&row.intervals, metric));
            table.column(scores::INTERVAL, intervals);
        }
    }
    table.column("seconds", rows.iter().map(|row| format!("{:.1}", row.seconds)));
    table
}

fn settings(rows: &[Row], keys: &[&str]) -> Table {
    let mut table = Table::default();
    table.column("setting", keys.iter().map(|&key| key.to_owned()));
    for row in rows {
        table.column(&row.label, keys.iter().map(|key| setting(row, key)));
    }
    table
}

fn score(row: &Row, metric: Metric) -> String {
    let Some(mean) = row.metrics.get(metric.name) else { return "-".into() };
    let figures = [mean].into_iter().chain(row.spread.get(metric.name));
    Vec::from_iter(figures.map(|figure| metric.exact_text(figure))).join(" ± ")
}

fn setting(row: &Row, key: &str) -> String {
    row.settings.get(key).map_or("-".into(), as_typed)
}
