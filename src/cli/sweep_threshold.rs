//! `onecycle sweep-threshold`.

use anyhow::Result;
use onecycle::progress::Progress;
use onecycle::report::{Chart, Mark, Series};
use onecycle::task::{FEW_POSITIVES, PerLabel, Sweep, SweepMetric, Threshold};

use super::output::{self, figure};
use super::{Context, ModelArgs};

/// Find the threshold at which a multi-label model scores best
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle sweep-threshold
  onecycle sweep-threshold --metric f1 --per-label --save")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// accuracy or f1
    #[arg(long, default_value_t)]
    metric: SweepMetric,
    /// Give a label its own threshold where the images clearly favour one
    #[arg(long)]
    per_label: bool,
    /// Store the chosen thresholds in the model, for predict and validate
    #[arg(long)]
    save: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    let trained = args.model.open(context)?;
    let spec = &trained.file.card().task;
    // Refuses a model that has no threshold before a pass is spent on it.
    spec.with_threshold(Threshold::default())?;
    let validation = trained.validation(false, context.hardware, terminal)?;
    let sweep = Sweep::new(spec, &validation.evidence(), args.metric, args.per_label)?;

    let chart = chart(&sweep);
    let picture = trained.file.path.with_file_name("threshold.png");
    match chart.png(&picture) {
        Ok(()) => terminal.note(&format!("drew {}", picture.display())),
        // Someone else's run can still be swept.
        Err(error) => terminal.note(&format!("warning: {error:#}")),
    }
    if args.save {
        trained.file.replace_task(sweep.tuned.clone())?;
        terminal.note(&if args.per_label {
            "the model now has a threshold for each label".into()
        } else {
            format!("the model now predicts at {:.4}", sweep.best.threshold)
        });
        terminal.note("`onecycle report` brings a run's report.html up to date");
    }
    if context.json {
        return output::json(&sweep);
    }
    output::chart(&chart)?;
    output::line(format!(
        "best threshold {:.4}: cross-validated {} {}, where predicting no label scores {}",
        sweep.best.threshold,
        sweep.metric,
        figure(sweep.cross_validated),
        figure(sweep.baseline),
    ))?;
    let untuned = Threshold::default().get();
    if let Some(point) = sweep.curve.iter().find(|point| point.threshold == untuned)
        && point.score > sweep.cross_validated
    {
        output::line(format!(
            "an untuned {untuned} scores {}, so these images give no reason to leave it",
            figure(point.score)
        ))?;
    }
    sweep.per_label.iter().try_for_each(|per_label| print_per_label(per_label, &sweep))
}

fn print_per_label(per_label: &PerLabel, sweep: &Sweep) -> Result<()> {
    let own = per_label.labels.iter().filter(|label| label.threshold != sweep.best.threshold);
    let rows: Vec<_> = own
        .map(|label| {
            vec![label.name.clone(), format!("{:.4}", label.threshold), label.support.to_string()]
        })
        .collect();
    let sharing = per_label.labels.len() - rows.len();
    if !rows.is_empty() {
        output::line("")?;
        output::table(&["label", "threshold", "support"], rows)?;
    }
    if sharing > 0 {
        output::line(format!(
            "{sharing} of {} labels keep {:.4}: no other is clearly better, or fewer than \
             {FEW_POSITIVES} independent images have them",
            per_label.labels.len(),
            sweep.best.threshold
        ))?;
    }
    let verdict = match per_label.cross_validated > sweep.cross_validated {
        true => "",
        false => ", which is no better than one threshold for all",
    };
    output::line(format!(
        "\na threshold for each label: cross-validated {} {}{verdict}",
        sweep.metric,
        figure(per_label.cross_validated)
    ))
}

fn chart(sweep: &Sweep) -> Chart {
    Chart {
        title: format!("{} by threshold", sweep.metric),
        x_label: "threshold".into(),
        y_label: sweep.metric.to_string(),
        log_x: false,
        series: vec![Series {
            name: sweep.metric.to_string(),
            points: sweep.curve.iter().map(|point| (point.threshold, point.score)).collect(),
        }],
        marks: vec![Mark {
            name: format!("best: {:.4}", sweep.best.threshold),
            point: (sweep.best.threshold, sweep.best.score),
        }],
    }
}
