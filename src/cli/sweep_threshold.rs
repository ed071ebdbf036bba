//! `onecycle sweep-threshold`.

use anyhow::Result;
use onecycle::progress::Progress;
use onecycle::report::{Chart, Mark, Series};
use onecycle::task::{self, Sweep, SweepMetric, Threshold};

use super::output::{self, figure};
use super::{Context, ModelArgs};

/// Find the threshold at which a multi-label model scores best
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle sweep-threshold --metric f1 --save")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// accuracy or f1
    #[arg(long, default_value_t)]
    metric: SweepMetric,
    /// Store the best threshold in the model, for predict and validate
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
    let sweep = task::sweep(spec, &validation.outputs, &validation.samples(), args.metric)?;

    let chart = chart(&sweep);
    let picture = trained.file.path.with_file_name("threshold.png");
    match chart.png(&picture) {
        Ok(()) => terminal.note(&format!("drew {}", picture.display())),
        // Someone else's run can still be swept.
        Err(error) => terminal.note(&format!("warning: {error:#}")),
    }
    if args.save {
        let tuned =
            spec.with_threshold(sweep.best.threshold.try_into().map_err(anyhow::Error::msg)?)?;
        trained.file.replace_task(tuned)?;
        terminal.note(&format!("the model now predicts at {:.4}", sweep.best.threshold));
    }
    if context.json {
        return output::json(&sweep);
    }
    output::chart(&chart)?;
    output::line(format!(
        "best threshold {:.4}: {} {}, where predicting no label scores {}",
        sweep.best.threshold,
        sweep.metric,
        figure(sweep.best.score),
        figure(sweep.baseline),
    ))?;
    output::line("The same images chose the threshold, so new ones may score a little less.")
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
