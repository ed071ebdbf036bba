//! The arguments that choose a trained model.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use onecycle::experiment::{Override, Request, Selection, Trained};
use onecycle::progress::Progress;
use onecycle::run::Run;
use onecycle::task::{TaskSpec, Threshold};

use super::context::Context;
use super::usage::Usage;

/// Names one model.
#[derive(Args)]
pub struct RunArgs {
    /// A finished run's folder, or a model file [default: the newest run under runs/]
    #[arg(value_name = "RUN")]
    subject: Option<PathBuf>,
    /// Another way to give RUN
    #[arg(long, visible_alias = "model", value_name = "RUN", conflicts_with = "subject")]
    run: Option<PathBuf>,
}

impl RunArgs {
    pub fn path(&self) -> Option<PathBuf> {
        self.subject.as_ref().or(self.run.as_ref()).cloned()
    }
}

/// For a command that scores a model on images.
#[derive(Args)]
pub struct ModelArgs {
    #[command(flatten)]
    run: RunArgs,
    /// Score on this folder or table, in place of the run's own validation images
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    data: Option<String>,
    /// Without RUN, take the newest run of this config. With RUN, score on this config's data
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Without RUN, take the newest run that has this value. With RUN, change how the data is
    /// read, by a key of [data]. Repeatable
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

impl ModelArgs {
    pub fn open(&self, context: &Context) -> Result<Trained> {
        let is_no_run = |path: &&Path| path.is_dir() && Run::open(path).is_err();
        if let Some(folder) = self.run.subject.as_deref().filter(is_no_run) {
            let folder = folder.display();
            return Err(Usage(format!(
                "{folder} is not a run's folder. If it holds images to score, put --data before it"
            ))
            .into());
        }
        let request = Request {
            config: self.config.clone(),
            data: self.data.clone(),
            overrides: self.overrides.clone(),
        };
        find_model(Selection { model: self.run.path(), request }, context)
    }
}

/// For a command that reads no data set, so that these flags can only choose among the runs.
#[derive(Args)]
#[command(next_help_heading = "Choosing among the runs under runs/")]
pub struct NewestArgs {
    /// Take the newest run of this config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With --config, prefer a run that was trained on this data
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    data: Option<String>,
    /// Take the newest run that has this value. Repeatable
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

impl NewestArgs {
    /// The model that was `named`, or else the newest that fits these flags.
    pub fn open(&self, named: Option<PathBuf>, context: &Context) -> Result<Trained> {
        self.require_effect(named.is_some())?;
        let request = Request {
            config: self.config.clone(),
            data: self.data.clone(),
            overrides: self.overrides.clone(),
        };
        let trained = find_model(Selection { model: named, request }, context)?;
        if let Some(data) = trained.other_data() {
            ensure!(Path::new(&data).exists(), "there is no data at {data}: check --data");
            context.terminal.note(&format!("warning: no run of that config was trained on {data}"));
        }
        Ok(trained)
    }

    fn require_effect(&self, is_named: bool) -> Result<()> {
        ensure!(
            self.data.is_none() || self.config.is_some(),
            Usage(
                "--data would do nothing: this command reads no data set, and takes the flag only \
                 to choose among the runs of a --config"
                    .into()
            )
        );
        let flag = if self.config.is_some() { "--config" } else { "--set" };
        ensure!(
            !is_named || (self.config.is_none() && self.overrides.is_empty()),
            Usage(format!(
                "{flag} would do nothing: it chooses among the runs, and you have named one"
            ))
        );
        Ok(())
    }
}

/// Says which model it found.
pub fn find_model(selection: Selection, context: &Context) -> Result<Trained> {
    let trained = Trained::find(selection)?;
    context.terminal.note(&format!("using {}", trained.file.path.display()));
    Ok(trained)
}

/// For a command that turns probabilities into labels.
#[derive(Args)]
pub struct ThresholdArgs {
    /// Let a multi-label model give every label above this probability [default: its own
    /// thresholds]
    #[arg(long, value_name = "T")]
    thresh: Option<Threshold>,
}

impl ThresholdArgs {
    pub fn apply(&self, spec: &TaskSpec) -> Result<TaskSpec> {
        self.thresh.map_or_else(|| Ok(spec.clone()), |threshold| spec.with_threshold(threshold))
    }
}
