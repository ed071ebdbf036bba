//! `train --from`: the settings of a run that goes on from another.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use super::earlier::Earlier;
use super::load::{Source, recognise};
use super::{Experiment, Override, Request};
use crate::model::Arch;
use crate::progress::Progress;

impl Experiment {
    /// The settings of the finished run in `folder`, with `request`'s data and overrides. A preset
    /// among those replaces the run's recipe.
    pub fn following(folder: &Path, request: &Request, progress: &dyn Progress) -> Result<Self> {
        let earlier = Earlier::open(folder)?;
        let record = &earlier.record;
        let mut config = earlier.config.clone();

        // Recognising the data anew finds the columns of new labels too.
        let mut answers = record.answers.clone();
        if let Some(answers) = &mut answers {
            let given = request.overrides.iter().filter(|it| it.is_of_data());
            let task = format!("data.task={}", config.data.task);
            answers.retain(|answer| !answer.starts_with("data.task="));
            answers.extend([task].into_iter().chain(given.map(Override::assignment)));
            let overrides: Vec<_> = answers.iter().map(|it| it.parse()).collect::<Result<_>>()?;
            let root =
                Source::folder_of(request.data.as_ref().unwrap_or(&config.data.root), progress)?;
            let found = recognise(&root, &overrides)?;
            progress.note(&format!("recognised {}", found.description));
            config.data = found.config;
        }

        let mut tables: toml::Table = config.to_toml()?.parse()?;
        let mut overrides = Vec::new();
        let given = |key| request.overrides.iter().rfind(|it| it.covers(key));
        let asked = given("model.arch").and_then(|it| Arch::from_str(&it.text, false).ok());
        if asked.is_some_and(|arch| arch.is_transformer() != config.model.arch.is_transformer()) {
            // The stages of one family do not suit the other.
            tables.retain(|key, _| ["seed", "data"].contains(&key));
        } else if let Some(preset) = given("preset") {
            tables.retain(|key, _| ["seed", "data"].contains(&key));
            // Only the best recipe is asked for because of its body.
            if preset.text != "best" && given("model.arch").is_none() {
                let body = ["arch", "layers", "weights"];
                let settings = super::settings::of(&record.config)?;
                let kept = body.map(|key| format!("model.{key}"));
                for (key, value) in settings.iter().filter(|(key, _)| kept.contains(key)) {
                    overrides.push(format!("{key}={value}").parse()?);
                }
            }
        } else if given("model.arch").is_some()
            && let Some(model) = tables["model"].as_table_mut()
        {
            model.remove("weights");
        }
        overrides.extend(request.overrides.iter().cloned());
        let source = Source::of_run(folder, record.origin.clone(), tables.to_string(), answers);
        let request = Request { overrides, ..request.clone() };
        Ok(Self { earlier: Some(Arc::new(earlier)), ..Self::read(source, &request, progress)? })
    }
}
