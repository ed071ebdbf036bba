//! What the loop tells its caller, and how the caller stops it.

use std::fmt;

use super::{Epoch, Stage, Work};
use crate::progress::{Progress, Silent};

pub enum Event<'a> {
    /// The loop begins. From here on it polls [`Observer::interrupted`].
    Started {
        /// The epochs that a resumed run already has.
        history: &'a [Epoch],
    },
    /// A batch has been trained on or validated.
    Batch {
        stage: &'a Stage,
        /// Epochs are counted from 1 through the whole run.
        epoch: usize,
        /// The loss is smoothed. A stage has none before its first step.
        train_loss: Option<f64>,
        work: Work,
    },
    Epoch(&'a Epoch),
}

pub trait Observer {
    /// Takes the notes, and follows the work before and after the loop.
    fn progress(&self) -> &dyn Progress;

    fn event(&self, _event: Event) {}

    /// Polled after every batch. On `true` the loop writes a checkpoint and fails with
    /// [`Interrupted`].
    fn interrupted(&self) -> bool {
        false
    }
}

impl Observer for Silent {
    fn progress(&self) -> &dyn Progress {
        self
    }
}

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}
