//! A validation set's scores as tables.

use anyhow::Result;
use onecycle::data::TaskKind;
use onecycle::task::{Breakdown, Confusion, Intervals, Metric, Metrics, Scores, headline};

use super::output::{self, Table};

/// A confusion matrix with more classes is too wide to read, and only its mistakes are listed.
const MATRIX_CLASSES: usize = 12;
const MISTAKES: usize = 15;

pub const INTERVAL: &str = "95% interval";

/// Each metric and its interval, beside what a model scores that never looks at the image, and
/// then the verdict.
pub fn print_metrics(scores: &Scores, kind: TaskKind) -> Result<()> {
    let metrics = || scores.metrics.iter().map(|(name, _)| Metric::named(name));
    let figures = |of: &Metrics| {
        let figure = |metric: Metric| of.get(metric.name).map(|value| metric.exact_text(value));
        Vec::from_iter(metrics().map(|metric| figure(metric).unwrap_or_default()))
    };
    let mut table = Table::default();
    table.column("", metrics().map(|metric| metric.to_string()));
    table.column("model", figures(&scores.metrics));
    table.column(INTERVAL, metrics().map(|metric| interval(&scores.intervals, metric)));
    table.column(&scores.baseline.description, figures(&scores.baseline.metrics));
    if let Some(unseen) = &scores.unseen {
        let title = format!("on {} images of unseen groups", unseen.images);
        table.column(title, figures(&unseen.metrics));
        table.column(INTERVAL, metrics().map(|metric| interval(&unseen.intervals, metric)));
    }
    table.print()?;
    let main = Metric::named(headline(kind));
    output::line(format!("\n{}: {}", main.title, main.meaning))?;
    scores.notes.iter().try_for_each(output::line)?;
    scores.verdicts.iter().try_for_each(|verdict| output::line(format!("verdict: {verdict}")))
}

/// Empty if the metric has none.
pub fn interval(intervals: &Intervals, metric: Metric) -> String {
    let text = |ends: [f64; 2]| ends.map(|end| metric.exact_text(end)).join(" to ");
    intervals.get(metric.name).map(text).unwrap_or_default()
}

pub fn print_details(scores: &Scores) -> Result<()> {
    print_breakdown(&scores.breakdown)?;
    scores.confusion.iter().try_for_each(print_confusion)
}

fn print_breakdown(breakdown: &[Breakdown]) -> Result<()> {
    let Some(fullest) = breakdown.iter().max_by_key(|row| row.metrics.iter().count()) else {
        return Ok(());
    };
    let mut table = Table::default();
    table.column("", breakdown.iter().map(|row| row.name.clone()));
    for (name, _) in fullest.metrics.iter() {
        let metric = Metric::named(name);
        let cell = |row: &Breakdown| row.defined(name).map(|value| metric.exact_text(value));
        table.column(metric, breakdown.iter().map(|row| cell(row).unwrap_or("-".into())));
    }
    table.column("images", breakdown.iter().map(|row| row.support.to_string()));
    let recall = Metric::named("recall");
    if breakdown.iter().any(|row| row.intervals.get(recall.name).is_some()) {
        let intervals = breakdown.iter().map(|row| interval(&row.intervals, recall));
        table.column(format!("{INTERVAL} of {recall}"), intervals);
    }
    output::line("")?;
    table.print()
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
