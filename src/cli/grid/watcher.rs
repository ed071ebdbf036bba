//! A grid's runs as a user sees them: one bar and one estimate for all, and each warning once.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use onecycle::progress::Progress;
use onecycle::train::{Event, Observer};

use crate::cli::context::Context;
use crate::cli::pace::Left;

pub struct GridWatcher<'a> {
    context: &'a Context,
    /// For each run that this process is to train, whether it computes features of its own.
    pending: Vec<bool>,
    /// How many of those are over.
    over: usize,
    /// Such as "run 3 of 20".
    place: String,
    /// The time of the quickest run so far.
    quickest: Option<Duration>,
    warnings: Mutex<HashSet<String>>,
}

impl<'a> GridWatcher<'a> {
    pub fn new(context: &'a Context, pending: Vec<bool>) -> Self {
        let place = String::new();
        Self { context, pending, over: 0, place, quickest: None, warnings: Mutex::default() }
    }

    pub fn begin_run(&mut self, place: String) {
        self.place = place;
    }

    /// `time` is given if the whole of the run was trained just now.
    pub fn end_run(&mut self, time: Option<Duration>) {
        self.over += 1;
        self.quickest = self.quickest.into_iter().chain(time).min();
    }
}

impl Observer for GridWatcher<'_> {
    fn event(&self, event: Event) {
        match event {
            Event::Started { .. } => self.context.interrupt.defer(),
            Event::Batch { work, .. } => {
                let later = self.pending.get(self.over + 1..).unwrap_or_default();
                let all = work.followed_by(later.len(), later.iter().filter(|&&own| own).count());
                let at_least = self.quickest.unwrap_or_default() * later.len() as u32;
                let share = (self.over as f64 + work.share_done()) / self.pending.len() as f64;
                let status = format!("{:.0}% of all runs: {}", 100.0 * share, self.place);
                let left = Left { sure: all.sure, optional: all.optional, at_least };
                self.context.terminal.show_training(&status, share, left);
            }
            Event::Epoch(_) => {}
        }
    }

    fn interrupted(&self) -> bool {
        self.context.interrupt.is_raised()
    }

    fn progress(&self) -> &dyn Progress {
        self
    }
}

/// The work around each run's loop gets no bar, which would take the place of the grid's.
impl Progress for GridWatcher<'_> {
    fn note(&self, message: &str) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if message.starts_with("warning") && warnings.insert(message.to_owned()) {
            self.context.terminal.note(message);
        }
    }
}
