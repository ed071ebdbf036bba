//! Checkpoints, and the thread that writes them while the loop goes on.
//!
//! That thread reads the weights and moments where they lie, since a copy would add a sixth to a
//! run's memory. It has the next forward and backward pass to do so, before they change. From
//! a GPU they are copied first.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::Result;
use candle_core::Device;

use super::State;
use crate::model::Tensors;
use crate::run::tensor_file::{self, TensorFile};

const KIND: &str = "checkpoint";

pub struct Checkpoint {
    pub(super) state: State,
    /// The [live tensors](crate::model::Model::live_tensors).
    pub model: Tensors,
    pub(super) optimiser: Tensors,
    /// The best epoch's weights, if `keep_best` is set.
    pub(super) best: Tensors,
    /// During a trial, the weights to go back to if it fails.
    pub(super) fallback: Tensors,
}

impl Checkpoint {
    pub fn load(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path, KIND)?;
        let tensors = file.tensors()?;
        let part = |prefix: &str| -> Tensors {
            (tensors.iter())
                .filter_map(|(name, tensor)| {
                    Some((name.strip_prefix(prefix)?.to_owned(), tensor.clone()))
                })
                .collect()
        };
        Ok(Self {
            model: part("model/"),
            optimiser: part("optimiser/"),
            best: part("best/"),
            fallback: part("fallback/"),
            state: file.description,
        })
    }

    fn save(self, path: &Path, copied: impl FnOnce()) -> Result<()> {
        let parts = [
            ("model/", self.model),
            ("optimiser/", self.optimiser),
            ("best/", self.best),
            ("fallback/", self.fallback),
        ];
        let tensors = parts.into_iter().flat_map(|(prefix, part)| {
            part.into_iter().map(move |(name, tensor)| (format!("{prefix}{name}"), tensor))
        });
        tensor_file::write_and_tell(path, KIND, &self.state, &tensors.collect(), copied)
    }
}

/// Writes one checkpoint at a time. Dropping it waits for the one under way.
pub(super) struct Writer {
    path: PathBuf,
    interval_seconds: f64,
    last: Instant,
    pending: Option<JoinHandle<Result<()>>>,
    /// Disconnects when the pending write has read its tensors, or has failed.
    reading: Option<Receiver<()>>,
}

impl Writer {
    pub(super) fn new(path: PathBuf, interval_seconds: f64) -> Self {
        Self { path, interval_seconds, last: Instant::now(), pending: None, reading: None }
    }

    /// On a disk too slow for the interval, checkpoints come later.
    pub(super) fn is_due(&self) -> bool {
        self.last.elapsed().as_secs_f64() >= self.interval_seconds && !self.is_busy()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.pending.as_ref().is_some_and(|write| !write.is_finished())
    }

    pub(super) fn start(&mut self, mut checkpoint: Checkpoint) -> Result<()> {
        for tensor in checkpoint.model.values_mut().chain(checkpoint.optimiser.values_mut()) {
            *tensor = tensor.to_device(&Device::Cpu)?;
        }
        let path = self.path.clone();
        let (hold, reading) = mpsc::channel();
        self.pending = Some(thread::spawn(move || checkpoint.save(&path, || drop(hold))));
        (self.last, self.reading) = (Instant::now(), Some(reading));
        Ok(())
    }

    /// The weights and the moments must not change until this channel has disconnected.
    pub(super) fn reader(&mut self) -> Option<Receiver<()>> {
        self.reading.take()
    }

    /// Waits for the latest write, and gives its result once.
    pub(super) fn wait(&mut self) -> Result<()> {
        match self.pending.take().map(JoinHandle::join) {
            Some(Ok(result)) => result,
            Some(Err(panic)) => std::panic::resume_unwind(panic),
            None => Ok(()),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // The run has ended or failed, and a checkpoint's error would add nothing to that.
        let _ = self.wait();
    }
}
