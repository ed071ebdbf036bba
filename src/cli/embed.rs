//! `onecycle embed`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onecycle::experiment::{Preset, Selection, default_body};
use onecycle::progress::{Progress, Unit};
use onecycle::run::npy;
use onecycle::train::Extractor;
use serde_json::json;

use super::arguments::find_model;
use super::images::ImageArgs;
use super::{Context, output};

/// Compute images' features, keep them, and write them for NumPy
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle embed photos/ --out features.npy > paths.txt
  onecycle embed photos/ --shard 2/8")]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    /// Write a row of unit length for each path that is printed
    #[arg(long, value_name = "FILE.npy", value_parser = npy_path)]
    out: Option<PathBuf>,
    /// Use this run's body
    #[arg(long, value_name = "DIR", group = "body")]
    run: Option<PathBuf>,
    /// Use this model file's body
    #[arg(long, value_name = "FILE", group = "body")]
    model: Option<PathBuf>,
    /// Use the pretrained body of this default recipe [default: balanced]
    #[arg(long, group = "body")]
    preset: Option<Preset>,
}

/// The extension keeps `--out photos/*` from replacing the first photo.
fn npy_path(text: &str) -> Result<PathBuf> {
    ensure!(text.ends_with(".npy"), "the file's name must end in .npy");
    Ok(text.into())
}

impl Args {
    fn extractor(&self, context: &Context) -> Result<Extractor> {
        if self.run.is_none() && self.model.is_none() {
            let preset = self.preset.unwrap_or_default();
            return default_body(preset, &context.compute()?, &context.terminal);
        }
        let selection =
            Selection { run: self.run.clone(), model: self.model.clone(), ..Selection::default() };
        find_model(selection, context)?.file.extractor(&context.compute()?)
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

pub fn run(args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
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
    match &args.out {
        Some(out) => npy::save(out, width, embed)?,
        None => embed(&mut |_| Ok(()))?,
    }
    extractor.warn_of_store(terminal);
    images.finish()
}
