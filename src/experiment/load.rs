//! From what a user asks for to a checked config with nothing left relative or implied.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::document::Document;
use super::{CONFIGS, Config, Experiment, Override, builtin, default_recipe, root};
use crate::data::layout::{self, Answers, Recognised};
use crate::data::read_text;
use crate::model::WeightSource;
use crate::progress::Progress;

/// The origin of a run that had no config.
pub(super) const DEFAULT_ORIGIN: &str = "the default recipe";

/// `--config`, `--data` and `--set`. Paths in the last two are relative to the current folder.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A file, or the name of a built-in config.
    pub config: Option<PathBuf>,
    /// Replaces `data.root`. With no config, its layout is recognised.
    pub data: Option<String>,
    pub overrides: Vec<Override>,
}

/// A config's text, and where it came from.
pub(super) struct Source {
    /// What messages call it.
    label: String,
    /// What runs are named after.
    name: String,
    /// The same for every way of naming one config.
    pub origin: String,
    /// What its paths are relative to.
    base: PathBuf,
    text: String,
    /// As [`Experiment::answers`].
    answers: Option<Vec<String>>,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let (text, base) = match builtin::find(path) {
            _ if path.exists() && !path.is_dir() => (read_text(path)?, path.with_file_name(".")),
            Some((_, text)) => (text.to_owned(), ".".into()),
            None => bail!(
                "there is no config file {}; the built-in ones are {}",
                path.display(),
                CONFIGS.map(|(name, _)| name).join(", ")
            ),
        };
        let name = stem(path);
        let origin = if CONFIGS.contains(&(&name, &text)) {
            name.clone()
        } else {
            // Relative where possible, as `runs/` is, so that the two can move together.
            let path = path.canonicalize().unwrap_or(path.to_owned());
            let here = Path::new(".").canonicalize()?;
            path.strip_prefix(here).unwrap_or(&path).display().to_string()
        };
        Ok(Self { label: path.display().to_string(), name, origin, base, text, answers: None })
    }

    /// Settings that come from the run in `folder`. New runs take its name, without its number.
    pub(super) fn of_run(
        folder: &Path,
        origin: String,
        text: String,
        answers: Option<Vec<String>>,
    ) -> Self {
        let name = stem(folder);
        let numbered = name.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
        let name = numbered.map_or(&name[..], |(name, _)| name).to_owned();
        Self {
            label: format!("the config of {}", folder.display()),
            name,
            origin,
            base: ".".into(),
            text,
            answers,
        }
    }

    /// Where the data that a user names lies, after any download.
    pub(super) fn folder_of(data: &str, progress: &dyn Progress) -> Result<PathBuf> {
        root::fetch(&root::anchor(data, Path::new("."))?, progress)
    }

    fn recognise(data: &str, overrides: &[Override], progress: &dyn Progress) -> Result<Self> {
        let path = Self::folder_of(data, progress)?;
        let found = recognise(&path, overrides)?;
        progress.note(&format!("recognised {}", found.description));
        let table =
            toml::Table::from_iter([("data".into(), toml::Value::try_from(&found.config)?)]);
        Ok(Self {
            label: DEFAULT_ORIGIN.into(),
            name: stem(&path),
            origin: DEFAULT_ORIGIN.into(),
            base: ".".into(),
            text: table.to_string(),
            answers: Some(
                overrides.iter().filter(|it| it.is_of_data()).map(Override::assignment).collect(),
            ),
        })
    }
}

/// The layout of the data at `path`, with those of `overrides` that are about data as answers.
pub fn recognise(path: &Path, overrides: &[Override]) -> Result<Recognised> {
    let overrides: Vec<_> = overrides.iter().filter(|it| it.is_of_data()).cloned().collect();
    let unanswered = BTreeMap::from([("data", Answers::default().config)]);
    let document = Document {
        name: DEFAULT_ORIGIN.into(),
        text: toml::to_string(&unanswered)?,
        overrides: &overrides,
    };
    let answers = Answers {
        config: document.parse()?.data,
        has_task: document.is_overridden("data.task"),
        has_source: document.is_overridden("data.source"),
    };
    layout::recognise(path, &answers)
}

impl Experiment {
    pub fn load(request: &Request, progress: &dyn Progress) -> Result<Self> {
        let source = match (&request.config, &request.data) {
            (Some(path), _) => Source::read(path)?,
            (None, Some(data)) => Source::recognise(data, &request.overrides, progress)?,
            (None, None) => bail!("name a config with --config, or data with --data"),
        };
        Self::read(source, request, progress)
    }

    pub(super) fn read(source: Source, request: &Request, progress: &dyn Progress) -> Result<Self> {
        let mut document =
            Document { name: source.label, text: source.text, overrides: &request.overrides };
        add_default_recipe(&mut document)?;
        let mut config = resolve(&document, &source.base, request.data.as_deref())?;
        round_sizes(&mut config).iter().for_each(|note| progress.note(note));
        Ok(Self {
            config,
            name: source.name,
            origin: source.origin,
            answers: source.answers,
            earlier: None,
        })
    }
}

/// Reads the text that [`Config::to_toml`] wrote of a resolved config.
pub(super) fn reread(text: &str, overrides: &[Override]) -> Result<Config> {
    let document = Document { name: "the run's config".into(), text: text.into(), overrides };
    let mut config = resolve(&document, Path::new("."), None)?;
    round_sizes(&mut config);
    Ok(config)
}

/// Gives a config that names only its data the recipe for its task, its preset and its body.
fn add_default_recipe(document: &mut Document) -> Result<()> {
    let tables = document.written()?;
    if !tables.keys().all(|key| ["seed", "preset", "data"].contains(&key.as_str())) {
        if document.parse()?.preset.is_some() {
            let reason = "chooses a default recipe, but this config has a recipe of its own; \
                          use one or the other";
            return Err(document.blame("preset", reason));
        }
        return Ok(());
    }
    // The other overrides may reach into stages that are not there yet.
    let choices = ["data.task", "preset", "model.arch"];
    let chooses = |setting: &&Override| choices.iter().any(|key| setting.covers(key));
    let overrides: Vec<_> = document.overrides.iter().filter(chooses).cloned().collect();
    let Config { data, preset, model, .. } =
        Document { overrides: &overrides, ..document.clone() }.parse()?;
    let arch = document.is_overridden("model.arch").then_some(model.arch);
    document.text += "\n";
    document.text += default_recipe(data.task, preset.unwrap_or_default(), arch);
    Ok(())
}

/// Rounds every size to one that the body can read, and says which ones changed.
fn round_sizes(config: &mut Config) -> BTreeSet<String> {
    let of_stages = config.train.stages.iter_mut().flat_map(|stage| &mut stage.size);
    of_stages
        .chain([&mut config.images.size])
        .filter_map(|size| config.model.arch.round(size))
        .collect()
}

fn resolve(document: &Document, base: &Path, data: Option<&str>) -> Result<Config> {
    let mut config = document.parse()?;
    let base_of = |key| {
        if document.is_overridden(key) { Path::new(".") } else { base }
    };

    ensure!(
        data.is_some() || !config.data.root.is_empty(),
        "{} does not say where the data is: add --data DIR, or set `data.root`",
        document.name
    );
    config.data.root = match data {
        Some(data) => root::anchor(data, Path::new(".")).context("--data")?,
        None => root::anchor(&config.data.root, base_of("data.root"))
            .map_err(|error| document.blame("data.root", error))?,
    };
    config.model.weights = Some(match config.model.source(base_of("model.weights")) {
        WeightSource::None => "none".into(),
        WeightSource::Hub(repository) => repository,
        WeightSource::File(_) => {
            root::absolute(&config.model.weights_name(), base_of("model.weights"))
                .map_err(|error| document.blame("model.weights", error))?
        }
    });

    let head = config.task.choose_head(config.data.task, config.model.head);
    let head =
        *config.model.head.insert(head.map_err(|error| document.blame("model.head", error))?);
    (config.task.check(config.data.task)).map_err(|error| {
        // The message begins with its key.
        let message = error.to_string();
        document.blame(message.split(' ').next().unwrap_or_default(), &message)
    })?;
    // Whoever gives a stage its length on the command line wants it to run.
    for position in 0..config.train.stages.len() {
        let key = format!("train.stages.{position}.epochs");
        if document.overrides.iter().any(|setting| setting.key == key)
            && config.train.stages[position].epochs() > 0
        {
            config.train.insist_on(position);
        }
    }
    (config.train.resolve(config.model.arch, head))
        .map_err(|bad| document.blame(&format!("train.{}", bad.key), bad.reason))?;
    Ok(config)
}

fn stem(path: &Path) -> String {
    (path.file_stem()).map_or("run".into(), |stem| stem.to_string_lossy().into_owned())
}
