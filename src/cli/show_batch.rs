//! `onecycle show-batch`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use onecycle::data::{Keep, Loader, Pass, shuffled};
use onecycle::progress::Progress;
use onecycle::report::grid::{self, Cell};
use onecycle::report::png;
use serde_json::json;

use super::context::Context;
use super::data_args::ConfigArgs;
use super::destination::Destination;
use super::output;

/// Draw what the network is fed, with the labels, points or values
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle show-batch photos/")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// Show validation samples, which are not augmented
    #[arg(long)]
    valid: bool,
    /// How many samples to show
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    count: u16,
    /// The file to draw them in [default: show-batch.png]
    #[arg(long, value_name = "FILE.png")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let experiment = args.config.load(context)?;
    let picture = Destination::beside_data(args.out.as_deref(), "show-batch.png", &experiment)?;
    let dataset = experiment.open_data(Keep::nothing(), &context.terminal)?;
    dataset.require_readable()?;
    for warning in dataset.warnings() {
        context.terminal.note(&warning.to_string());
    }

    let (split, pass, other) = match args.valid {
        true => (&dataset.valid, Pass::Valid, "train: leave out --valid"),
        false => (&dataset.train, Pass::Train { epoch: 0 }, "validate: add --valid"),
    };
    ensure!(!split.is_empty(), "all of the images {other}");
    let seed = experiment.config.seed;
    let mut items = shuffled(split, seed, 0);
    items.truncate(args.count.into());
    let transforms = experiment.transforms(&dataset, &context.terminal)?;
    let batch = Loader::of(&dataset, transforms, seed).batch(&items, pass)?;

    let shown = items.iter().map(|&item| &dataset.items[item]);
    let cells: Vec<_> = (shown.clone().zip(batch.samples()).zip(&batch.views))
        .map(|((item, pixels), view)| Cell {
            pixels,
            size: batch.size,
            caption: (grid::caption(&item.annotation).into_iter())
                .chain([item.name.clone()])
                .collect(),
            targets: view.place(item.annotation.points()).into_iter().flatten().collect(),
            predictions: Vec::new(),
        })
        .collect();

    let picture = picture.prepare()?;
    png::save(&grid::draw(&cells)?, picture)?;

    let picture = picture.display().to_string();
    if context.json {
        let images: Vec<_> = shown.map(|item| &item.name).collect();
        output::json(&json!({ "picture": picture, "images": images }))
    } else {
        output::line(picture)
    }
}
