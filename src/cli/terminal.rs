//! Progress and messages on stderr: a bar on a terminal, plain lines anywhere else.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};
use onecycle::progress::{Progress, Unit};

/// Without a terminal, the first line of progress comes after the first of these, and later ones
/// at the second.
const FIRST_LINE: Duration = Duration::from_secs(3);
const LINE_INTERVAL: Duration = Duration::from_secs(15);
const BAR_LENGTH: u64 = 1000;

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
    /// When work was first reported, and the share that was done by then.
    first: Option<(Instant, f64)>,
    next_line: Instant,
}

impl Terminal {
    /// Shows the share of the current work that is `done`, for work that has no one unit.
    pub fn show(&self, status: &str, done: f64) {
        if let Some(work) = self.current().as_mut() {
            work.show(status, Some(done));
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
            first: None,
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
            work.show(&status, work.total.map(|total| work.amount as f64 / total as f64));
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
    fn show(&mut self, status: &str, done: Option<f64>) {
        let line = match done.and_then(|done| self.time_left(done)) {
            Some(left) => format!("{status}, about {} left", HumanDuration(left)),
            None => status.to_owned(),
        };
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
            self.bar.set_position((done.unwrap_or(0.0) * BAR_LENGTH as f64) as u64);
        } else if Instant::now() >= self.next_line {
            message(&line);
            self.next_line = Instant::now() + LINE_INTERVAL;
        }
    }

    /// Measured from the first report, which leaves out warming up and what a resumed run had.
    fn time_left(&mut self, done: f64) -> Option<Duration> {
        let (since, done_then) = *self.first.get_or_insert((Instant::now(), done));
        let seconds = since.elapsed().as_secs_f64() * (1.0 - done) / (done - done_then);
        Duration::try_from_secs_f64(seconds).ok()
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
