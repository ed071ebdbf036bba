//! Many runs from one request: every combination of some settings, in every fold.
//!
//! A run's folder is named after a digest of all that decides its result. So any process finds
//! the same folder for the same run without a word to the others, and never for another run.

mod axis;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::Xxh3;

use super::settings::ROOT;
use super::shared::Shared;
use super::training::Claim;
use super::{Comparison, Experiment, Override, Request, Training, settings};
use crate::data::DataDigest;
use crate::kernels::Starting;
use crate::model::WeightSource;
use crate::progress::{Progress, Unit};
use crate::run::{Hardware, RUNS, Run};

pub use axis::{Axis, Shard};

const MAX_RUNS: usize = 1000;

/// Runs that have all been checked.
pub struct Grid {
    /// The last axis varies fastest, and the fold faster still.
    pub trials: Vec<Trial>,
    hardware: Hardware,
    shared: Arc<Shared>,
}

/// One run of a grid.
pub struct Trial {
    /// What sets it apart, such as "train.lr=0.01, fold 2".
    pub description: String,
    pub folder: PathBuf,
    /// Its value on each axis, as `key=value`.
    settings: Vec<String>,
    experiment: Experiment,
    data: DataDigest,
}

impl Grid {
    /// Checks every config, then its data and its model, and writes no run. `out` is the folder
    /// that holds the runs. Shards that leave the device to us take the GPUs in turn.
    pub fn plan(
        request: &Request,
        axes: &[Axis],
        folds: Option<usize>,
        out: Option<&Path>,
        hardware: Hardware,
        shard: Option<Shard>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let experiments = load(request, axes, folds, progress)?;
        let starting = Starting::new(hardware.options(), shard.map_or(0, Shard::turn))?;
        let shared = Shared::on(starting.wait(progress)?);
        let mut grid = Self { trials: Vec::new(), hardware, shared: Arc::new(shared) };
        for (settings, experiment) in experiments {
            let fold =
                folds.and(experiment.config.data.split.fold).map(|fold| format!("fold {fold}"));
            let description = settings.iter().cloned().chain(fold).collect::<Vec<_>>().join(", ");
            let (folder, data) = (grid.check(&experiment, out, &Muted(progress)))
                .with_context(|| format!("with {description}"))?;
            grid.trials.push(Trial { description, folder, settings, experiment, data });
        }
        Ok(grid)
    }

    /// Takes the trial's folder, to begin or to continue its run.
    pub fn claim(&self, trial: &Trial) -> Result<Claim> {
        let Trial { experiment, folder, data, .. } = trial;
        Training::claim(experiment, folder, data, self.hardware, &self.shared)
    }

    /// Compares the runs that are finished, whichever process trained them.
    pub fn comparison(&self) -> Result<Comparison> {
        Comparison::new(self.trials.iter().filter_map(Trial::finished))
    }

    /// The settings of the best row, as `key=value`. `None` unless all rows can be ranked.
    pub fn winner(&self, comparison: &Comparison) -> Option<&[String]> {
        let best =
            comparison.rows.first().filter(|_| comparison.rows.iter().all(|row| row.set == 0))?;
        let is_best = |trial: &&Trial| best.runs.contains(&trial.folder.display().to_string());
        self.trials.iter().find(is_best).map(|trial| &trial.settings[..])
    }

    /// The run's folder, and the digest of its data.
    fn check(
        &self,
        experiment: &Experiment,
        out: Option<&Path>,
        progress: &dyn Progress,
    ) -> Result<(PathBuf, DataDigest)> {
        out.iter().try_for_each(|out| experiment.require_outside_data(out))?;
        let compute = self.shared.compute(self.hardware.options())?;
        let setup = experiment.set_up(compute, &self.shared, progress)?;
        let data = setup.dataset.digest();
        let runs = out.map_or_else(|| experiment.output_folder().join(RUNS), Path::to_owned);
        let folder = runs.join(folder_name(experiment, &data, self.hardware)?);
        // The other folds have the same model as the first, so one check is enough.
        if experiment.config.data.split.fold.is_none_or(|fold| fold == 1)
            && finished(&folder).is_none()
        {
            setup.new_model(progress)?;
        }
        Ok((folder, data))
    }
}

impl Trial {
    pub fn finished(&self) -> Option<Run> {
        finished(&self.folder)
    }

    /// Says for each of `trials` whether it needs other features than the one before it.
    pub fn need_own_features<'a>(trials: impl Iterator<Item = &'a Self>) -> Result<Vec<bool>> {
        let shapes_features =
            |key: &String| ["model.", "images.", ROOT].iter().any(|table| key.starts_with(table));
        let mut before = None;
        let mut needs = Vec::new();
        for Self { experiment, .. } in trials {
            needs.push(match before.replace(&experiment.config) {
                Some(before) => experiment.config.differences(before)?.iter().any(shapes_features),
                None => true,
            });
        }
        Ok(needs)
    }
}

fn finished(folder: &Path) -> Option<Run> {
    Run::open(folder).ok().filter(Run::is_finished)
}

/// Each run's values on the axes, and its config.
fn load(
    request: &Request,
    axes: &[Axis],
    folds: Option<usize>,
    progress: &dyn Progress,
) -> Result<Vec<(Vec<String>, Experiment)>> {
    let mut keys = HashSet::new();
    if let Some(axis) = axes.iter().find(|axis| !keys.insert(axis.key())) {
        bail!("--grid names {} twice; give all of its values in one", axis.key());
    }
    let runs = axes.iter().fold(folds.unwrap_or(1), |runs, axis| runs.saturating_mul(axis.0.len()));
    ensure!(runs <= MAX_RUNS, "that would be {runs} runs, and the limit is {MAX_RUNS}");

    let mut experiments = Vec::new();
    let mut seen = HashMap::new();
    for settings in combinations(axes) {
        let words: Vec<_> = settings.iter().map(Override::assignment).collect();
        let overrides = [request.overrides.clone(), settings].concat();
        // What loading has to say is the same each time.
        let progress = if experiments.is_empty() { progress } else { &Muted(progress) };
        let mut experiment = Experiment::load(&Request { overrides, ..request.clone() }, progress)?;
        // A thousand runs must not each hold the data, and they share their images anyway.
        experiment.survey = None;
        let description = words.join(", ");
        if let Some(earlier) = seen.insert(experiment.config.to_toml()?, description.clone()) {
            bail!("--grid: {earlier} and {description} come to the same config");
        }
        let Some(folds) = folds else {
            experiments.push((words, experiment));
            continue;
        };
        for fold in 1..=folds {
            let mut experiment = experiment.clone();
            let split = &mut experiment.config.data.split;
            (split.folds, split.fold) = (Some(folds), Some(fold));
            experiments.push((words.clone(), experiment));
        }
    }
    Ok(experiments)
}

fn combinations(axes: &[Axis]) -> Vec<Vec<Override>> {
    axes.iter().fold(vec![Vec::new()], |combinations, axis| {
        let extend = |earlier: Vec<Override>| {
            axis.0.iter().map(move |setting| [&earlier[..], std::slice::from_ref(setting)].concat())
        };
        combinations.into_iter().flat_map(extend).collect()
    })
}

/// `NAME-DIGEST`, and `NAME-DIGEST-fold2` for a fold.
fn folder_name(experiment: &Experiment, data: &DataDigest, hardware: Hardware) -> Result<String> {
    let config = &experiment.config;
    let settings = settings::of(&config.to_toml()?)?;
    let mut digest = Xxh3::new();
    if let WeightSource::File(path) = config.model.source(Path::new(".")) {
        let cannot_read = || format!("`model.weights`: cannot read {}", path.display());
        digest.update(&fs::read(&path).with_context(cannot_read)?);
    }
    let options = hardware.options();
    digest.update(&serde_json::to_vec(&(
        settings::deciding(&settings),
        data,
        options.precision,
        options.kernels,
    ))?);
    let fold = config.data.split.fold.map_or(String::new(), |fold| format!("-fold{fold}"));
    Ok(format!("{}-{:010x}{fold}", experiment.name, digest.digest() >> 24))
}

/// Whether [`folder_name`] could have named `folder`, as a run that is no fold.
pub(super) fn is_folder_name(folder: &Path) -> bool {
    let digest = folder.to_str().and_then(|name| name.rsplit_once('-')).map_or("", |(_, end)| end);
    digest.len() == 10 && digest.chars().all(|letter| letter.is_ascii_hexdigit())
}

/// Shows progress but drops the notes, since each run gives its warnings again as it begins.
struct Muted<'a>(&'a dyn Progress);

impl Progress for Muted<'_> {
    fn start(&self, what: &str, total: Option<u64>, unit: Unit) {
        self.0.start(what, total, unit);
    }

    fn advance(&self, amount: u64) {
        self.0.advance(amount);
    }

    fn finish(&self) {
        self.0.finish();
    }

    fn waiting(&self, message: &str) {
        self.0.waiting(message);
    }
}
