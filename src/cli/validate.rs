//! `onecycle validate`.

use anyhow::Result;
use onecycle::task::Scores;
use serde::Serialize;

use super::context::Context;
use super::model_args::{ModelArgs, ThresholdArgs};
use super::{output, scores};

/// Score a model, overall and for each label, point or value
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle validate
  onecycle validate runs/pets-1 --test
  onecycle validate runs/pets-1 --data test-photos/")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    threshold: ThresholdArgs,
    /// Blend in four augmented passes over each image, if the model was trained with augmentation
    #[arg(long)]
    tta: bool,
    /// Score the data's test images, which training never sees
    #[arg(long)]
    test: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scores: &'a Scores,
    threshold: Option<f64>,
    /// In the order of `breakdown`, where labels have their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    thresholds: Option<Vec<f64>>,
    images: usize,
    /// Whether the outputs are those that training kept.
    kept: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let trained = args.model.open(context)?;
    let trained = if args.test { trained.tested() } else { trained };
    let spec = args.threshold.apply(&trained.file.card().task)?;
    let validation = trained.validation(args.tta, context.hardware, &context.terminal)?;
    let report = Report {
        scores: &validation.assess(&spec)?,
        threshold: spec.threshold(),
        thresholds: spec.thresholds().filter(|_| spec.has_label_thresholds()),
        images: validation.images.len(),
        kept: validation.is_kept,
    };
    if context.json {
        return output::json(&report);
    }
    let threshold = match report.threshold {
        Some(_) if report.thresholds.is_some() => ", a threshold for each label".into(),
        Some(threshold) => format!(", threshold {threshold:.4}"),
        None => String::new(),
    };
    output::line(format!("{} images{threshold}", report.images))?;
    if report.kept {
        output::line(
            "these are the scores kept at training; --data DIR scores images as they are now",
        )?;
    }
    output::line("")?;
    scores::print_metrics(report.scores, spec.kind())?;
    scores::print_details(report.scores)
}
