//! The training loop as a user sees it: the epoch table and the bar.

use std::cell::Cell;

use onecycle::format::duration;
use onecycle::progress::Progress;
use onecycle::task::Metric;
use onecycle::train::{Epoch, Event, Observer};

use super::context::Context;
use super::output;
use super::pace::Left;

/// Shows one run's events, and passes on Ctrl-C.
pub struct Watcher<'a> {
    context: &'a Context,
    /// The metric that stays in a table that is too wide for all of them.
    headline: &'a str,
    /// How many epochs have been printed.
    epochs: Cell<usize>,
}

impl<'a> Watcher<'a> {
    pub fn new(context: &'a Context, headline: &'a str) -> Self {
        Self { context, headline, epochs: Cell::new(0) }
    }

    fn print_epoch(&self, epoch: &Epoch) {
        self.epochs.update(|count| count + 1);
        let number = self.epochs.get();
        let mut figures: Vec<_> =
            epoch.figures().map(|(name, value)| (Metric::named(name), value)).collect();
        if self.context.json {
            let figures = figures.iter().map(|(metric, value)| metric.with_value(*value));
            let figures = Vec::from_iter(figures).join(", ");
            let time = duration(epoch.seconds);
            let line = format!("epoch {number} ({}): {figures}, {time}", epoch.phase);
            return self.context.terminal.note(&line);
        }
        if !output::fits(&widths(&header(&figures))) {
            figures.retain(|(it, _)| it.name == self.headline || it.name.ends_with("_loss"));
        }
        let header = header(&figures);
        let mut cells = vec![number.to_string(), epoch.phase.clone()];
        cells.extend(figures.iter().map(|(metric, value)| metric.exact_text(*value)));
        cells.push(format!("{:.1}", epoch.seconds));
        // The model matters more than the table, so training goes on if stdout is gone.
        let _ = self.context.terminal.suspend(|| {
            if number == 1 {
                output::row(&header, &widths(&header))?;
            }
            output::row(&cells, &widths(&header))
        });
    }
}

fn header(figures: &[(Metric, f64)]) -> Vec<String> {
    let mut header = vec!["epoch".to_owned(), "stage".to_owned()];
    header.extend(figures.iter().map(|(metric, _)| metric.to_string()));
    header.push("seconds".to_owned());
    header
}

/// Rows are printed as they come, so each column has room for any usual cell.
fn widths(header: &[String]) -> Vec<usize> {
    let least = |column| if column == 0 { 0 } else { "unfrozen".len() };
    (0..).zip(header).map(|(column, name)| name.chars().count().max(least(column))).collect()
}

impl Observer for Watcher<'_> {
    fn event(&self, event: Event) {
        match event {
            Event::Started { history } => {
                self.context.interrupt.defer();
                history.iter().for_each(|epoch| self.print_epoch(epoch));
            }
            Event::Batch { stage, epoch, train_loss, work } => {
                let share = work.share_done();
                let mut status =
                    format!("{:.0}%: epoch {epoch} ({})", 100.0 * share, stage.phase());
                if let Some(loss) = train_loss {
                    status += &format!(", {}", Metric::named("train_loss").with_value(loss));
                }
                let left = Left { sure: work.sure, optional: work.optional, ..Left::default() };
                self.context.terminal.show_training(&status, share, left);
            }
            Event::Epoch(epoch) => self.print_epoch(epoch),
        }
    }

    fn interrupted(&self) -> bool {
        self.context.interrupt.is_raised()
    }

    fn progress(&self) -> &dyn Progress {
        &self.context.terminal
    }
}
