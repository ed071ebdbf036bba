//! Arguments, progress, printing and exit status: a file per command.

mod bench;
mod check;
mod compare;
mod completions;
mod context;
mod data_args;
mod destination;
mod embed;
mod export;
mod full_disk;
mod global;
mod grid;
mod images;
mod info;
mod init;
mod interrupt;
mod lr_find;
mod model_args;
mod need;
mod output;
mod pace;
mod predict;
mod report;
mod scores;
mod show_batch;
mod sweep_threshold;
mod terminal;
#[cfg(test)]
mod tests;
mod train;
mod usage;
mod validate;
mod watcher;

use std::process::ExitCode;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use onecycle::data::Question;
use onecycle::kernels;
use onecycle::train::Interrupted;

use context::Context;
use global::GlobalArgs;
use interrupt::Interrupt;
use model_args::ModelArgs;
use terminal::Terminal;
use usage::Usage;

/// Fine-tune a pretrained network on your own images.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  onecycle train demo
  onecycle train photos/
  onecycle predict new-photos/ --out predictions.csv"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

#[derive(Subcommand)]
enum Command {
    Train(train::Args),
    Validate(validate::Args),
    SweepThreshold(sweep_threshold::Args),
    Predict(predict::Args),
    Embed(embed::Args),
    Report(report::Args),
    Info(info::Args),
    Compare(compare::Args),
    Export(export::Args),
    LrFind(lr_find::Args),
    ShowBatch(show_batch::Args),
    Check(check::Args),
    Init(init::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

fn program() -> clap::Command {
    global::hide_idle_flags(Cli::command())
}

pub fn main() -> ExitCode {
    let matches = program().get_matches();
    warn_of_idle_flags(&matches);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let Err(error) = run(cli) else {
        return ExitCode::SUCCESS;
    };
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    if error.is::<Interrupted>() {
        terminal::message(&error.to_string());
        return ExitCode::from(interrupt::STATUS);
    }
    let message = match error.downcast_ref::<Question>() {
        Some(question) => question.asked_with(this_command_with),
        None => format!("{error:#}"),
    };
    terminal::message(&format!("error: {message}"));
    if error.is::<Usage>() { Usage::STATUS.into() } else { ExitCode::FAILURE }
}

fn warn_of_idle_flags(matches: &ArgMatches) {
    let Some((command, arguments)) = matches.subcommand() else { return };
    for flag in global::idle_flags(command) {
        if arguments.value_source(flag) == Some(ValueSource::CommandLine) {
            terminal::message(&format!("warning: --{flag} has no effect on `{command}`"));
        }
    }
}

/// The command that is running, with more `key=value` settings, as it must be typed in a shell.
fn this_command_with(settings: &[String]) -> String {
    let typed = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let added = settings.iter().flat_map(|setting| ["--set".to_owned(), setting.clone()]);
    let words: Vec<_> = typed.chain(added).map(|word| output::quoted(&word).into_owned()).collect();
    words.join(" ")
}

fn run(cli: Cli) -> Result<()> {
    let mut hardware = cli.global.hardware();
    if let Command::Train(args) = &cli.command {
        hardware = hardware.or(args.earlier_hardware()?);
    }
    kernels::keep_freed_memory();
    // SAFETY: only files have been read so far, and the first threads start on the next line.
    #[expect(unsafe_code)]
    unsafe {
        kernels::confine_candle(hardware.threads)?;
    }
    kernels::use_threads(hardware.threads)?;
    let context = &Context {
        json: cli.global.json,
        hardware,
        terminal: Terminal::default(),
        interrupt: Interrupt::watch()?,
    };
    match cli.command {
        Command::Train(args) => train::run(args, context),
        Command::Validate(args) => validate::run(args, context),
        Command::SweepThreshold(args) => sweep_threshold::run(args, context),
        Command::Predict(args) => predict::run(args, context),
        Command::Embed(args) => embed::run(args, context),
        Command::Report(args) => report::run(args, context),
        Command::Info(args) => info::run(args, context),
        Command::Compare(args) => compare::run(args, context),
        Command::Export(args) => export::run(args, context),
        Command::LrFind(args) => lr_find::run(args, context),
        Command::Bench(args) => bench::run(args, context),
        Command::ShowBatch(args) => show_batch::run(args, context),
        Command::Check(args) => check::run(args, context),
        Command::Init(args) => init::run(args, context),
        Command::Completions(args) => completions::run(args, program()),
    }
}
