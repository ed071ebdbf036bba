//! `onecycle train --grid` and `--folds`.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use onecycle::experiment::{Axis, Claim, Grid, Request, Shard, Trial};
use onecycle::progress::Progress;
use onecycle::train::Interrupted;

use super::output::quoted;
use super::watcher::Watcher;
use super::{Context, compare, is_out_of_space};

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
    /// Train only every Nth of the runs, beginning with the Ith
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
    let grid =
        Grid::plan(request, &args.grid, folds, out, (context.hardware, args.shard), terminal)?;
    let total = grid.trials.len();

    let mut failed = Vec::new();
    for (number, trial) in (1..).zip(&grid.trials) {
        if args.shard.is_some_and(|shard| !shard.takes(number)) {
            continue;
        }
        terminal.note(&format!("\nrun {number} of {total}: {}", trial.description));
        match train(&grid, trial, context) {
            Ok(()) => {}
            Err(error) if error.is::<Interrupted>() => {
                return Err(error.context(context.interrupt.farewell().to_owned()));
            }
            Err(error) if is_out_of_space(&error) => {
                anyhow::bail!("{error:#}\nMake room on the disk, then {AGAIN}");
            }
            // A rate that diverges is a finding, and no reason to lose the other runs.
            Err(error) => {
                terminal.note(&format!("error: {error:#}"));
                failed.push(trial.description.as_str());
            }
        }
    }

    let finished = grid.trials.iter().filter_map(Trial::finished).count();
    terminal.note(&format!("\n{finished} of {total} runs are finished"));
    let comparison = grid.comparison()?;
    // A shard leaves the plot to the last one that ends.
    if finished == total || (finished > 0 && args.shard.is_none()) {
        compare::draw(&comparison, out.unwrap_or(&comparison.output_folder), context);
    }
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

fn train(grid: &Grid, trial: &Trial, context: &Context) -> Result<()> {
    let (terminal, folder) = (&context.terminal, trial.folder.display());
    // After the first run's loop, a signal no longer ends the process by itself.
    if context.interrupt.is_raised() {
        return Err(Interrupted.into());
    }
    match grid.claim(trial)? {
        Claim::Finished => terminal.note(&format!("{folder} is already finished")),
        Claim::Busy => terminal.note(&format!("another process is training in {folder}")),
        Claim::Ours(training) => {
            let verb = if training.is_new() { "training" } else { "resuming" };
            terminal.note(&format!("{verb} in {folder}"));
            let outcome = training.run(&Watcher { context, has_table: false });
            terminal.finish();
            outcome?;
        }
    }
    Ok(())
}
