//! `onecycle validate`.

use anyhow::Result;
use onecycle::task::Scores;
use serde::Serialize;

use super::arguments::ThresholdArgs;
use super::{Context, ModelArgs, output, scores};

/// Score a model, overall and for each label
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle validate --thresh 0.4
  onecycle validate --test
  onecycle validate --run runs/pets-1 --data test-photos/ --tta")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    threshold: ThresholdArgs,
    /// Blend in four augmented passes over each image
    #[arg(long)]
    tta: bool,
    /// Score the data's test side, which training never sees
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
    scores::print_metrics(report.scores)?;
    scores::print_details(report.scores)
}
