//! The run folder: what is in it, who may write to it, and how it is found again.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Hardware, atomic, json};
use crate::data::{DataDigest, SplitVersion};

/// The folder that holds runs which were given no name.
pub const RUNS: &str = "runs";
const LOCK: &str = ".lock";
/// Holds a cross-validated run's folds until it is finished.
const FOLDS: &str = "unfinished-folds";
const RECORD: &str = "run.json";

/// How a run began. A folder is a run from the moment that it holds this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Identifies the config that it was started from.
    pub origin: String,
    pub started: SystemTime,
    pub hardware: Hardware,
    /// The text of `config.toml` as it was written, by which to notice an edit.
    pub config: String,
    /// `None` until the data has been read.
    pub data: Option<DataDigest>,
    /// What the model's file is to call the data, wherever that moves before the run is finished.
    #[serde(default)]
    pub data_name: Option<String>,
    /// Whether it is one of a grid's runs. Release 0.1 did not record this.
    #[serde(default)]
    pub in_grid: Option<bool>,
    /// The newest rules for splits that the program had, which are the run's unless its config
    /// names others.
    #[serde(default = "first_split_version")]
    pub split_version: SplitVersion,
    /// If the data's layout was recognised, these are the `key=value` settings that helped.
    #[serde(default)]
    pub answers: Option<Vec<String>>,
    /// The run that it goes on from.
    #[serde(default)]
    pub from: Option<PathBuf>,
}

fn first_split_version() -> SplitVersion {
    SplitVersion::First
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    folder: PathBuf,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(folder.exists(), "there is no run {}", folder.display());
        ensure!(
            folder.join(RECORD).is_file(),
            "{} is not a run folder: it has no {RECORD}. If training was killed as it began, \
             start it again",
            folder.display()
        );
        Ok(Self { folder: folder.to_owned() })
    }

    /// The finished runs in `runs`.
    pub fn finished(runs: &Path) -> Vec<(Self, Record)> {
        (fs::read_dir(runs).into_iter().flatten().flatten())
            .filter_map(|entry| Self::open(&entry.path()).ok().filter(Self::is_finished))
            .filter_map(|run| run.record().ok().map(|record| (run, record)))
            .collect()
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn config(&self) -> PathBuf {
        self.folder.join("config.toml")
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.folder.join("checkpoint.safetensors")
    }

    pub fn model(&self) -> PathBuf {
        self.folder.join("model.safetensors")
    }

    /// The model's outputs on the validation images.
    pub fn validation(&self) -> PathBuf {
        self.folder.join("validation.safetensors")
    }

    pub fn history(&self) -> PathBuf {
        self.folder.join("history.csv")
    }

    /// TensorBoard reads the files that have `tfevents` in their names.
    pub fn events(&self) -> PathBuf {
        self.folder.join("events.out.tfevents.onecycle")
    }

    pub fn summary(&self) -> PathBuf {
        self.folder.join("summary.json")
    }

    /// The training labels that are likely to be wrong.
    pub fn doubted(&self) -> PathBuf {
        self.folder.join("doubted.csv")
    }

    /// What the data check found.
    pub fn check(&self) -> PathBuf {
        self.folder.join("check.json")
    }

    pub fn report(&self) -> PathBuf {
        self.folder.join("report.html")
    }

    /// The model is the last file that training writes.
    pub fn is_finished(&self) -> bool {
        self.model().is_file()
    }

    pub fn record(&self) -> Result<Record> {
        json::load(&self.folder.join(RECORD))
    }

    /// Takes the lock for writing. The system releases it however this process ends.
    pub fn lock(self) -> Result<LockedRun> {
        let busy = format!("another process is training or saving in {}", self.folder.display());
        self.try_lock()?.context(busy)
    }

    /// Returns `None` if another process holds the lock.
    fn try_lock(self) -> Result<Option<LockedRun>> {
        let folder = self.folder.display();
        // Windows cannot lock a file that is open only for appending.
        let lock = (File::options().create(true).write(true).truncate(false))
            .open(self.folder.join(LOCK))
            .with_context(|| format!("cannot write to {folder}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(LockedRun { run: self, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            // Some clusters' file systems have no locks. Every file of a run is still replaced whole.
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {
                Ok(Some(LockedRun { run: self, _lock: lock }))
            }
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {folder}"))
            }
        }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    }

    fn require_vacant(&self) -> Result<()> {
        let folder = self.folder.display();
        ensure!(
            !self.folder.join(RECORD).exists(),
            "{folder} already holds a run; continue it with --resume, or choose another --out"
        );
        ensure!(
            self.files().all(|path| path.ends_with(LOCK) || atomic::is_partial(&path)),
            "{folder} is not empty; choose a new folder for --out"
        );
        Ok(())
    }
}

/// A run that this process alone may write to.
#[derive(Debug)]
pub struct LockedRun {
    run: Run,
    _lock: File,
}

impl std::ops::Deref for LockedRun {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl LockedRun {
    /// Starts a run in `folder`, which must be new or empty.
    pub fn create(folder: &Path, record: &Record) -> Result<Self> {
        let run = Run { folder: folder.to_owned() };
        run.require_vacant()?;
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let run = run.lock()?;
        // Another process may have got here first.
        run.require_vacant()?;
        run.save_record(record)?;
        run.save_config(&record.config)?;
        Ok(run)
    }

    /// Takes `folder`, which holds no run or the one of `record`, unless another process has it.
    pub fn claim(folder: &Path, record: &Record) -> Result<Option<Self>> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let run = Run { folder: folder.to_owned() }.try_lock()?;
        if let Some(run) = run.as_ref().filter(|run| !run.is_finished()) {
            run.save_record(record)?;
            run.save_config(&record.config)?;
        }
        Ok(run)
    }

    /// Starts a run in `runs/NAME-N`, with the first number that is free.
    pub fn create_numbered(runs: &Path, name: &str, record: &Record) -> Result<Self> {
        let cannot_create = || {
            let runs = runs.display();
            format!("cannot create a run in {runs} (--out names another place)")
        };
        fs::create_dir_all(runs).with_context(cannot_create)?;
        let mut number = 1;
        loop {
            let folder = runs.join(format!("{name}-{number}"));
            match fs::create_dir(&folder) {
                Ok(()) => return Self::create(&folder, record),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(error).with_context(cannot_create),
            }
        }
    }

    /// The place of one of this run's folds.
    pub fn fold(&self, fold: usize) -> Result<Self> {
        let folder = self.folder.join(FOLDS).join((fold + 1).to_string());
        Self::claim(&folder, &self.record()?)?
            .with_context(|| format!("{} is in use", folder.display()))
    }

    pub fn save_record(&self, record: &Record) -> Result<()> {
        json::save(&self.folder.join(RECORD), record)
    }

    pub fn save_config(&self, text: &str) -> Result<()> {
        atomic::write_text(&self.config(), text)
    }

    /// Removes what killed writers left behind and, from a finished run, what only resuming needs.
    /// A file that cannot be removed does no harm, so that is no error.
    pub fn tidy(&self) {
        let mut spare: Vec<_> = self.files().filter(|path| atomic::is_partial(path)).collect();
        if self.is_finished() {
            spare.extend([self.checkpoint(), self.folder.join(LOCK)]);
            let _ = fs::remove_dir_all(self.folder.join(FOLDS));
        }
        for path in spare {
            let _ = fs::remove_file(path);
        }
    }

    /// Undoes [`Self::create`], for a run that could not begin.
    pub fn discard(self) {
        for path in [self.config(), self.folder.join(RECORD), self.folder.join(LOCK)] {
            let _ = fs::remove_file(path);
        }
        let _ = fs::remove_dir(&self.folder);
    }
}
