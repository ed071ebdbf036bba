//! `onecycle export`.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::export::{self, Metadata};
use onecycle::progress::Progress;
use serde::Serialize;

use super::{Context, ModelArgs, output};

/// Write a model for other runtimes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle export --onnx model.onnx
  onecycle export --run runs/pets-1 --onnx pets.onnx")]
pub struct Args {
    /// The ONNX file to write. It may replace an earlier export, but no other file
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Serialize)]
struct Exported {
    onnx: String,
    #[serde(flatten)]
    metadata: Metadata,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let file = args.model.open(context)?.file;
    let (onnx, replaces) = (args.onnx.display().to_string(), args.onnx.exists());
    let metadata = export::onnx(&file, &args.onnx)?;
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
