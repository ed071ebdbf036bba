//! The flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use onecycle::experiment::{Experiment, Override, Request, Selection, Trained, runs_in};
use onecycle::kernels::{DeviceChoice, KernelChoice, Precision};
use onecycle::progress::Progress;
use onecycle::run::Hardware;
use onecycle::task::{TaskSpec, Threshold};
use onecycle::train::ModelFile;

use super::Context;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct GlobalArgs {
    /// auto, cpu, cuda or cuda:N [default: auto]
    #[arg(long, global = true)]
    device: Option<DeviceChoice>,
    /// The number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The number format of the network's activations [default: auto]
    #[arg(long, global = true)]
    precision: Option<Precision>,
    /// What computes the network's body [default: tuned]
    #[arg(long, global = true)]
    kernels: Option<KernelChoice>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl GlobalArgs {
    pub fn hardware(&self) -> Hardware {
        Hardware {
            device: self.device,
            threads: self.threads.map(usize::from),
            precision: self.precision,
            kernels: self.kernels,
        }
    }
}

/// Flags that name a config and its data. None of them is required.
#[derive(Args)]
pub struct RequestArgs {
    /// A TOML file, or a built-in config: demo, folders, pascal, pascal-fast, pascal-best, biwi
    /// or biwi-fast
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The data's folder or table, in place of the config's data.root. Without a config, its
    /// layout is recognised
    #[arg(long, value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    data: Option<String>,
    /// Replace one key of the config. Repeatable; strings need no quotes
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

impl RequestArgs {
    pub fn request(&self) -> Request {
        Request {
            config: self.config.clone(),
            data: self.data.clone(),
            overrides: self.overrides.clone(),
        }
    }
}

/// For a command that needs a config or data.
#[derive(Args)]
#[command(group = ArgGroup::new("input").args(["config", "data"]).multiple(true).required(true))]
pub struct ConfigArgs {
    #[command(flatten)]
    request: RequestArgs,
}

impl ConfigArgs {
    pub fn load(&self, context: &Context) -> Result<Experiment> {
        Experiment::load(&self.request.request(), &context.terminal)
    }
}

/// For a command that needs a trained model.
#[derive(Args)]
pub struct ModelArgs {
    /// A finished run [default: the newest under runs/, or the newest of --config]
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    run: Option<PathBuf>,
    /// A model file
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    request: RequestArgs,
}

impl ModelArgs {
    pub fn open(&self, context: &Context) -> Result<Trained> {
        let request = self.request.request();
        find_model(Selection { run: self.run.clone(), model: self.model.clone(), request }, context)
    }
}

/// For a command that can average several trained models.
#[derive(Args)]
pub struct EnsembleArgs {
    /// A finished run, or a folder of folds. Repeat it to average several [default: the newest
    /// under runs/, or the newest of --config]
    #[arg(long = "run", value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// A model file. Repeatable too
    #[arg(long = "model", value_name = "FILE")]
    models: Vec<PathBuf>,
    #[command(flatten)]
    request: RequestArgs,
}

impl EnsembleArgs {
    /// Gives at least one model.
    pub fn open(&self, context: &Context) -> Result<Vec<ModelFile>> {
        let newest = Selection { request: self.request.request(), ..Selection::default() };
        let mut selections = Vec::new();
        for folder in &self.runs {
            let runs = runs_in(folder)?.into_iter();
            selections.extend(runs.map(|run| Selection { run: Some(run), ..newest.clone() }));
        }
        let models = self.models.iter().cloned();
        selections.extend(models.map(|model| Selection { model: Some(model), ..newest.clone() }));
        if selections.is_empty() {
            selections.push(newest);
        }
        selections.into_iter().map(|selection| Ok(find_model(selection, context)?.file)).collect()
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
    /// Predict every label above this probability [default: the model's own thresholds]
    #[arg(long, value_name = "T")]
    thresh: Option<Threshold>,
}

impl ThresholdArgs {
    pub fn apply(&self, spec: &TaskSpec) -> Result<TaskSpec> {
        self.thresh.map_or_else(|| Ok(spec.clone()), |threshold| spec.with_threshold(threshold))
    }
}
