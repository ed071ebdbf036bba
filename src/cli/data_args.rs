//! The arguments that name data and the recipe for it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use onecycle::experiment::{Experiment, Override, Preset, Request, is_config};
use onecycle::run::Run;

use super::context::Context;
use super::output::quoted;
use super::usage::Usage;

/// None of these is required.
#[derive(Args)]
pub struct DataArgs {
    /// A folder of images or a table, as for --data; or a config, as for --config
    #[arg(value_name = "DATA", value_parser = NonEmptyStringValueParser::new())]
    subject: Option<String>,
    /// The data's folder or table. Its layout is recognised, unless a config describes it
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    data: Option<String>,
    /// A TOML file, or a built-in config: demo, folders, pascal, pascal-fast, pascal-best, biwi
    /// or biwi-fast
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The recipe for data that comes without one [default: balanced]
    #[arg(long)]
    preset: Option<Preset>,
    /// Replace one key of the config, or answer a question about the data. Repeatable; strings
    /// need no quotes
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

impl DataArgs {
    pub fn request(&self) -> Result<Request> {
        let mut request = Request {
            config: self.config.clone(),
            data: self.data.clone(),
            overrides: self.overrides.clone(),
        };
        request.overrides.extend(self.preset.map(Override::preset));
        let Some(subject) = &self.subject else { return Ok(request) };
        let path = Path::new(subject);
        ensure!(
            Run::open(path).is_err(),
            Usage(format!(
                "{subject} is a run, and not data. `train --resume {0}` finishes it, and \
                 `train --from {0}` goes on from it",
                quoted(subject)
            ))
        );
        let (flag, is_repeated) = if is_config(path) {
            ("--config", request.config.replace(path.into()).is_some())
        } else {
            ("--data", request.data.replace(subject.clone()).is_some())
        };
        ensure!(
            !is_repeated,
            Usage(format!("{subject} stands for {flag}, which is given too; keep one of them"))
        );
        Ok(request)
    }
}

/// For a command that needs a config or data.
#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["subject", "config", "data"]).multiple(true).required(true))]
pub struct ConfigArgs {
    #[command(flatten)]
    data: DataArgs,
}

impl ConfigArgs {
    pub fn load(&self, context: &Context) -> Result<Experiment> {
        Experiment::load(&self.data.request()?, &context.terminal)
    }
}
