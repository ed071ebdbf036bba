//! Finished runs side by side, the folds of one config as one row.

mod ranking;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use toml::Value;

use super::newest::finished_runs;
use super::settings::{self, FOLD, FOLDS, FREE_KEYS, ROOT, Settings};
use super::thresholds::untuned;
use super::{Summary, out};
use crate::data::{DataDigest, Exposure};
use crate::progress::Progress;
use crate::run::{RUNS, Record, Run};
use crate::task::{Intervals, Metrics, ScoredRun, Task};
use crate::train::{ModelFile, Validation};
use ranking::Contender;

/// What each task is ranked by.
const HEADLINES: [&str; 4] = ["map", "accuracy", "mse", "rmse"];

#[derive(Serialize)]
pub struct Comparison {
    /// Set by set, and within each the best first.
    pub rows: Vec<Row>,
    /// What a reader must know before trusting the order.
    pub notes: Vec<String>,
    /// Where a plot of them may go.
    #[serde(skip)]
    pub output_folder: PathBuf,
}

/// One run, or the folds of one config.
#[derive(Serialize)]
pub struct Row {
    /// The run's folder. Folds have what their folders begin with, and a `*`.
    pub name: String,
    /// What the table, the notes and the plot call it, such as `#2` or `b1`.
    pub label: String,
    /// Rows of one set share validation images, and only they are ranked against each other.
    pub set: usize,
    /// Within its set, from 1. `None` if it shares no images with any other row.
    pub rank: Option<usize>,
    /// Of its set's best row and the one above it, the names of those whose lead may be chance.
    pub too_close_to: Vec<String>,
    pub runs: Vec<String>,
    /// How many folds the data was divided into, which is more than `runs` if some are missing.
    pub folds: Option<usize>,
    /// Only those that are not the same in every row.
    pub settings: BTreeMap<String, Value>,
    /// Means over `runs`, as are `seconds` and `epochs`.
    pub metrics: Metrics,
    pub intervals: Intervals,
    /// The sample standard deviations. Empty for one run.
    pub spread: Metrics,
    pub seconds: f64,
    /// The metrics after each epoch that all of `runs` have.
    #[serde(skip)]
    pub epochs: Vec<Metrics>,
}

/// A finished run, as far as it is compared.
struct Entry {
    summary: Summary,
    fold: Option<Value>,
    /// Without the fold.
    settings: Settings,
    data: Option<DataDigest>,
    /// `None` if the run has lost the files.
    kept: Option<(Validation, Box<dyn Task>)>,
}

impl Comparison {
    /// Each of `paths` is a run or a folder of runs. With none, those under `runs/`.
    pub fn find(paths: &[PathBuf], progress: &dyn Progress) -> Result<Self> {
        let mut runs = Vec::new();
        if paths.is_empty() {
            runs.extend(finished_runs().into_iter().map(|(run, _)| run));
            ensure!(
                !runs.is_empty(),
                "there is no finished run under {RUNS}/; train one, or name some"
            );
        }
        for path in paths {
            let within = Run::finished(path);
            match Run::open(path) {
                Ok(run) if run.is_finished() => runs.push(run),
                Err(_) if !within.is_empty() => runs.extend(within.into_iter().map(|(run, _)| run)),
                Err(error) if !path.exists() => return Err(error),
                // `runs/*` takes in whatever lies there.
                _ => progress.note(&format!("passing over {}: not a finished run", path.display())),
            }
        }
        ensure!(!runs.is_empty(), "there is no finished run to compare");
        Self::new(runs)
    }

    pub(super) fn new(runs: impl IntoIterator<Item = Run>) -> Result<Self> {
        let by_folder: BTreeMap<_, _> = (runs.into_iter())
            .map(|run| Ok((run.folder().canonicalize()?, run)))
            .collect::<Result<_>>()?;
        let groups = gather_folds(by_folder.values().map(Entry::read).collect::<Result<_>>()?)?;
        let firsts: Vec<_> = groups.iter().map(|group| &group[0]).collect();
        let is_same_data = firsts.iter().all(|entry| entry.data == firsts[0].data);
        let mut differing =
            settings::differing(&Vec::from_iter(firsts.iter().map(|entry| &entry.settings)));
        differing.retain(|key| match key.as_str() {
            FOLDS => false,
            ROOT => !is_same_data,
            key => !FREE_KEYS.contains(&key),
        });
        let contenders =
            groups.iter().map(|group| Contender::new(Row::new(group, &differing), group));
        let (rows, ranking_notes) = ranking::rank(contenders.collect());

        let mut notes = Vec::new();
        if !is_same_data {
            notes.push("the rows differ in their data or its split, which moves scores too".into());
        }
        if rows.iter().any(|row| row.folds.is_some_and(|folds| row.runs.len() < folds)) {
            notes.push(
                "a row that lacks some folds was scored on other images than the rest".into(),
            );
        }
        notes.extend(ranking_notes);
        let roots = firsts.iter().filter_map(|entry| entry.settings.get(ROOT)?.as_str());
        let output_folder = roots.map(out::default_folder).find(|folder| folder != Path::new(""));
        Ok(Self { rows, notes, output_folder: output_folder.unwrap_or_default() })
    }

    /// The metric that ranks every row, or the loss for rows of different tasks.
    pub fn headline(&self) -> &'static str {
        let is_common = |name: &&str| self.rows.iter().all(|row| row.metrics.get(name).is_some());
        HEADLINES.into_iter().find(is_common).unwrap_or("valid_loss")
    }
}

impl Entry {
    fn read(run: &Run) -> Result<Self> {
        let record = run.record()?;
        let mut settings = settings::of(&record.config)?;
        let options = record.hardware.options();
        settings.insert("--precision".into(), Value::try_from(options.precision)?);
        settings.insert("--kernels".into(), Value::try_from(options.kernels)?);
        let mut summary = Summary::load(run)?;
        Ok(Self {
            kept: Self::score_again(run, &record, &mut summary).ok(),
            summary,
            fold: settings.remove(FOLD),
            settings,
            data: record.data,
        })
    }

    /// Scores the kept outputs as training does today, so that runs of any release compare.
    fn score_again(
        run: &Run,
        record: &Record,
        summary: &mut Summary,
    ) -> Result<(Validation, Box<dyn Task>)> {
        let spec = untuned(&ModelFile::open(&run.model())?.card().task, Some(record))?;
        let validation = Validation::load(&run.validation())?;
        let scores = validation.assess(&spec)?;
        summary.metrics = scores.metrics;
        summary.intervals = scores.intervals;
        // A grid may have a thousand runs, and comparing needs nothing of their training images.
        let validation =
            Validation { trained_on: Vec::new(), exposure: Exposure::default(), ..validation };
        Ok((validation, spec.build()?))
    }

    fn scored(&self) -> Option<ScoredRun<'_>> {
        let (validation, task) = self.kept.as_ref()?;
        let digests = validation.images.iter().map(|image| image.digest).collect();
        Some(ScoredRun { task: &**task, evidence: validation.evidence(), digests })
    }

    /// A resumed run's last command did only a part of the work.
    fn seconds(&self) -> f64 {
        self.summary.seconds.max(self.summary.history.iter().map(|epoch| epoch.seconds).sum())
    }
}

impl Row {
    fn new(group: &[Entry], differing: &BTreeSet<String>) -> Self {
        let runs: Vec<_> = group.iter().map(|entry| entry.summary.run.clone()).collect();
        let mut settings = group[0].settings.clone();
        let folds = settings.get(FOLDS).and_then(|folds| folds.as_integer()?.try_into().ok());
        settings.retain(|key, _| differing.contains(key));
        let finals: Vec<_> = group.iter().map(|entry| &entry.summary.metrics).collect();
        let epoch = |index: usize| {
            let epochs = group.iter().map(|entry| Some(&entry.summary.history.get(index)?.metrics));
            Some(summarise(&epochs.collect::<Option<Vec<_>>>()?, mean))
        };
        Self {
            name: common_name(&runs),
            label: String::new(),
            set: 0,
            rank: None,
            too_close_to: Vec::new(),
            runs,
            folds,
            settings,
            metrics: summarise(&finals, mean),
            intervals: pooled_intervals(group),
            spread: if group.len() > 1 {
                summarise(&finals, deviation)
            } else {
                Metrics::default()
            },
            seconds: mean(&group.iter().map(Entry::seconds).collect::<Vec<_>>()),
            epochs: (0..).map_while(epoch).collect(),
        }
    }

    /// The metric that ranks it.
    pub fn headline(&self) -> &'static str {
        HEADLINES.into_iter().find(|name| self.metrics.get(name).is_some()).unwrap_or("valid_loss")
    }

    /// A figure that is lower for a better row.
    fn standing(&self) -> f64 {
        let value = self.metrics.get(self.headline()).unwrap_or_default();
        if Metrics::is_error(self.headline()) { value } else { -value }
    }
}

/// For the means over folds, which validate on different images and so err independently.
fn pooled_intervals(group: &[Entry]) -> Intervals {
    let pooled = |name| {
        let mut sum = 0.0;
        let mut squares = [0.0; 2];
        for Entry { summary, .. } in group {
            let value = summary.metrics.get(name)?;
            sum += value;
            let ends = summary.intervals.get(name)?;
            squares = [0, 1].map(|end| squares[end] + (ends[end] - value).powi(2));
        }
        let [below, above] = squares.map(f64::sqrt);
        Some((name, [sum - below, sum + above].map(|end| end / group.len() as f64)))
    };
    group[0].summary.metrics.iter().filter_map(|(name, _)| pooled(name)).collect()
}

/// The folds of one config on the same data come together. A fold that was trained twice starts
/// another group, as does every run that is no fold.
fn gather_folds(entries: Vec<Entry>) -> Result<Vec<Vec<Entry>>> {
    let mut by_config = BTreeMap::<_, Vec<Vec<Entry>>>::new();
    for entry in entries {
        let key = serde_json::to_string(&(settings::deciding(&entry.settings), &entry.data))?;
        let groups = by_config.entry(key).or_default();
        match groups.iter_mut().find(|group| group.iter().all(|other| other.fold != entry.fold)) {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    Ok(by_config.into_values().flatten().collect())
}

fn common_name(runs: &[String]) -> String {
    let mut name = runs[0].clone();
    while !runs.iter().all(|run| run.starts_with(&name)) {
        name.pop();
    }
    if runs.len() > 1 { name + "*" } else { name }
}

/// `statistic` of each metric over `runs`.
fn summarise(runs: &[&Metrics], statistic: fn(&[f64]) -> f64) -> Metrics {
    let values = |name| runs.iter().filter_map(|run| run.get(name)).collect::<Vec<_>>();
    Metrics::new(runs[0].iter().map(|(name, _)| (name, statistic(&values(name)))))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (squares / (values.len() - 1) as f64).sqrt()
}
