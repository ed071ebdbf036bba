//! `onecycle compare`.

mod csv;
mod setting;
mod table;

use std::path::PathBuf;

use anyhow::Result;
use onecycle::data::OwnOutput;
use onecycle::experiment::{Comparison, Row};
use onecycle::progress::Progress;
use onecycle::report::{Chart, Series};
use onecycle::task::Metric;

use super::context::Context;
use super::destination::Destination;
use super::output;

/// A chart has this many colours.
const CURVES: usize = 6;

/// Show runs side by side: their scores, their times and the settings that differ
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle compare
  onecycle compare runs/pets-1 runs/pets-2
  onecycle compare --out runs.csv --plot runs.png")]
pub struct Args {
    /// Runs, or folders of runs [default: every finished run under runs/]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Also write the table to this file, for a spreadsheet
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    /// Also draw the scores of the first six rows, epoch by epoch
    #[arg(long, value_name = "FILE.png")]
    plot: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let sheet = args
        .out
        .map(|out| Destination::of_table(&out, "compare.csv", OwnOutput::Comparison))
        .transpose()?;
    let picture =
        args.plot.map(|plot| Destination::of_picture(&plot, "compare.png")).transpose()?;
    let comparison = Comparison::find(&args.runs, &context.terminal)?;
    if let Some(sheet) = sheet {
        csv::save(sheet.prepare()?, &comparison)?;
        context.terminal.note(&format!("saved {}", sheet.path().display()));
    }
    if let Some(picture) = picture {
        chart(&comparison).png(picture.prepare()?)?;
        context.terminal.note(&format!("drew {}", picture.path().display()));
    }
    print(&comparison, context)
}

pub fn print(comparison: &Comparison, context: &Context) -> Result<()> {
    if context.json { output::json(comparison) } else { table::print(comparison) }
}

fn chart(comparison: &Comparison) -> Chart {
    let metric = Metric::named(comparison.headline());
    let series = |row: &Row| Series {
        name: row.label.clone(),
        points: ((1..).map(f64::from).zip(&row.epochs))
            .filter_map(|(epoch, metrics)| Some((epoch, metrics.get(metric.name)?)))
            .collect(),
    };
    let shown =
        if comparison.rows.len() > CURVES { format!("first {CURVES} ") } else { String::new() };
    Chart {
        title: format!("{} of the table's {shown}rows", metric.title),
        x_label: "epochs trained".into(),
        y_label: metric.to_string(),
        series: comparison.rows.iter().take(CURVES).map(series).collect(),
        ..Chart::default()
    }
}
