//! Changing a saved model's thresholds.

use anyhow::Result;

use super::load::reread;
use super::{Selection, Trained};
use crate::progress::Progress;
use crate::run::{Hardware, Record, Run, atomic};
use crate::task::TaskSpec;

impl Trained {
    /// The model's task as it was trained. Outside its run, its threshold is then the default.
    pub fn untuned_task(&self) -> Result<TaskSpec> {
        let record = self.own_run()?.map(Run::record).transpose()?;
        untuned(&self.file.card().task, record.as_ref())
    }

    /// Stores `task` in the model's file, and brings its run's report up to date.
    pub fn save_thresholds(
        self,
        task: TaskSpec,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<()> {
        let path = self.file.path.clone();
        atomic::require_writable(&path)?;
        let run = self.own_run()?.map(|run| run.clone().lock()).transpose()?;
        let saved = self.file.replace_task(task);
        let Some(run) = run else { return saved };
        if saved.is_ok() {
            // The report uses the run's own images, precision and kernels, whatever the sweep used.
            let hardware = Hardware { precision: None, kernels: None, ..hardware };
            let again = Self::find(Selection::of(&path));
            progress.note(&match again.and_then(|model| model.report(None, hardware, progress)) {
                Ok(report) => format!("rewrote {}", report.display()),
                Err(error) => format!("warning: the report is out of date: {error:#}"),
            });
        }
        run.tidy();
        saved
    }
}

/// `task` without the thresholds that were saved since the run of `record` trained it.
pub(super) fn untuned(task: &TaskSpec, record: Option<&Record>) -> Result<TaskSpec> {
    if task.threshold().is_none() {
        return Ok(task.without_needs());
    }
    let config = record.map(|record| reread(&record.config, &[])).transpose()?;
    task.with_threshold(config.and_then(|config| config.task.threshold).unwrap_or_default())
}
