//! The run that is meant where none is named.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, bail};

use super::load::{Source, reread};
use super::{Request, grid, root};
use crate::run::{RUNS, Record, Run};

/// The newest finished run of `request`'s config that has its overrides, preferring one that was
/// trained on its data. Folds and the runs of a grid do not count. Takes out of `request` what has served to choose the run.
pub(super) fn newest(request: &mut Request) -> Result<Run> {
    let mut runs = finished_runs();
    let mut wanted = String::new();
    if let Some(config) = &request.config {
        let origin = Source::read(config)?.origin;
        runs.retain(|(_, record)| record.origin == origin);
        wanted = format!(" of {}", config.display());
    }
    for setting in std::mem::take(&mut request.overrides) {
        runs.retain(|(_, record)| {
            let [plain, changed] = [&[][..], std::slice::from_ref(&setting)]
                .map(|set| reread(&record.config, set)?.to_toml());
            plain.is_ok_and(|plain| changed.is_ok_and(|changed| plain == changed))
        });
        wanted += &format!(" with {setting}");
    }
    let has_trials = runs.iter().any(|(run, record)| is_trial(run, record));
    runs.retain(|(run, record)| !is_trial(run, record));
    if let (Some(_), Some(data)) = (request.config.take(), &request.data) {
        let data = root::anchor(data, Path::new("."))?;
        let has_data = |record: &Record| {
            reread(&record.config, &[]).is_ok_and(|config| config.data.root == data)
        };
        if let Some((run, _)) = runs.iter().find(|(_, record)| has_data(record)) {
            request.data = None;
            return Ok(run.clone());
        }
    }
    match runs.into_iter().next() {
        Some((run, _)) => Ok(run),
        None if has_trials => bail!(
            "the finished runs{wanted} under {RUNS}/ all belong to a grid or are folds; train the \
             settings that you chose, or name one with --run (`onecycle compare` lists them)"
        ),
        None => bail!(
            "there is no finished run{wanted} under {RUNS}/; train one, or name one with --run or --model"
        ),
    }
}

/// Whether it is a fold or one of a grid's runs, where being the last says nothing.
fn is_trial(run: &Run, record: &Record) -> bool {
    let is_fold = reread(&record.config, &[]).is_ok_and(|config| config.data.split.fold.is_some());
    is_fold || record.in_grid.unwrap_or_else(|| grid::is_folder_name(run.folder()))
}

/// Newest first: the finished runs under `runs/`, and those that were put in a folder above
/// because the current one lies within their data.
pub(super) fn finished_runs() -> Vec<(Run, Record)> {
    let here = std::env::current_dir().unwrap_or_default();
    let above = (here.ancestors().skip(1))
        .flat_map(|folder| Run::finished(&folder.join(RUNS)))
        .filter(|(_, record)| {
            reread(&record.config, &[])
                .is_ok_and(|config| root::around_current_folder(&config.data.root).is_some())
        });
    let mut runs = Run::finished(Path::new(RUNS));
    runs.extend(above);
    runs.sort_by_key(|(_, record)| Reverse(record.started));
    runs
}
