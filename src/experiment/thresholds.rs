//! Changing a saved model's thresholds.

use anyhow::Result;

use super::load::reread;
use super::{Selection, Trained};
use crate::progress::Progress;
use crate::run::{Hardware, Record, atomic};
use crate::task::{TaskSpec, Threshold};

impl Trained {
    /// The threshold that the model was trained with. Outside its run, that is the default.
    pub fn trained_threshold(&self) -> Result<Threshold> {
        self.own_run()?.map_or(Ok(Threshold::default()), |run| trained_threshold(&run.record()?))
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
            // On the run's own images and as it computed, whatever the sweep was made on.
            let hardware = Hardware { precision: None, kernels: None, ..hardware };
            let again = Self::find(Selection { model: Some(path), ..Selection::default() });
            progress.note(&match again.and_then(|model| model.report(None, hardware, progress)) {
                Ok(report) => format!("rewrote {}", report.display()),
                Err(error) => format!("warning: the report is out of date: {error:#}"),
            });
        }
        run.tidy();
        saved
    }
}

pub(super) fn trained_threshold(record: &Record) -> Result<Threshold> {
    Ok(reread(&record.config, &[])?.task.threshold.unwrap_or_default())
}
