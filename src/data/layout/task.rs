//! The task that a table's columns describe.

use std::collections::BTreeSet;

use anyhow::{Error, Result, anyhow};

use crate::data::table::labels::{self, Joining};
use crate::data::table::roles::{self, Candidates};
use crate::data::table::{Table, number};
use crate::data::{TableConfig, TaskKind};

/// A column with at most this many different whole numbers may hold the codes of classes.
const FEW_CODES: usize = 20;

pub fn recognise(table: &Table, image: usize) -> Result<(TaskKind, TableConfig)> {
    let found = Candidates::of(table, &[image]);
    let all = found.all();
    let points = roles::points(table)?;
    let by_columns = |task| {
        let columns = all.iter().map(|&column| table.names[column].clone()).collect();
        Ok((task, TableConfig { columns, ..TableConfig::default() }))
    };
    match (&found.labels[..], &all[..]) {
        ([], _) if !points.is_empty() => Ok((TaskKind::Points, TableConfig::default())),
        (&[column], _) if points.is_empty() && !looks_measured(table, column) => {
            of_labels(table, column)
        }
        ([], []) => Err(anyhow!(
            "{}: found no labels, points or values among {}; if one of them is the target, name it in a config",
            table.origin,
            table.list(0..table.names.len())
        )),
        ([], _) if all == found.flags => by_columns(TaskKind::MultiLabel),
        ([], &[column]) if found.texts == [column] && !roles::is_amounts(table, column) => {
            of_labels(table, column)
        }
        (_, &[column])
            if !found.labels.is_empty()
                || found.numbers.is_empty()
                || looks_coded(table, column) =>
        {
            Err(two_readings(
                table,
                format!("{} could hold classes or amounts", table.list([column])),
                "task = \"single-label\", or task = \"values\" with plain numbers in the table",
            ))
        }
        ([], _)
            if found.flags.is_empty()
                && all.iter().all(|&column| roles::is_amounts(table, column)) =>
        {
            by_columns(TaskKind::Values)
        }
        _ => Err(two_readings(
            table,
            format!("any of {} could be the target", table.list(all.iter().copied())),
            "the task, and table.labels or table.columns",
        )),
    }
}

fn of_labels(table: &Table, column: usize) -> Result<(TaskKind, TableConfig)> {
    let name = &table.names[column];
    let plural = roles::promises_several_labels(table, column);
    let delimiter = labels::delimiter(table, column)?;
    let joining = Joining::of(table.filled(column), delimiter);
    let joins = match delimiter {
        _ if labels::are_lists(table, column) => Some(true),
        _ if !joining.occurs => Some(false),
        " " => match (joining.stands_alone, joining.multiplies) {
            (true, true) => Some(true),
            (false, false) if !plural || !joining.recombines => Some(false),
            (true, _) | (_, true) if plural => Some(true),
            _ => None,
        },
        // Names such as `tench, Tinca tinca` hold commas too.
        "," if !plural && !joining.recombines => None,
        _ => Some(true),
    };
    let joins = joins.ok_or_else(|| {
        let example =
            table.filled(column).find(|cell| cell.contains(delimiter)).unwrap_or_default();
        let settings = format!(
            "task = \"single-label\", or task = \"multi-label\" and table.delimiter = {delimiter:?}"
        );
        two_readings(
            table,
            format!("`{example}` in `{name}` could be one label or several"),
            &settings,
        )
    })?;

    let settings = TableConfig { labels: Some(name.clone()), ..TableConfig::default() };
    let has_blanks = table.filled(column).count() < table.rows.len();
    Ok(if joins {
        (TaskKind::MultiLabel, TableConfig { delimiter: Some(delimiter.into()), ..settings })
    } else if plural && has_blanks {
        // An empty delimiter keeps `traffic light` whole.
        (
            TaskKind::MultiLabel,
            TableConfig { delimiter: joining.occurs.then(String::new), ..settings },
        )
    } else {
        (TaskKind::SingleLabel, settings)
    })
}

/// Whether a column named like labels holds fractions, or numbers that hardly ever repeat.
fn looks_measured(table: &Table, column: usize) -> bool {
    let distinct = distinct(table, column);
    let is_fraction = |cell: &str| {
        !cell.contains(',') && number::any_reading(cell).is_some_and(|number| number.fract() != 0.0)
    };
    table.mostly(column, is_fraction)
        || (!roles::promises_several_labels(table, column)
            && roles::is_numbers(table, column)
            && distinct > FEW_CODES.max(table.rows.len() / 2))
}

/// Whether a column of numbers holds a few whole ones again and again.
fn looks_coded(table: &Table, column: usize) -> bool {
    !roles::is_quantity(table, column)
        && distinct(table, column) <= FEW_CODES.min(table.rows.len() / 2)
        && table.filled(column).filter_map(number::any_reading).all(|number| number.fract() == 0.0)
}

fn distinct(table: &Table, column: usize) -> usize {
    table.filled(column).collect::<BTreeSet<_>>().len()
}

fn two_readings(table: &Table, doubt: String, settings: &str) -> Error {
    anyhow!(
        "{}: {doubt}; say which in a config for --config, whose [data] section sets {settings}",
        table.origin
    )
}
