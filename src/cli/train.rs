//! `onecycle train`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgGroup;
use onecycle::data::TaskKind;
use onecycle::experiment::{
    DEMO, DEMO_FOLDER, Experiment, Outcome, Override, Resumption, Training,
};
use onecycle::format::duration;
use onecycle::progress::Progress;
use onecycle::run::{Hardware, Run};
use onecycle::task::headline;
use onecycle::train::Interrupted;

use super::context::Context;
use super::data_args::DataArgs;
use super::full_disk::is_out_of_space;
use super::grid::{self, GridArgs};
use super::output::{self, quoted};
use super::scores;
use super::usage::Usage;
use super::watcher::Watcher;

/// Train a model, and leave it in a run folder
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("input").args(["subject", "config", "data", "resume", "from"]).multiple(true).required(true),
    after_help = "Examples:
  onecycle train demo
  onecycle train photos/
  onecycle train photos/ --preset best
  onecycle train --config pascal --set model.arch=resnet18 --set train.lr=auto
  onecycle train photos/ --grid model.arch=resnet18,resnet50 --folds 5
  onecycle train photos/ --from runs/photos-1
  onecycle train --resume runs/pascal-1"
)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
    /// The number of epochs of the main stage, which then always runs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// The run folder, new or empty; with --grid or --folds, the folder that holds the runs
    /// [default: under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from a finished run's model and settings, with more labels or new classes
    #[arg(long, value_name = "RUN", conflicts_with_all = ["resume", "many"])]
    from: Option<PathBuf>,
    /// Continue an interrupted run. Name its data too if that has moved
    #[arg(long, value_name = "RUN", conflicts_with_all = ["out", "preset"])]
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
    let terminal = &context.terminal;
    let mut request = args.data.request()?;
    ensure!(
        args.from.is_none() || request.config.is_none(),
        Usage("--from takes that run's settings, so it cannot have a config too".into())
    );
    request.overrides.extend(args.epochs.map(Override::epochs));
    if args.grid.is_given() {
        return grid::run(&args.grid, &request, args.out.as_deref(), context);
    }
    let training = match &args.resume {
        None => {
            let experiment = match &args.from {
                Some(run) => Experiment::following(run, &request, terminal)?,
                None => Experiment::load(&request, terminal)?,
            };
            Training::start(experiment, args.out.as_deref(), context.hardware)?
        }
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
    let kind = training.experiment().config.data.task;

    let outcome = training.run(&Watcher::new(context, headline(kind)));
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
    print_outcome(&outcome, kind, context)?;
    terminal.note(&next);
    Ok(())
}

fn print_outcome(outcome: &Outcome, kind: TaskKind, context: &Context) -> Result<()> {
    let summary = &outcome.summary;
    if context.json {
        return output::json(summary);
    }
    output::line("")?;
    scores::print_metrics(&outcome.scores, kind)?;
    output::line("")?;
    if let Some(count @ 1..) = summary.doubted {
        let table = Run::open(summary.run.as_ref())?.doubted();
        output::line(format!(
            "{count} of the training labels may be wrong: see {}",
            table.display()
        ))?;
    }
    if summary.kept + 1 < summary.history.len() {
        let phase = &summary.history[summary.kept].phase;
        output::line(format!("kept the weights of epoch {} ({phase})", summary.kept + 1))?;
    }
    output::line(format!("saved {} after {}", summary.run, duration(summary.seconds)))
}

fn next_commands(experiment: &Experiment, folder: &Path) -> String {
    let data = &experiment.config.data;
    // A name that begins with a dash would be read as a flag.
    let is_like_flag = folder.to_string_lossy().starts_with('-');
    let run = Path::new(if is_like_flag { "." } else { "" }).join(folder);
    let run = run.to_string_lossy();
    let run = quoted(&run);
    let mut lines = vec![
        format!("\nOpen {} in a browser, or try:", folder.join("report.html").display()),
        format!("  onecycle validate {run}"),
    ];
    if data.task == TaskKind::MultiLabel {
        lines.push(format!("  onecycle sweep-threshold {run} --save"));
    }
    if data.root == DEMO {
        lines.push(format!("  onecycle predict {run} {DEMO_FOLDER}/images"));
        lines.push(format!("To use your own images, lay them out like {DEMO_FOLDER}/ and run:"));
        lines.push("  onecycle train YOUR_FOLDER".into());
    } else {
        lines.push(format!("  onecycle predict {run} YOUR_IMAGES --out predictions.csv"));
    }
    lines.join("\n")
}
