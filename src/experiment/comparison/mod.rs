//! Finished runs side by side, the folds of one config as one row.

mod entry;
mod ranking;
mod row;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::newest::finished_runs;
use super::settings::{self, FOLDS, FREE_KEYS, ROOT};
use crate::progress::Progress;
use crate::run::{RUNS, Run};
use entry::Entry;
use ranking::Contender;
use row::HEADLINES;

pub use row::Row;

#[derive(Serialize)]
pub struct Comparison {
    /// Rows come set by set, and within each set the best first.
    pub rows: Vec<Row>,
    /// What a reader must know before trusting the order.
    pub notes: Vec<String>,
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
        Ok(Self { rows, notes })
    }

    /// The keys of the settings that differ, sorted.
    pub fn setting_keys(&self) -> Vec<&str> {
        let keys = self.rows.iter().flat_map(|row| row.settings.keys()).map(String::as_str);
        BTreeSet::from_iter(keys).into_iter().collect()
    }

    /// The metrics that any row has, in the rows' own order.
    pub fn metric_names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let names = self.rows.iter().flat_map(|row| row.metrics.iter()).map(|(name, _)| name);
        names.filter(|&name| seen.insert(name)).collect()
    }

    /// The metric that ranks every row, or the loss for rows of different tasks.
    pub fn headline(&self) -> &'static str {
        let is_common = |name: &&str| self.rows.iter().all(|row| row.metrics.get(name).is_some());
        HEADLINES.into_iter().find(is_common).unwrap_or("valid_loss")
    }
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
