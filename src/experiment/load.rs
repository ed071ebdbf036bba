//! From what a user asks for to a checked config with nothing left relative or implied.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::document::Document;
use super::survey::Survey;
use super::{CONFIGS, Config, Experiment, Override, builtin, root};
use crate::data::layout::{self, Answers, Recognised};
use crate::data::{DataConfig, TaskKind, read_text};
use crate::model::{HeadKind, WeightSource};
use crate::progress::Progress;
use crate::task::BadKey;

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
    /// It is the same for every way of naming one config.
    pub origin: String,
    /// What its paths are relative to.
    base: PathBuf,
    text: String,
    /// These become [`Experiment::answers`].
    answers: Option<Vec<String>>,
}

impl Source {
    fn of(request: &Request, progress: &dyn Progress) -> Result<Self> {
        match (&request.config, &request.data) {
            (Some(path), _) => Self::read(path),
            (None, Some(data)) => Self::recognise(data, &request.overrides, progress),
            (None, None) => bail!("name a config with --config, or data with --data"),
        }
    }

    fn document<'a>(&self, overrides: &'a [Override]) -> Document<'a> {
        Document { name: self.label.clone(), text: self.text.clone(), overrides }
    }

    /// Returns the recipe for a config that names only its data, and otherwise nothing. With it
    /// comes the `survey` that it was fitted to.
    pub(super) fn default_recipe(
        &self,
        request: &Request,
        survey: impl FnOnce(&Config) -> Option<Survey>,
    ) -> Result<(String, Option<Survey>)> {
        let document = self.document(&request.overrides);
        if !document.written()?.keys().all(|key| ["seed", "preset", "data"].contains(&key.as_str()))
        {
            if document.parse()?.preset.is_some() {
                let reason = "chooses a default recipe, but this config has a recipe of its own; \
                              use one or the other";
                return Err(document.blame("preset", reason));
            }
            return Ok((String::new(), None));
        }
        // The other overrides may reach into stages that are not there yet.
        let choices = ["data", "seed", "preset", "model.arch", "model.head"];
        let chooses = |it: &&Override| it.is_of_data() || choices.iter().any(|key| it.covers(key));
        let overrides: Vec<_> = request.overrides.iter().filter(chooses).cloned().collect();
        let mut config = self.document(&overrides).parse()?;
        config.data.root = data_root(&document, &config, &self.base, request.data.as_deref())?;
        if !document.is_overridden("model.head") {
            config.model.head = Some(HeadKind::HeatMap);
        }
        let arch = document.is_overridden("model.arch").then_some(config.model.arch);
        let survey = survey(&config);
        let shapes = survey.as_ref().and_then(Survey::shapes).unwrap_or_default();
        Ok((config.default_recipe(arch, &shapes), survey))
    }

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
            // The path is relative where possible, as `runs/` is, so that the two can move
            // together.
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
        Self::of_layout(&path, &found.config, overrides)
    }

    /// Names only the `data` that was recognised at `path`, with the help of `overrides`.
    pub(super) fn of_layout(
        path: &Path,
        data: &DataConfig,
        overrides: &[Override],
    ) -> Result<Self> {
        let table = toml::Table::from_iter([("data".into(), toml::Value::try_from(data)?)]);
        Ok(Self {
            label: DEFAULT_ORIGIN.into(),
            name: stem(path),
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
pub(super) fn recognise(path: &Path, overrides: &[Override]) -> Result<Recognised> {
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
    /// A default recipe for points reads the images, to fit itself to them.
    pub fn load(request: &Request, progress: &dyn Progress) -> Result<Self> {
        Self::read(Source::of(request, progress)?, request, progress)
    }

    /// The config of `request`, for those who only need its data.
    pub(super) fn load_unfitted(request: &Request, progress: &dyn Progress) -> Result<Self> {
        Self::read_with(Source::of(request, progress)?, request, |_| None, progress)
    }

    pub(super) fn read(source: Source, request: &Request, progress: &dyn Progress) -> Result<Self> {
        Self::read_with(source, request, |config| Survey::of(config, progress), progress)
    }

    fn read_with(
        source: Source,
        request: &Request,
        survey: impl FnOnce(&Config) -> Option<Survey>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut document = source.document(&request.overrides);
        let (recipe, survey) = source.default_recipe(request, survey)?;
        document.text += &format!("\n{recipe}");
        let mut config = resolve(&document, &source.base, request.data.as_deref())?;
        round_sizes(&mut config).iter().for_each(|note| progress.note(note));
        Ok(Self {
            config,
            name: source.name,
            origin: source.origin,
            answers: source.answers,
            earlier: None,
            survey: survey.map(Arc::new),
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

/// Rounds every size to one that the body can read, and says which ones changed.
fn round_sizes(config: &mut Config) -> BTreeSet<String> {
    let of_stages = config.train.stages.iter_mut().flat_map(|stage| &mut stage.size);
    of_stages
        .chain([&mut config.images.size])
        .filter_map(|size| config.model.arch.round(size))
        .collect()
}

/// Where the data lies, whatever the current folder. `data` is the user's `--data`.
fn data_root(
    document: &Document,
    config: &Config,
    base: &Path,
    data: Option<&str>,
) -> Result<String> {
    if let Some(data) = data {
        return root::anchor(data, Path::new(".")).context("--data");
    }
    ensure!(
        !config.data.root.is_empty(),
        "{} does not say where the data is: add --data DIR, or set `data.root`",
        document.name
    );
    root::anchor(&config.data.root, document.base_of("data.root", base))
        .map_err(|error| document.blame("data.root", error))
}

fn resolve(document: &Document, base: &Path, data: Option<&str>) -> Result<Config> {
    let mut config = document.parse()?;
    let base_of = |key| document.base_of(key, base);
    config.data.root = data_root(document, &config, base, data)?;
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
    if let Some(window) = config.augment.window {
        let can_window = head == HeadKind::HeatMap && !config.model.arch.is_transformer();
        let reason = match config.data.task {
            TaskKind::Points if window == 1.0 || can_window => None,
            TaskKind::Points => Some("must be 1, except for a ResNet under the heat-map head"),
            _ => Some("is for points, since a window may miss what a label is about"),
        };
        reason.map_or(Ok(()), |reason| Err(document.blame("augment.window", reason)))?;
    }
    let blame = |table, bad: BadKey| document.blame(&format!("{table}.{}", bad.key), bad.reason);
    config.task.check(config.data.task).map_err(|bad| blame("task", bad))?;
    // Whoever gives a stage its length on the command line wants it to run.
    for position in 0..config.train.stages.len() {
        let key = format!("train.stages.{position}.epochs");
        if document.overrides.iter().any(|setting| setting.key == key)
            && config.train.stages[position].epochs() > 0
        {
            config.train.insist_on(position);
        }
    }
    config.train.resolve(config.model.arch, head).map_err(|bad| blame("train", bad))?;
    Ok(config)
}

fn stem(path: &Path) -> String {
    (path.file_stem()).map_or("run".into(), |stem| stem.to_string_lossy().into_owned())
}
