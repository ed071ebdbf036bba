//! The runs that a folder of folds stands for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::load::reread;
use crate::run::Run;

/// The folds in `folder`, in order, if it holds runs and is none itself. Any other folder stands
/// for itself. Folds must be complete and of one config, so that nobody averages the wrong runs.
pub fn runs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let runs: Vec<_> = entries.filter_map(|entry| Run::open(&entry.path()).ok()).collect();
    if runs.is_empty() || Run::open(folder).is_ok() {
        return Ok(vec![folder.to_owned()]);
    }
    let mut folds = Vec::new();
    for run in runs {
        let mut config = reread(&run.record()?.config, &[])?;
        if let Some(fold) = config.data.split.fold.take() {
            folds.push((fold, run.folder().to_owned(), config));
        }
    }
    folds.sort_by_key(|(fold, ..)| *fold);

    let name = folder.display();
    ensure!(!folds.is_empty(), "{name} holds runs but no folds; name each run with its own --run");
    let first = &folds[0].2;
    let mut is_one_set = folds.is_sorted_by(|a, b| a.0 < b.0);
    for (.., config) in &folds {
        is_one_set &= first.differences(config)?.is_empty();
    }
    ensure!(
        is_one_set,
        "{name} holds the folds of several trainings; name each with its own --run"
    );
    let expected = first.data.split.folds.unwrap_or(0);
    ensure!(
        folds.len() >= expected,
        "{name} holds {} of {expected} folds; train the others, or name each with its own --run",
        folds.len()
    );
    Ok(folds.into_iter().map(|(_, folder, _)| folder).collect())
}
