//! `onecycle export`.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::export::{self, Metadata};
use onecycle::progress::Progress;
use serde::Serialize;

use super::context::Context;
use super::destination::Destination;
use super::model_args::{NewestArgs, RunArgs};
use super::output;

const USUAL: &str = "model.onnx";

/// Write a model as ONNX, for other runtimes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle export
  onecycle export runs/pets-1 --out pets.onnx")]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// The file to write. It may replace an earlier export, but no other file
    #[arg(long, visible_alias = "onnx", value_name = "FILE.onnx", default_value = USUAL)]
    out: PathBuf,
    #[command(flatten)]
    newest: NewestArgs,
}

#[derive(Serialize)]
struct Exported {
    onnx: String,
    #[serde(flatten)]
    metadata: Metadata,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let destination = Destination::new(&args.out, USUAL)?;
    let file = args.newest.open(args.run.path(), context)?.file;
    let onnx = destination.path().display().to_string();
    let replaces = destination.path().exists();
    let metadata = export::onnx(&file, destination.prepare()?)?;
    if replaces {
        context.terminal.note(&format!("replaced the earlier {onnx}"));
    }
    if context.json {
        return output::json(&Exported { onnx, metadata });
    }
    let [height, width] = metadata.size;
    let confidences = match file.card().task.has_confidences() {
        true => format!("\n  output  {}: N x {}", export::CONFIDENCES, metadata.points.len()),
        false => String::new(),
    };
    output::line(format!(
        "saved {onnx}\n  \
         input   {}: N x 3 x {height} x {width}, RGB from 0 to 1\n  \
         output  {}: N x {}{confidences}",
        export::INPUT,
        export::output_name(metadata.task),
        metadata.labels.len(),
    ))
}
