//! `onecycle validate`.

use anyhow::Result;
use onecycle::task::{Scores, Threshold};
use serde::Serialize;

use super::{Context, ModelArgs, output, scores};

/// Score a model, overall and for each label
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle validate --thresh 0.4
  onecycle validate --run runs/pets-1 --data test-photos/ --tta")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Predict a label above this probability [default: the model's own threshold]
    #[arg(long, value_name = "T")]
    thresh: Option<Threshold>,
    /// Blend in four augmented passes over each image
    #[arg(long)]
    tta: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scores: &'a Scores,
    threshold: Option<f64>,
    images: usize,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let trained = args.model.open(context)?;
    let spec = match args.thresh {
        Some(threshold) => trained.file.card().task.with_threshold(threshold)?,
        None => trained.file.card().task.clone(),
    };
    let validation = trained.validation(args.tta, context.hardware, &context.terminal)?;
    let report = Report {
        scores: &validation.score(&*spec.build()?)?,
        threshold: spec.threshold(),
        images: validation.images.len(),
    };
    if context.json {
        return output::json(&report);
    }
    let threshold =
        (report.threshold).map_or(String::new(), |threshold| format!(", threshold {threshold:.4}"));
    output::line(format!("{} images{threshold}\n", report.images))?;
    scores::print_metrics(report.scores)?;
    scores::print_details(report.scores)
}
