//! `onecycle embed`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onecycle::experiment::{Preset, Selection, default_body};
use onecycle::progress::{Progress, Unit};
use onecycle::run::npy;
use onecycle::train::Extractor;
use serde_json::json;

use super::context::Context;
use super::destination::Destination;
use super::images::ImageArgs;
use super::model_args::find_model;
use super::output;
use super::usage::Usage;

/// Compute images' features, keep them, and write them for NumPy
#[derive(clap::Args)]
#[command(override_usage = "onecycle embed [OPTIONS] [RUN] <PATH>...")]
#[command(after_help = "Examples:
  onecycle embed photos/ --out features.npy > paths.txt
  onecycle embed photos/ --shard 2/8")]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    /// Write the features to this file: a row of unit length for each path that is printed
    #[arg(long, value_name = "FILE.npy")]
    out: Option<PathBuf>,
    /// Use the body of this run or model file
    #[arg(long, visible_alias = "model", value_name = "RUN", group = "body")]
    run: Option<PathBuf>,
    /// Use the pretrained body of this default recipe [default: balanced]
    #[arg(long, group = "body")]
    preset: Option<Preset>,
}

impl Args {
    fn extractor(&self, context: &Context) -> Result<Extractor> {
        match &self.run {
            Some(run) => {
                find_model(Selection::of(run), context)?.file.extractor(&context.compute()?)
            }
            None => default_body(
                self.preset.unwrap_or_default(),
                &context.compute()?,
                &context.terminal,
            ),
        }
    }

    /// The file is the result where there is one, so it is finished even if stdout closes.
    fn print(&self, path: &Path, json: bool) -> Result<()> {
        let path = path.display().to_string();
        let printed = match json {
            true => output::json(&json!({ "path": path })),
            // A line break in a name would put the later lines beside the wrong rows.
            false => output::line(path.replace('\n', "\u{fffd}")),
        };
        match printed {
            Err(error) if error.is::<output::Closed>() && self.out.is_some() => Ok(()),
            printed => printed,
        }
    }
}

pub fn run(mut args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    if let Some(run) = args.images.take_model()? {
        ensure!(
            args.preset.is_none() && args.run.replace(run).is_none(),
            Usage("features come from one body: give one run, or --preset".into())
        );
    }
    let file = args.out.as_deref().map(|out| Destination::new(out, "features.npy")).transpose()?;
    let mut images = args.images.open(Vec::new(), terminal)?;
    let mut extractor = args.extractor(context)?;
    let width = extractor.embedding_width()?;
    terminal.start("embedding", None, Unit::Images);
    let mut embed = |write: &mut npy::Push| {
        let size = extractor.batch_size();
        while let Some(batch) = images.answer_batch(size, |paths| extractor.embed(paths))? {
            for (path, row) in batch {
                write(&row)?;
                terminal.suspend(|| args.print(&path, context.json))?;
            }
        }
        // A mistyped path must not replace an earlier file with an empty one.
        images.require_any()
    };
    match file {
        Some(file) => npy::save(file.prepare()?, width, embed)?,
        None => embed(&mut |_| Ok(()))?,
    }
    extractor.warn_of_store(terminal);
    images.finish()
}
