//! `onecycle lr-find`.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::progress::Progress;
use onecycle::report::{Chart, Mark, Series};
use onecycle::train::RateCurve;

use super::context::Context;
use super::data_args::ConfigArgs;
use super::destination::Destination;
use super::output;

/// Train briefly at rising learning rates, and suggest one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle lr-find --config pascal")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// The file to draw the curve in [default: lr-find.png]
    #[arg(long, value_name = "FILE.png")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let experiment = args.config.load(context)?;
    let picture = Destination::beside_data(args.out.as_deref(), "lr-find.png", &experiment)?;
    let found = experiment.find_rate(&context.compute()?, &context.terminal)?;
    let chart = chart(&found);
    if context.json {
        output::json(&found)?;
    } else {
        output::chart(&chart)?;
        let rows = suggestions(&found).map(|(name, rate)| vec![name.into(), format!("{rate:.2e}")]);
        output::table(&["suggestion", "learning rate"], rows)?;
        let key = experiment.config.train.key_of_found_rate();
        output::line(format!("\nTo train at the valley: --set {key}={:.2e}", found.valley))?;
    }
    chart.png(picture.prepare()?)?;
    context.terminal.note(&format!("drew {}", picture.path().display()));
    Ok(())
}

fn suggestions(found: &RateCurve) -> [(&'static str, f64); 3] {
    [("valley", found.valley), ("steep", found.steep), ("minimum", found.minimum)]
}

fn chart(found: &RateCurve) -> Chart {
    // The last loss can be so large that the rest would be a flat line.
    let ceiling = found.curve.first().map_or(f64::INFINITY, |first| 3.0 * first.loss);
    let points: Vec<_> =
        found.curve.iter().map(|point| (point.lr, point.loss.min(ceiling))).collect();
    let marks = suggestions(found).into_iter().filter_map(|(name, rate)| {
        let &(_, loss) = points.iter().find(|point| point.0 >= rate)?;
        Some(Mark { name: format!("{name}: {rate:.2e}"), point: (rate, loss) })
    });
    Chart {
        title: "Loss by learning rate".into(),
        x_label: "learning rate".into(),
        y_label: "loss".into(),
        log_x: true,
        marks: marks.collect(),
        series: vec![Series { name: "smoothed loss".into(), points }],
    }
}
