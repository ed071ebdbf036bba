//! A validation set's scores as tables.

use anyhow::Result;
use onecycle::task::{Breakdown, Confusion, Scores};

use super::output::{self, figure};

/// A confusion matrix with more classes is too wide to read, and only its mistakes are listed.
const MATRIX_CLASSES: usize = 12;
const MISTAKES: usize = 15;

/// Each metric and its interval, beside what a model scores that never looks at the image.
pub fn print_metrics(scores: &Scores) -> Result<()> {
    let rows = scores.metrics.iter().map(|(name, value)| {
        let interval = scores.intervals.get(name).map(|ends| ends.map(figure).join(" to "));
        let baseline = scores.baseline.metrics.get(name).map(figure);
        vec![name.into(), figure(value), interval.unwrap_or_default(), baseline.unwrap_or_default()]
    });
    output::table(&["metric", "model", "95% interval", &scores.baseline.description], rows)?;
    scores.notes.iter().try_for_each(output::line)
}

pub fn print_details(scores: &Scores) -> Result<()> {
    print_breakdown(&scores.breakdown)?;
    scores.confusion.iter().try_for_each(print_confusion)
}

fn print_breakdown(breakdown: &[Breakdown]) -> Result<()> {
    let Some(fullest) = breakdown.iter().max_by_key(|row| row.metrics.iter().count()) else {
        return Ok(());
    };
    let names: Vec<_> = fullest.metrics.iter().map(|(name, _)| name).collect();
    let rows = breakdown.iter().map(|row| {
        let figures = names.iter().map(|name| row.metrics.get(name).map_or("-".into(), figure));
        [row.name.clone()].into_iter().chain(figures).chain([row.support.to_string()]).collect()
    });
    output::line("")?;
    output::table(&[&[""], &names[..], &["support"]].concat(), rows)
}

fn print_confusion(confusion: &Confusion) -> Result<()> {
    output::line("")?;
    let classes = confusion.classes();
    if classes.len() > MATRIX_CLASSES {
        let rows =
            (confusion.mistakes().into_iter().take(MISTAKES)).map(|(actual, predicted, count)| {
                vec![actual.into(), predicted.into(), count.to_string()]
            });
        return output::table(&["actual", "mistaken for", "images"], rows);
    }
    let rows = classes.iter().map(|&actual| {
        let counts = classes.iter().map(|predicted| confusion.count(actual, predicted).to_string());
        [actual.to_owned()].into_iter().chain(counts).collect()
    });
    output::table(&[&["actual \\ predicted"], &classes[..]].concat(), rows)
}
