//! `onecycle init`.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::experiment::{Draft, Override, Preset};

use super::context::Context;
use super::output;

/// Print a commented config for a folder or a table
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle init photos > photos.toml")]
pub struct Args {
    /// A folder of images, or a table
    #[arg(value_name = "DATA")]
    data: PathBuf,
    /// The recipe to print
    #[arg(long, default_value = "balanced")]
    preset: Preset,
    /// Answer a question about the data, or replace any other key. Repeatable
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let draft = Draft::of(&args.data, args.preset, &args.overrides)?;
    if context.json { output::json(&draft) } else { output::line(draft.config) }
}
