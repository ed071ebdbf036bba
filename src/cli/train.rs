//! `onecycle train`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ArgGroup;
use onecycle::data::TaskKind;
use onecycle::experiment::{DEMO, DEMO_FOLDER, Experiment, Outcome, Resumption, Training};
use onecycle::progress::{Progress, Unit};
use onecycle::run::{Hardware, Run};
use onecycle::train::{Epoch, Event, Interrupted, Observer};

use super::arguments::RequestArgs;
use super::grid::{self, GridArgs};
use super::output::{self, figure, quoted};
use super::{Context, scores};

/// Train a model, and leave it in a run folder
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("input").args(["config", "data", "resume"]).multiple(true).required(true),
    after_help = "Examples:
  onecycle train --config demo
  onecycle train --data photos/
  onecycle train --config pascal --set model.arch=resnet18 --set train.lr=auto
  onecycle train --data photos/ --grid model.arch=resnet18,resnet50 --folds 5
  onecycle train --resume runs/pascal-1"
)]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    /// The run folder, new or empty; with --grid or --folds, the folder that holds the runs
    /// [default: under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue an interrupted run
    #[arg(long, value_name = "RUN", conflicts_with = "out")]
    resume: Option<PathBuf>,
    #[command(flatten)]
    grid: GridArgs,
}

impl Args {
    /// What a run that is resumed was started with.
    pub fn earlier_hardware(&self) -> Result<Hardware> {
        match &self.resume {
            Some(folder) => Ok(Run::open(folder)?.record()?.hardware),
            None => Ok(Hardware::default()),
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (request, terminal) = (args.request.request(), &context.terminal);
    if args.grid.is_given() {
        return grid::run(&args.grid, &request, args.out.as_deref(), context);
    }
    let training = match &args.resume {
        None => Training::start(
            Experiment::load(&request, terminal)?,
            args.out.as_deref(),
            context.hardware,
        )?,
        Some(folder) => {
            match Training::resume(Run::open(folder)?, &request, context.hardware, terminal)? {
                Resumption::Unfinished(training) => *training,
                Resumption::Finished(summary) => {
                    terminal.note(&format!("{} is already finished", summary.run));
                    return if context.json { output::json(&summary) } else { Ok(()) };
                }
            }
        }
    };
    let folder = training.folder().to_owned();
    let resume =
        format!("continue with:\n  onecycle train --resume {}", quoted(&folder.to_string_lossy()));
    context.interrupt.set_farewell(format!("interrupted; {resume}"));
    terminal.note(&format!("training in {}", folder.display()));
    let next = next_commands(training.experiment(), &folder);

    let outcome = training.run(&Watcher { context, has_table: !context.json });
    terminal.finish();
    let outcome = outcome.map_err(|error| {
        if error.is::<Interrupted>() {
            error.context(context.interrupt.farewell().to_owned())
        } else if is_out_of_space(&error) && folder.exists() {
            anyhow::anyhow!("{error:#}\nMake room on the disk, then {resume}")
        } else {
            error
        }
    })?;
    print_outcome(&outcome, context)?;
    terminal.note(&next);
    Ok(())
}

pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

fn print_outcome(outcome: &Outcome, context: &Context) -> Result<()> {
    let summary = &outcome.summary;
    if context.json {
        return output::json(summary);
    }
    output::line("")?;
    scores::print_metrics(&outcome.scores)?;
    output::line("")?;
    if summary.kept + 1 < summary.history.len() {
        let best = &summary.history[summary.kept];
        output::line(format!("kept the weights of {} epoch {}", best.phase, best.epoch))?;
    }
    output::line(format!("saved {} after {:.1} s", summary.run, summary.seconds))
}

fn next_commands(experiment: &Experiment, folder: &Path) -> String {
    let data = &experiment.config.data;
    let run = folder.to_string_lossy();
    let run = quoted(&run);
    let mut lines = vec![
        format!("\nOpen {} in a browser, or try:", folder.join("report.html").display()),
        format!("  onecycle validate --run {run}"),
    ];
    if data.task == TaskKind::MultiLabel {
        lines.push(format!("  onecycle sweep-threshold --run {run} --save"));
    }
    if data.root == DEMO {
        lines.push(format!("  onecycle predict --run {run} {DEMO_FOLDER}/images"));
        lines.push(format!("To use your own images, lay them out like {DEMO_FOLDER}/ and run:"));
        lines.push("  onecycle train --data YOUR_FOLDER".into());
    } else {
        lines.push(format!("  onecycle predict --run {run} YOUR_IMAGES"));
    }
    lines.join("\n")
}

/// Shows the loop's events, and passes on Ctrl-C.
pub struct Watcher<'a> {
    pub context: &'a Context,
    /// Whether the epochs are a result, for stdout, and not only progress.
    pub has_table: bool,
}

impl Watcher<'_> {
    fn print_epoch(&self, epoch: &Epoch) {
        let figures = epoch.figures().map(|(name, value)| (name, figure(value)));
        let (names, cells): (Vec<_>, Vec<_>) =
            [("phase", epoch.phase.clone()), ("epoch", epoch.epoch.to_string())]
                .into_iter()
                .chain(figures)
                .chain([("seconds", format!("{:.1}", epoch.seconds))])
                .map(|(name, cell)| (name.to_owned(), cell))
                .unzip();
        if !self.has_table {
            let pairs = names.iter().zip(&cells).map(|(name, cell)| format!("{name} {cell}"));
            return self.context.terminal.note(&pairs.collect::<Vec<_>>().join(", "));
        }
        let widths: Vec<_> = names.iter().map(|name| name.len().max("unfrozen".len())).collect();
        let is_first = epoch.stage == 0 && epoch.epoch == 0;
        // The model matters more than the table, so training goes on if stdout is gone.
        let _ = self.context.terminal.suspend(|| {
            if is_first {
                output::row(&names, &widths)?;
            }
            output::row(&cells, &widths)
        });
    }
}

impl Observer for Watcher<'_> {
    fn event(&self, event: Event) {
        match event {
            Event::Started { history } => {
                self.context.interrupt.defer();
                history.iter().for_each(|epoch| self.print_epoch(epoch));
                self.context.terminal.start("training", None, Unit::Images);
            }
            Event::Batch { stage, epoch, train_loss, done } => {
                let loss =
                    train_loss.map_or(String::new(), |loss| format!(", loss {}", figure(loss)));
                let status = format!("{:.0}%: {} epoch {epoch}{loss}", 100.0 * done, stage.phase());
                self.context.terminal.show(&status, done);
            }
            Event::Epoch(epoch) => self.print_epoch(epoch),
        }
    }

    fn interrupted(&self) -> bool {
        self.context.interrupt.is_raised()
    }

    fn progress(&self) -> &dyn Progress {
        &self.context.terminal
    }
}
