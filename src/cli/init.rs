//! `onecycle init`

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{self, PathBuf};

use anyhow::Result;
use onecycle::data::DataConfig;
use onecycle::experiment::{Experiment, Override, Preset, Request, recognise};
use onecycle::progress::Silent;
use serde_json::json;

use super::{Context, output};

/// What is said above the line that starts with each key.
const COMMENTS: [(&str, &str); 8] = [
    ("root", "A folder or a table. A relative path is relative to this file."),
    ("task", "multi-label, single-label, points or values"),
    ("source", "table, folders (one per class), voc, coco, yolo or biwi"),
    (
        "skip_unreadable",
        "true leaves out missing and unreadable images, instead of refusing to start",
    ),
    ("labels", "The column of labels"),
    ("delimiter", "What stands between the labels of one cell"),
    ("columns", "The columns to learn"),
    ("group", "Images that share this column's value stay on one side of the split"),
];

/// Print a commented config for a folder or a table
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle init photos > photos.toml")]
pub struct Args {
    /// The data's folder or table
    #[arg(value_name = "DIR")]
    data: PathBuf,
    /// The recipe to print
    #[arg(long, default_value = "balanced")]
    preset: Preset,
    /// Answer what recognition asks, or replace any other key. Repeatable
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    // Absolute, because we cannot know where the config will be saved.
    let root = path::absolute(&args.data)?;
    let found = recognise(&root, &args.overrides)?;
    let mut text = String::new();
    for line in format!("Recognised {}", found.description).lines() {
        writeln!(text, "# {line}")?;
    }
    let is_plain = args.overrides.iter().all(Override::is_of_data);
    let overrides = [vec![Override::preset(args.preset)], args.overrides].concat();
    let request = Request { config: None, data: Some(root.display().to_string()), overrides };
    if is_plain {
        text += &commented(&found.config)?;
        write!(text, "\n{}", Experiment::default_recipe(&request, &Silent)?.trim_end())?;
    } else {
        // The comments of a recipe would not describe the changed one.
        text += Experiment::load(&request, &Silent)?.config.to_toml()?.trim_end();
    }

    if context.json {
        output::json(&json!({ "task": found.config.task, "config": text }))
    } else {
        output::line(text)
    }
}

fn commented(data: &DataConfig) -> Result<String> {
    let mut text = "seed = 0\n\n".to_owned();
    for line in toml::to_string(&BTreeMap::from([("data", data)]))?.lines() {
        let key = line.split(' ').next();
        if let Some((_, comment)) = COMMENTS.iter().find(|(name, _)| key == Some(name)) {
            writeln!(text, "# {comment}")?;
        }
        writeln!(text, "{line}")?;
    }
    Ok(text)
}
