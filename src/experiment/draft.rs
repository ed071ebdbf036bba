//! A config for data that has none, as `init` prints it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{self, Path};

use anyhow::Result;
use serde::Serialize;

use super::load::{Source, recognise};
use super::survey::Survey;
use super::{Experiment, Override, Preset, Request};
use crate::data::{DataConfig, TaskKind};
use crate::progress::Silent;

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

#[derive(Serialize)]
pub struct Draft {
    pub task: TaskKind,
    /// Commented TOML.
    pub config: String,
}

impl Draft {
    pub fn of(data: &Path, preset: Preset, overrides: &[Override]) -> Result<Self> {
        // The path is absolute, because we cannot know where the config will be saved.
        let root = path::absolute(data)?;
        let found = recognise(&root, overrides)?;
        let mut text = String::new();
        for line in format!("Recognised {}", found.description).lines() {
            writeln!(text, "# {line}")?;
        }
        let source = Source::of_layout(&root, &found.config, overrides)?;
        let request = Request {
            config: None,
            data: Some(root.display().to_string()),
            overrides: [&[Override::preset(preset)], overrides].concat(),
        };
        if overrides.iter().all(Override::is_of_data) {
            let (recipe, _) = source.default_recipe(&request, |it| Survey::of(it, &Silent))?;
            write!(text, "{}\n{}", commented(&found.config)?, recipe.trim_end())?;
        } else {
            // The comments of a recipe would not describe the changed one.
            text += Experiment::read(source, &request, &Silent)?.config.to_toml()?.trim_end();
        }
        Ok(Self { task: found.config.task, config: text })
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
