//! The training loop as a user sees it: the epoch table and the bar.

use onecycle::progress::{Progress, Unit};
use onecycle::train::{Epoch, Event, Observer};

use super::Context;
use super::output::{self, figure};

/// Shows the loop's events, and passes on Ctrl-C.
pub struct Watcher<'a> {
    pub context: &'a Context,
    /// Whether the epochs are a result, for stdout, and not only progress.
    pub has_table: bool,
}

impl Watcher<'_> {
    fn print_epoch(&self, epoch: &Epoch) {
        let figures = epoch.figures().map(|(name, value)| (name, figure(value)));
        let (names, cells): (Vec<_>, Vec<_>) =
            [("phase", epoch.phase.clone()), ("epoch", epoch.epoch.to_string())]
                .into_iter()
                .chain(figures)
                .chain([("seconds", format!("{:.1}", epoch.seconds))])
                .map(|(name, cell)| (name.to_owned(), cell))
                .unzip();
        if !self.has_table {
            let pairs = names.iter().zip(&cells).map(|(name, cell)| format!("{name} {cell}"));
            return self.context.terminal.note(&pairs.collect::<Vec<_>>().join(", "));
        }
        let widths: Vec<_> = names.iter().map(|name| name.len().max("unfrozen".len())).collect();
        let is_first = epoch.stage == 0 && epoch.epoch == 0;
        // The model matters more than the table, so training goes on if stdout is gone.
        let _ = self.context.terminal.suspend(|| {
            if is_first {
                output::row(&names, &widths)?;
            }
            output::row(&cells, &widths)
        });
    }
}

impl Observer for Watcher<'_> {
    fn event(&self, event: Event) {
        match event {
            Event::Started { history } => {
                self.context.interrupt.defer();
                history.iter().for_each(|epoch| self.print_epoch(epoch));
                self.context.terminal.start("training", None, Unit::Images);
            }
            Event::Batch { stage, epoch, train_loss, done } => {
                let loss =
                    train_loss.map_or(String::new(), |loss| format!(", loss {}", figure(loss)));
                let status = format!("{:.0}%: {} epoch {epoch}{loss}", 100.0 * done, stage.phase());
                self.context.terminal.show(&status, done);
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
