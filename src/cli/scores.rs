//! A validation set's scores as tables.

use anyhow::Result;
use onecycle::task::{Breakdown, Confusion, Intervals, Scores};

use super::output::{self, figure};

/// A confusion matrix with more classes is too wide to read, and only its mistakes are listed.
const MATRIX_CLASSES: usize = 12;
const MISTAKES: usize = 15;

pub const INTERVAL: &str = "95% interval";

/// Each metric and its interval, beside what a model scores that never looks at the image, and
/// then the verdict.
pub fn print_metrics(scores: &Scores) -> Result<()> {
    let mut header =
        ["metric", "model", INTERVAL, &scores.baseline.description].map(String::from).to_vec();
    if let Some(unseen) = &scores.unseen {
        header.extend([format!("on {} images of unseen groups", unseen.images), INTERVAL.into()]);
    }
    let rows = scores.metrics.iter().map(|(name, value)| {
        let baseline = scores.baseline.metrics.get(name).map(figure).unwrap_or_default();
        let mut row = vec![name.into(), figure(value), interval(&scores.intervals, name), baseline];
        if let Some(unseen) = &scores.unseen {
            row.push(unseen.metrics.get(name).map(figure).unwrap_or_default());
            row.push(interval(&unseen.intervals, name));
        }
        row
    });
    output::table(&header, rows)?;
    scores.notes.iter().try_for_each(output::line)?;
    scores.verdicts.iter().try_for_each(|verdict| output::line(format!("verdict: {verdict}")))
}

/// Empty if the metric has none.
pub fn interval(intervals: &Intervals, name: &str) -> String {
    intervals.get(name).map(|ends| ends.map(figure).join(" to ")).unwrap_or_default()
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
    let has_intervals = breakdown.iter().any(|row| row.intervals.get("recall").is_some());
    let rows = breakdown.iter().map(|row| {
        let figures = names.iter().map(|name| row.metrics.get(name).map_or("-".into(), figure));
        [row.name.clone()]
            .into_iter()
            .chain(figures)
            .chain([row.support.to_string()])
            .chain(has_intervals.then(|| interval(&row.intervals, "recall")))
            .collect()
    });
    output::line("")?;
    let last =
        if has_intervals { &["support", "95% interval of recall"][..] } else { &["support"] };
    output::table(&[&[""], &names[..], last].concat(), rows)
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
