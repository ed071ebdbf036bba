//! `onecycle compare`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use onecycle::experiment::{Comparison, Row};
use onecycle::progress::Progress;
use onecycle::report::{Chart, Series};
use toml::Value;

use super::output::{self, figure};
use super::{Context, scores};

/// More settings than this would make the table too wide, and get one of their own.
const SETTING_COLUMNS: usize = 3;
/// A chart has this many colours.
const CURVES: usize = 6;

/// Show runs side by side: their metrics, their times and the settings that differ
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle compare
  onecycle compare runs/pets-1 runs/pets-2")]
pub struct Args {
    /// Runs, or folders of runs [default: every finished run under runs/]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let comparison = Comparison::find(&args.runs, &context.terminal)?;
    draw(&comparison, &comparison.output_folder, context);
    print(&comparison, context)
}

/// Writes `compare.png`. The table matters more, so a failure is only a warning.
pub fn draw(comparison: &Comparison, folder: &Path, context: &Context) {
    let picture = folder.join("compare.png");
    context.terminal.note(&match chart(comparison).png(&picture) {
        Ok(()) => format!("drew {}", picture.display()),
        Err(error) => format!("warning: {error:#}"),
    });
}

pub fn print(comparison: &Comparison, context: &Context) -> Result<()> {
    if context.json {
        return output::json(comparison);
    }
    let rows = &comparison.rows;
    let keys: BTreeSet<_> = rows.iter().flat_map(|row| row.settings.keys()).collect();
    let keys: Vec<_> = keys.into_iter().map(String::as_str).collect();
    if keys.len() <= SETTING_COLUMNS {
        print_results(rows, &keys)?;
    } else {
        print_results(rows, &[])?;
        print_settings(rows, &keys)?;
    }
    comparison.notes.iter().try_for_each(output::line)
}

fn print_results(rows: &[Row], keys: &[&str]) -> Result<()> {
    let mut metrics = Vec::new();
    for (name, _) in rows.iter().flat_map(|row| row.metrics.iter()) {
        if !metrics.contains(&name) {
            metrics.push(name);
        }
    }
    let is_headline = |name: &str| rows.iter().any(|row| row.headline() == name);
    let has_folds = rows.iter().any(|row| row.folds.is_some());
    let cells = rows.iter().map(|row| {
        let folds = row.folds.map_or("-".into(), |folds| format!("{}/{folds}", row.runs.len()));
        [format!("{} {}", row.label, row.name)]
            .into_iter()
            .chain(keys.iter().map(|key| setting(row, key)))
            .chain(has_folds.then_some(folds))
            .chain(metrics.iter().flat_map(|name| {
                let interval = is_headline(name).then(|| scores::interval(&row.intervals, name));
                [metric(row, name)].into_iter().chain(interval)
            }))
            .chain([format!("{:.1}", row.seconds)])
            .collect()
    });
    let folds = if has_folds { &["folds"][..] } else { &[] };
    let titles = metrics
        .iter()
        .flat_map(|&name| [name].into_iter().chain(is_headline(name).then_some(scores::INTERVAL)));
    let titles: Vec<_> = titles.collect();
    output::table(&[&["run"], keys, folds, &titles, &["seconds"]].concat(), cells)
}

fn print_settings(rows: &[Row], keys: &[&str]) -> Result<()> {
    let header: Vec<_> =
        ["setting"].into_iter().chain(rows.iter().map(|row| row.label.as_str())).collect();
    let cells = keys.iter().map(|&key| {
        [key.to_owned()].into_iter().chain(rows.iter().map(|row| setting(row, key))).collect()
    });
    output::line("")?;
    output::table(&header, cells)
}

fn metric(row: &Row, name: &str) -> String {
    match (row.metrics.get(name), row.spread.get(name)) {
        (Some(mean), Some(spread)) if mean.abs() >= 0.01 && spread < 0.01 => {
            format!("{} ± {spread:.4}", figure(mean))
        }
        (Some(mean), Some(spread)) => format!("{} ± {}", figure(mean), figure(spread)),
        (mean, _) => mean.map_or("-".into(), figure),
    }
}

fn setting(row: &Row, key: &str) -> String {
    row.settings.get(key).map_or("-".into(), as_typed)
}

/// As `--set` takes it.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) if !text.trim().is_empty() => text.clone(),
        // Six digits, since a rate between two others has rounding in its last.
        Value::Float(number) => match format!("{number:.5e}").parse::<f64>().unwrap_or(*number) {
            small if small != 0.0 && small.abs() < 1e-3 => format!("{small:e}"),
            number => number.to_string(),
        },
        // One rate stands for all layer groups.
        Value::Array(list)
            if list.len() > 1 && list.iter().all(|one| one.is_float() && *one == list[0]) =>
        {
            as_typed(&list[0])
        }
        Value::Array(list) => {
            format!("[{}]", list.iter().map(as_typed).collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

fn chart(comparison: &Comparison) -> Chart {
    let name = comparison.headline();
    let series = |row: &Row| Series {
        name: row.label.clone(),
        points: ((1..).map(f64::from).zip(&row.epochs))
            .filter_map(|(epoch, metrics)| Some((epoch, metrics.get(name)?)))
            .collect(),
    };
    let shown =
        if comparison.rows.len() > CURVES { format!("first {CURVES} ") } else { String::new() };
    Chart {
        title: format!("{name} of the table's {shown}rows"),
        x_label: "epochs trained".into(),
        y_label: name.into(),
        series: comparison.rows.iter().take(CURVES).map(series).collect(),
        ..Chart::default()
    }
}
