//! Progress and messages on stderr: a bar on a terminal, plain lines anywhere else.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use onecycle::progress::{Progress, Unit};

use super::pace::{Left, Pace};

/// Without a terminal, the first line of progress comes after the first of these, and later ones
/// at the second.
const FIRST_LINE: Duration = Duration::from_secs(3);
const LINE_INTERVAL: Duration = Duration::from_secs(15);
const BAR_LENGTH: u64 = 1000;
const TRAINING: &str = "training";

/// A stderr that cannot be written to is no reason to stop.
pub fn message(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Keeps the control characters in a user's labels and file names from reaching the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{fffd}")
}

#[derive(Default)]
pub struct Terminal {
    current: Mutex<Option<Work>>,
}

struct Work {
    bar: ProgressBar,
    what: String,
    unit: Unit,
    amount: u64,
    total: Option<u64>,
    pace: Pace,
    next_line: Instant,
}

impl Terminal {
    /// Shows how far training has come. One bar goes on through all folds and all runs of a grid.
    pub fn show_training(&self, status: &str, share: f64, left: Left) {
        let has_begun = self.current().as_ref().is_some_and(|work| work.what == TRAINING);
        if !has_begun {
            self.start(TRAINING, None, Unit::Images);
        }
        if let Some(work) = self.current().as_mut() {
            work.show(status, share, left);
        }
    }

    /// Takes the bar away while `print` writes.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        match self.current().as_ref() {
            Some(work) => work.bar.suspend(print),
            None => print(),
        }
    }

    fn current(&self) -> MutexGuard<'_, Option<Work>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Terminal {
    fn start(&self, what: &str, total: Option<u64>, unit: Unit) {
        self.finish();
        let style = ProgressStyle::with_template("{bar:24.cyan/dim} {wide_msg}")
            .expect("the template is valid")
            .progress_chars("━╸─");
        let bar = ProgressBar::new(BAR_LENGTH).with_style(style);
        bar.set_message(what.to_owned());
        if bar.is_hidden() && unit == Unit::Bytes {
            message(what);
        }
        *self.current() = Some(Work {
            bar,
            what: what.to_owned(),
            unit,
            amount: 0,
            total,
            pace: Pace::default(),
            next_line: Instant::now() + FIRST_LINE,
        });
    }

    fn advance(&self, amount: u64) {
        if let Some(work) = self.current().as_mut() {
            work.amount += amount;
            let count = |amount| match work.unit {
                Unit::Bytes => HumanBytes(amount).to_string(),
                Unit::Images => amount.to_string(),
            };
            let of_total =
                work.total.map_or(String::new(), |total| format!(" of {}", count(total)));
            let status = format!("{}: {}{of_total}", work.what, count(work.amount));
            let share = work.total.map_or(0.0, |total| work.amount as f64 / total as f64);
            let sure = work.total.unwrap_or(0).saturating_sub(work.amount) as f64;
            work.show(&status, share, Left { sure, ..Left::default() });
        }
    }

    fn finish(&self) {
        self.current().take();
    }

    fn note(&self, text: &str) {
        self.suspend(|| message(text));
    }
}

impl Work {
    fn show(&mut self, status: &str, share: f64, left: Left) {
        let line = match self.pace.estimate(left, Instant::now()) {
            Some(estimate) => format!("{status}, {estimate}"),
            None => status.to_owned(),
        };
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
            self.bar.set_position((share * BAR_LENGTH as f64) as u64);
        } else if Instant::now() >= self.next_line {
            message(&line);
            self.next_line = Instant::now() + LINE_INTERVAL;
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
