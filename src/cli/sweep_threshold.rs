//! `onecycle sweep-threshold`.

use anyhow::{Result, ensure};
use onecycle::experiment::Trained;
use onecycle::progress::Progress;
use onecycle::report::{Chart, Mark, Series};
use onecycle::task::{
    FEW_POSITIVES, Metric, Need, NeedSweep, PerLabel, Sweep, SweepMetric, TaskSpec, Threshold,
};
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::model_args::ModelArgs;
use super::need::{self, NeedArgs};
use super::output;
use super::usage::Usage;

/// Find the threshold at which a model scores best, or meets a recall or a precision
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle sweep-threshold
  onecycle sweep-threshold runs/tags-1 --metric f1 --per-label --save
  onecycle sweep-threshold --label cracked --min-recall 0.97 --save
  onecycle sweep-threshold --thresh 0.3 --save
  onecycle sweep-threshold --reset")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// What a multi-label model's threshold is to make largest
    #[arg(long, value_enum, default_value_t)]
    metric: SweepMetric,
    /// Give a label its own threshold where the images clearly favour one
    #[arg(long)]
    per_label: bool,
    #[command(flatten)]
    need: NeedArgs,
    /// Store the thresholds in the model: always with --label or --thresh, and otherwise if they
    /// score better than its own
    #[arg(long)]
    save: bool,
    /// Store this threshold for all labels, without a sweep
    #[arg(long, value_name = "T", requires = "save", conflicts_with_all = ["metric", "per_label"])]
    thresh: Option<Threshold>,
    /// Go back to the threshold that the model was trained with
    #[arg(long, conflicts_with_all = ["metric", "per_label", "thresh"])]
    reset: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    sweep: &'a Sweep,
    saved: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    let trained = args.model.open(context)?;
    let spec = &trained.file.card().task;
    if let Some((label, need)) = args.need.given() {
        return meet(trained, label, need, args.save, context);
    }
    ensure!(
        trained.other_data().is_none() || !(args.reset || args.thresh.is_some()),
        Usage(
            "--thresh and --reset score no images, so --data, --config and --set would do nothing"
                .into()
        )
    );
    if args.reset && !spec.labels().is_empty() {
        let task = trained.untuned_task()?;
        return set(trained, task, context);
    }
    // Refuses a model that has no threshold before a pass is spent on it.
    let fixed = spec.with_threshold(args.thresh.unwrap_or_default())?;
    if args.thresh.is_some() {
        return set(trained, fixed, context);
    }
    let validation = trained.validation(false, context.hardware, terminal)?;
    let sweep = Sweep::new(spec, &validation.evidence(), args.metric, args.per_label)?;
    for kept in spec.needs() {
        terminal.note(&format!(
            "{:?} keeps its threshold of {} for {}, which the scores below leave out",
            kept.label, kept.threshold, kept.need
        ));
    }

    let chart = chart(&sweep);
    let picture = trained.file.path.with_file_name("threshold.png");
    match chart.png(&picture) {
        Ok(()) => terminal.note(&format!("drew {}", picture.display())),
        // Someone else's run can still be swept.
        Err(error) => terminal.note(&format!("warning: {error:#}")),
    }
    let saved = args.save && sweep.is_better();
    if saved {
        save(trained, sweep.tuned.clone(), context)?;
    } else if args.save {
        terminal.note(&refusal(&sweep));
    }
    if context.json {
        return output::json(&Report { sweep: &sweep, saved });
    }
    output::chart(&chart)?;
    let metric = sweep.metric.metric();
    output::line(format!(
        "best threshold {:.4}: cross-validated {}, where predicting no label scores {}",
        sweep.best.threshold,
        metric.with_value(sweep.cross_validated),
        metric.exact_text(sweep.baseline),
    ))?;
    if sweep.untuned >= sweep.expected() {
        output::line(format!(
            "an untuned 0.5 scores {}, so these images give no reason to leave it",
            metric.exact_text(sweep.untuned)
        ))?;
    }
    sweep.per_label.iter().try_for_each(|per_label| print_per_label(per_label, &sweep))?;
    sweep.recall.iter().try_for_each(|recall| {
        let figure = |share| Metric::named("recall").exact_text(share);
        output::line(format!(
            "{metric} hardly counts rare labels, of which there are {}: their mean recall is {} \
             at its choice, and {} at that of --metric f1",
            recall.rare_labels,
            figure(recall.by_accuracy),
            figure(recall.by_f1),
        ))
    })
}

fn meet(trained: Trained, label: &str, need: Need, saves: bool, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    let spec = &trained.file.card().task;
    // Refuses an unknown label before a pass is spent on it.
    spec.label_index(label)?;
    let validation = trained.validation(false, context.hardware, terminal)?;
    let sweep = NeedSweep::new(spec, &validation.evidence(), label, need)?;
    need::warnings(&sweep).for_each(|warning| terminal.note(&format!("warning: {warning}")));
    if saves {
        save(trained, sweep.tuned.clone(), context)?;
    }
    if context.json { output::json(&need::as_json(&sweep, saves)) } else { need::print(&sweep) }
}

fn set(trained: Trained, task: TaskSpec, context: &Context) -> Result<()> {
    let threshold = task.threshold();
    save(trained, task, context)?;
    if context.json {
        output::json(&json!({"threshold": threshold, "saved": true}))
    } else {
        Ok(())
    }
}

fn save(trained: Trained, task: TaskSpec, context: &Context) -> Result<()> {
    let done = match (task.threshold(), task.needs()) {
        (Some(_), _) if task.has_label_thresholds() => {
            "the model now has a threshold for each label".into()
        }
        (Some(threshold), _) => format!("the model now predicts at {threshold:.4}"),
        (None, [need, ..]) => {
            format!("the model now answers {:?} above {}", need.label, need.threshold)
        }
        (None, []) => "the model now answers with the likeliest class".into(),
    };
    let mut dropped = trained.file.card().task.needs().to_vec();
    dropped.retain(|earlier| !task.needs().contains(earlier));
    trained.save_thresholds(task, context.hardware, &context.terminal)?;
    context.terminal.note(&done);
    for earlier in dropped {
        let label = earlier.label;
        let need = earlier.need;
        context.terminal.note(&format!("it no longer has the threshold of {label:?} for {need}"));
    }
    Ok(())
}

fn refusal(sweep: &Sweep) -> String {
    let (rival, score) = if sweep.current >= sweep.untuned {
        ("the model's own thresholds", sweep.current)
    } else {
        ("an untuned 0.5", sweep.untuned)
    };
    let metric = sweep.metric.metric();
    format!(
        "nothing was saved: a cross-validated {metric} of {} is no better than the {} of {rival}. \
         `--thresh T --save` stores any threshold",
        metric.exact_text(sweep.expected()),
        metric.exact_text(score),
    )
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
        output::table(&["label", "threshold", "images"], rows)?;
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
        "\na threshold for each label: cross-validated {}{verdict}",
        sweep.metric.metric().with_value(per_label.cross_validated)
    ))
}

fn chart(sweep: &Sweep) -> Chart {
    let metric = sweep.metric.metric();
    Chart {
        title: format!("{} by threshold", metric.title),
        x_label: "threshold".into(),
        y_label: metric.to_string(),
        log_x: false,
        series: vec![Series {
            name: metric.to_string(),
            points: sweep.curve.iter().map(|point| (point.threshold, point.score)).collect(),
        }],
        marks: vec![Mark {
            name: format!("best: {:.4}", sweep.best.threshold),
            point: (sweep.best.threshold, sweep.best.score),
        }],
    }
}
