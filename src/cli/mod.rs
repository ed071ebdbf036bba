//! Arguments, progress, printing and exit status: a file per command.

mod arguments;
mod bench;
mod check;
mod compare;
mod completions;
mod embed;
mod export;
mod grid;
mod images;
mod init;
mod interrupt;
mod lr_find;
mod need;
mod output;
mod predict;
mod report;
mod scores;
mod show_batch;
mod sweep_threshold;
mod terminal;
#[cfg(test)]
mod tests;
mod train;
mod validate;
mod watcher;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use onecycle::data::Question;
use onecycle::kernels::{self, Compute};
use onecycle::run::Hardware;
use onecycle::train::Interrupted;

use arguments::{ConfigArgs, GlobalArgs, ModelArgs};
use interrupt::Interrupt;
use terminal::Terminal;

/// Fine-tune a pretrained network on your own images.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  onecycle train --config demo")]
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
    Compare(compare::Args),
    Export(export::Args),
    LrFind(lr_find::Args),
    ShowBatch(show_batch::Args),
    Check(check::Args),
    Init(init::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

/// What every command is given.
pub struct Context {
    pub json: bool,
    pub hardware: Hardware,
    pub terminal: Terminal,
    pub interrupt: Interrupt,
}

impl Context {
    pub fn compute(&self) -> Result<Compute> {
        Compute::announced(self.hardware.options(), &self.terminal)
    }
}

pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else {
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
    ExitCode::FAILURE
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
        Command::Compare(args) => compare::run(args, context),
        Command::Export(args) => export::run(args, context),
        Command::LrFind(args) => lr_find::run(args, context),
        Command::Bench(args) => bench::run(args, context),
        Command::ShowBatch(args) => show_batch::run(args, context),
        Command::Check(args) => check::run(args, context),
        Command::Init(args) => init::run(args, context),
        Command::Completions(args) => completions::run(args),
    }
}

fn is_out_of_space(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}
