//! `onecycle lr-find`.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::progress::Progress;
use onecycle::report::{Chart, Mark, Series};
use onecycle::train::RateCurve;

use super::{ConfigArgs, Context, output};

/// Train briefly at rising learning rates, and suggest one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle lr-find --config pascal")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// The folder to draw lr-find.png in [default: the current one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let experiment = args.config.load(context)?;
    let found = experiment.find_rate(&context.compute()?, &context.terminal)?;
    let chart = chart(&found);
    if context.json {
        output::json(&found)?;
    } else {
        output::chart(&chart)?;
        let rows = suggestions(&found).map(|(name, rate)| vec![name.into(), format!("{rate:.2e}")]);
        output::table(&["suggestion", "lr"], rows)?;
        let key = experiment.config.train.key_of_found_rate();
        output::line(format!("\nTo train at the valley: --set {key}={:.2e}", found.valley))?;
    }
    let folder = args.out.unwrap_or_else(|| experiment.output_folder());
    std::fs::create_dir_all(&folder)?;
    let picture = folder.join("lr-find.png");
    chart.png(&picture)?;
    context.terminal.note(&format!("drew {}", picture.display()));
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
