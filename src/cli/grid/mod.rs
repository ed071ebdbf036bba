//! `onecycle train --grid` and `--folds`.

mod watcher;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use onecycle::experiment::{Axis, Claim, Grid, Request, Shard, Trial};
use onecycle::format::duration;
use onecycle::progress::Progress;
use onecycle::task::{Metric, headline};
use onecycle::train::Interrupted;

use super::compare;
use super::context::Context;
use super::full_disk::is_out_of_space;
use super::output::quoted;
use watcher::GridWatcher;

const AGAIN: &str = "run the same command again to continue";

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("many").args(["grid", "folds"]).multiple(true).conflicts_with("resume"))]
pub struct GridArgs {
    /// Train once with each of these values. Repeatable, for every combination
    #[arg(long, value_name = "KEY=A,B,C")]
    grid: Vec<Axis>,
    /// Cross-validate: train K times, each validating on another part of the training images
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u8).range(2..=100))]
    folds: Option<u8>,
    /// Train only every Nth of the runs of --grid or --folds, beginning with the Ith
    #[arg(long, value_name = "I/N", requires = "many")]
    shard: Option<Shard>,
}

impl GridArgs {
    pub fn is_given(&self) -> bool {
        !self.grid.is_empty() || self.folds.is_some()
    }
}

pub fn run(
    args: &GridArgs,
    request: &Request,
    out: Option<&Path>,
    context: &Context,
) -> Result<()> {
    let terminal = &context.terminal;
    context.interrupt.set_farewell(format!("interrupted; {AGAIN}"));
    let folds = args.folds.map(usize::from);
    let grid = Grid::plan(request, &args.grid, folds, out, context.hardware, args.shard, terminal)?;
    let total = grid.trials.len();

    let is_ours = |(number, _): &(usize, _)| args.shard.is_none_or(|shard| shard.takes(*number));
    let trials: Vec<_> = (1..).zip(&grid.trials).filter(is_ours).collect();
    let failed = train_all(&grid, &trials, context);
    terminal.finish();
    let failed = failed?;

    let finished = grid.trials.iter().filter_map(Trial::finished).count();
    terminal.note(&format!("\n{finished} of {total} runs are finished"));
    let comparison = grid.comparison()?;
    if finished > 0 || context.json {
        compare::print(&comparison, context)?;
    }
    if finished > 0 && finished + failed.len() == total {
        terminal.note(&match grid.winner(&comparison) {
            Some(settings) => {
                let arguments =
                    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
                format!(
                    "\nTo train the best row as a run of its own:\n  {}",
                    command(arguments, settings)
                )
            }
            None => "\nNo row is the best, since they cannot all be ranked".into(),
        });
    }
    ensure!(failed.is_empty(), "these runs failed:\n  {}", failed.join("\n  "));
    Ok(())
}

/// The grid's own command with `settings` in place of the flags that made it a grid.
fn command(mut arguments: impl Iterator<Item = String>, settings: &[String]) -> String {
    const DROPPED: [&str; 4] = ["--grid", "--folds", "--shard", "--out"];
    let mut words = vec![env!("CARGO_PKG_NAME").to_owned()];
    while let Some(word) = arguments.next() {
        if DROPPED.contains(&word.as_str()) {
            arguments.next();
        } else if !word.split_once('=').is_some_and(|(flag, _)| DROPPED.contains(&flag)) {
            words.push(word);
        }
    }
    words.extend(settings.iter().flat_map(|setting| ["--set".into(), setting.clone()]));
    words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
}

/// Prints a line for each of the numbered `trials`, and gives the descriptions of those that failed.
fn train_all<'a>(
    grid: &Grid,
    trials: &[(usize, &'a Trial)],
    context: &Context,
) -> Result<Vec<&'a str>> {
    let is_pending: Vec<_> = trials.iter().map(|(_, trial)| trial.finished().is_none()).collect();
    let pending = trials.iter().zip(&is_pending).filter(|pair| *pair.1).map(|((_, it), _)| *it);
    let mut watcher = GridWatcher::new(context, Trial::need_own_features(pending)?);
    let mut failed = Vec::new();
    for (&(number, trial), is_pending) in trials.iter().zip(is_pending) {
        let place = format!("run {number} of {}", grid.trials.len());
        watcher.begin_run(place.clone());
        let (result, time) = match train(grid, trial, &watcher, context) {
            Ok(trained) => trained,
            Err(error) if error.is::<Interrupted>() => {
                return Err(error.context(context.interrupt.farewell().to_owned()));
            }
            Err(error) if is_out_of_space(&error) => {
                anyhow::bail!("{error:#}\nMake room on the disk, then {AGAIN}");
            }
            // A rate that diverges is a finding, and no reason to lose the other runs.
            Err(error) => {
                failed.push(trial.description.as_str());
                (format!("failed: {error:#}"), None)
            }
        };
        context.terminal.note(&format!("{place} ({}): {result}", trial.description));
        if is_pending {
            watcher.end_run(time);
        }
    }
    Ok(failed)
}

/// What became of the trial, and how long it took if all of it was trained just now.
fn train(
    grid: &Grid,
    trial: &Trial,
    watcher: &GridWatcher,
    context: &Context,
) -> Result<(String, Option<Duration>)> {
    // After the first run's loop, a signal no longer ends the process by itself.
    if context.interrupt.is_raised() {
        return Err(Interrupted.into());
    }
    let folder = trial.folder.display();
    let training = match grid.claim(trial)? {
        Claim::Finished => return Ok((format!("already finished in {folder}"), None)),
        Claim::Busy => return Ok((format!("another process is training in {folder}"), None)),
        Claim::Ours(training) => training,
    };
    let is_new = training.is_new();
    let metric = Metric::named(headline(training.experiment().config.data.task));
    let summary = training.run(watcher)?.summary;
    let score = summary.metrics.get(metric.name).map(|score| metric.with_value(score));
    let result = format!(
        "{} after {}, {} in {folder}",
        score.unwrap_or("no score".into()),
        duration(summary.seconds),
        if is_new { "trained" } else { "resumed" }
    );
    Ok((result, is_new.then(|| Duration::from_secs_f64(summary.seconds))))
}
