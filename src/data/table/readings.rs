//! The questions to ask where a table's columns allow several tasks.

use anyhow::{Result, bail};

use super::roles::{self, Candidates};
use super::{Table, points};
use crate::data::TaskKind;
use crate::data::question::{Question, Reading};

/// At most this many readings are offered.
const OFFERED: usize = 12;

pub fn classes(table: &Table, column: usize) -> Reading {
    let reading = Reading::of(format!("the classes in {}", table.list([column])));
    reading.set("task", "single-label").set("table.labels", table.names[column].as_str())
}

/// `task` on `columns`, which are not one column of labels.
pub fn columns(table: &Table, task: TaskKind, columns: &[usize]) -> Reading {
    let what = match task {
        TaskKind::Values => "amounts",
        TaskKind::Points => "points",
        _ => "0/1 labels",
    };
    let names: Vec<_> = columns.iter().map(|&column| table.names[column].as_str()).collect();
    Reading::of(format!("the {what} in {}", table.list(columns.iter().copied())))
        .set("task", task.to_string())
        .set("table.columns", names)
}

/// Each way to take a target from the `found` columns that suits `task`.
pub fn any_of(table: &Table, found: &Candidates, task: Option<TaskKind>) -> Result<Question> {
    let suits = |tasks: &[TaskKind]| task.is_none_or(|task| tasks.contains(&task));
    let points = points::columns(table)?;
    let mut numbers = found.numbers.clone();
    numbers.retain(|column| !points.contains(column));

    let mut readings = Vec::new();
    if !points.is_empty() && suits(&[TaskKind::Points]) {
        readings.push(Reading::of("the points").set("task", "points"));
    }
    if suits(&[TaskKind::SingleLabel, TaskKind::MultiLabel]) {
        if !found.flags.is_empty() {
            readings.push(columns(table, task.unwrap_or(TaskKind::MultiLabel), &found.flags));
        }
        let coded = numbers.iter().filter(|&&column| roles::looks_coded(table, column));
        readings.extend(found.labels.iter().chain(&found.texts).chain(coded).map(|&column| {
            Reading::of(format!("the labels in {}", table.list([column])))
                .set("table.labels", table.names[column].as_str())
        }));
    }
    if suits(&[TaskKind::Values]) {
        readings.extend(numbers.iter().map(|&it| columns(table, TaskKind::Values, &[it])));
    }
    if readings.is_empty() {
        bail!(
            "{}: found no {} among {}; name the target with data.table.labels or data.table.columns",
            table.origin,
            task.map_or("labels, points or values".into(), |task| format!("{task} target")),
            table.list(0..table.names.len())
        );
    }
    readings.truncate(OFFERED);
    let doubt = format!("{}: any of {} could be the target", table.origin, table.list(found.all()));
    Ok(Question::new(doubt, readings))
}

/// Refuses to take `all` for values unasked, if some of them only describe the row or its file.
pub fn require_amounts(table: &Table, all: &[usize]) -> Result<()> {
    let (doubtful, sure): (Vec<_>, Vec<_>) =
        all.iter().partition(|&&column| roles::is_doubtful_amount(table, column));
    if doubtful.is_empty() || sure.is_empty() {
        return Ok(());
    }
    let doubt = format!(
        "{}: {} may be an id, a class or the image's size, and no amount to learn",
        table.origin,
        table.list(doubtful.iter().copied())
    );
    let amounts = [&sure[..], all].map(|chosen| columns(table, TaskKind::Values, chosen));
    let coded = doubtful.into_iter().filter(|&column| roles::is_class_name(table, column));
    bail!(Question::new(doubt, amounts.into_iter().chain(coded.map(|it| classes(table, it)))))
}
