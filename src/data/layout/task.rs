//! The task that a table's columns describe.

use anyhow::{Result, bail, ensure};

use crate::data::question::{Question, Reading};
use crate::data::table::flags::{flag, is_minus_one};
use crate::data::table::labels::{self, Joining};
use crate::data::table::roles::{self, Candidates, FEW_CODES};
use crate::data::table::{Table, number, points, readings};
use crate::data::{DataConfig, TaskKind};

/// Sets the task of `config`, and any of its target columns that it does not name.
pub fn recognise(table: &Table, image: usize, config: &mut DataConfig) -> Result<()> {
    if let Some(name) = &config.table.labels {
        return of_labels(table, image, table.column(name)?, config);
    }
    let points = points::columns(table);
    if !config.table.columns.is_empty() {
        let named = config.table.columns.iter().map(|name| table.column(name));
        let named = named.collect::<Result<Vec<_>>>()?;
        let is_blank = |column| table.filled(column).next().is_none();
        config.task = if named.iter().all(|&it| roles::is_flags(table, it) || is_blank(it)) {
            TaskKind::MultiLabel
        } else if points.is_ok_and(|points| named.iter().all(|column| points.contains(column))) {
            TaskKind::Points
        } else {
            TaskKind::Values
        };
        return Ok(());
    }

    let points = points?;
    let found = Candidates::of(table, image, &config.split);
    let all = found.all();
    let task = match (&found.labels[..], &all[..]) {
        ([], _) if !points.is_empty() => {
            config.task = TaskKind::Points;
            return Ok(());
        }
        (&[column], _) if points.is_empty() && !looks_measured(table, column) => {
            return of_labels(table, image, column, config);
        }
        ([], &[column]) if found.flags == [column] && has_three_answers(table, column) => {
            let flags = readings::columns(table, TaskKind::MultiLabel, &[column]);
            bail!(classes_or_amounts(table, column).or(flags))
        }
        ([], [_, ..]) if all == found.flags => TaskKind::MultiLabel,
        ([], &[column]) if found.texts == [column] && !roles::is_amounts(table, column) => {
            return of_labels(table, image, column, config);
        }
        (_, &[column])
            if !found.labels.is_empty()
                || found.numbers.is_empty()
                || roles::looks_coded(table, column) =>
        {
            bail!(classes_or_amounts(table, column))
        }
        ([], [_, ..])
            if found.flags.is_empty() && all.iter().all(|&it| roles::is_amounts(table, it)) =>
        {
            readings::require_amounts(table, &all)?;
            TaskKind::Values
        }
        _ => bail!(readings::any_of(table, &found, None)?),
    };
    config.task = task;
    config.table.columns = all.iter().map(|&column| table.names[column].clone()).collect();
    Ok(())
}

fn classes_or_amounts(table: &Table, column: usize) -> Question {
    let doubt = format!("{}: {} could hold classes or amounts", table.origin, table.list([column]));
    let amounts = readings::columns(table, TaskKind::Values, &[column]);
    Question::new(doubt, [readings::classes(table, column), amounts])
}

/// Whether a column of 0 and 1 has -1 too.
fn has_three_answers(table: &Table, column: usize) -> bool {
    table.filled(column).any(is_minus_one) && table.filled(column).any(|it| flag(it) == Some(false))
}

fn of_labels(table: &Table, image: usize, column: usize, config: &mut DataConfig) -> Result<()> {
    let name = &table.names[column];
    config.table.labels.get_or_insert_with(|| name.clone());
    config.task = TaskKind::MultiLabel;
    if config.table.delimiter.is_some() {
        return Ok(());
    }
    let plural = roles::promises_several_labels(table, column);
    let delimiter = labels::delimiter(table, image, column)?;
    let joining = Joining::of(table.filled(column), delimiter);
    let joins = match delimiter {
        _ if labels::are_lists(table, column) => {
            let has_fraction =
                |cell: &str| labels::read(cell, None).iter().flatten().any(|it| is_fraction(it));
            ensure!(
                !table.mostly(column, has_fraction),
                "{}: `{name}` holds lists of numbers; give each value or coordinate a column of its own",
                table.origin
            );
            Some(true)
        }
        "" => Some(true),
        _ if !joining.occurs => Some(false),
        " " => match (joining.stands_alone, joining.multiplies) {
            // `polar bear` is one label if `bear` and `fox` occur alone but `bear fox` never does.
            (true, _) if !joining.combines && !(plural && joining.leads) => None,
            (true, true) => Some(true),
            (false, false) if !plural || !joining.recombines => Some(false),
            (true, _) | (_, true) if plural => Some(true),
            _ => None,
        },
        // Names such as `tench, Tinca tinca` hold commas too.
        "," if !plural && !joining.recombines => None,
        _ => Some(true),
    };
    let Some(joins) = joins else {
        let example = table.filled(column).find(|it| it.contains(delimiter)).unwrap_or_default();
        let doubt =
            format!("{}: `{example}` in `{name}` could be one label or several", table.origin);
        let several =
            Reading::of("several").set("task", "multi-label").set("table.labels", name.as_str());
        let several = several.set("table.delimiter", delimiter);
        bail!(Question::new(doubt, [readings::classes(table, column), several]));
    };

    let has_blanks = table.filled(column).count() < table.rows.len();
    if joins {
        config.table.delimiter = Some(delimiter.into());
    } else if plural && has_blanks {
        // An empty delimiter keeps `traffic light` whole.
        config.table.delimiter = joining.occurs.then(String::new);
    } else {
        config.task = TaskKind::SingleLabel;
    }
    Ok(())
}

fn is_fraction(cell: &str) -> bool {
    !cell.contains(',') && number::any_reading(cell).is_some_and(|number| number.fract() != 0.0)
}

/// Whether a column named like labels holds fractions, or numbers that hardly ever repeat.
fn looks_measured(table: &Table, column: usize) -> bool {
    table.mostly(column, is_fraction)
        || (!roles::promises_several_labels(table, column)
            && roles::is_numbers(table, column)
            && roles::distinct(table, column) > FEW_CODES.max(table.rows.len() / 2))
}
