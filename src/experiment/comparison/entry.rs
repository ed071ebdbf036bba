//! What a comparison reads from a run's folder.

use anyhow::Result;
use toml::Value;

use crate::data::{DataDigest, Exposure};
use crate::experiment::Summary;
use crate::experiment::settings::{self, FOLD, Settings};
use crate::experiment::thresholds::untuned;
use crate::run::{Record, Run};
use crate::task::{ScoredRun, Task};
use crate::train::{ModelFile, Validation};

/// A finished run, as far as it is compared.
pub(super) struct Entry {
    pub summary: Summary,
    pub fold: Option<Value>,
    /// The settings leave out the fold.
    pub settings: Settings,
    pub data: Option<DataDigest>,
    /// `None` if the run has lost the files.
    kept: Option<(Validation, Box<dyn Task>)>,
}

impl Entry {
    pub fn read(run: &Run) -> Result<Self> {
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

    pub fn scored(&self) -> Option<ScoredRun<'_>> {
        let (validation, task) = self.kept.as_ref()?;
        let digests = validation.images.iter().map(|image| image.digest).collect();
        Some(ScoredRun { task: &**task, evidence: validation.evidence(), digests })
    }

    /// A resumed run's last command did only a part of the work.
    pub fn seconds(&self) -> f64 {
        self.summary.seconds.max(self.summary.history.iter().map(|epoch| epoch.seconds).sum())
    }
}
