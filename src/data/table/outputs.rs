//! Telling the tables that this program writes from a user's annotations.

use std::path::Path;

use super::key;
use crate::data::files::start_of;

/// The column after predicted points and values, which would otherwise look like annotations.
pub const PREDICTED_BY: &str = "predicted_by";

/// Enough for the header of thousands of values.
const HEADER_BYTES: u64 = 1 << 20;

/// The kinds of table that this program writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnOutput {
    Predictions,
    Comparison,
    /// A run's scores, doubted labels or history.
    OfRun,
}

impl OwnOutput {
    /// Recognises `table` even if a spreadsheet or a shell has saved it again in its own way.
    pub fn of(table: &Path) -> Option<Self> {
        let text = start_of(table, HEADER_BYTES);
        let header = text.lines().next().unwrap_or_default();
        let names: Vec<_> =
            header.split([',', ';', '\t']).map(|name| name.trim_matches('"')).collect();
        match names[..] {
            ["path", "label" | "labels", probability, ..] if probability.starts_with("p(") => {
                Some(Self::Predictions)
            }
            ["image", "loss", target, ..] if target.starts_with("target") => Some(Self::OfRun),
            ["image", "labelled", "doubt", ..] | ["stage", "phase", "epoch", ..] => {
                Some(Self::OfRun)
            }
            ["run", "set", "rank", ..] => Some(Self::Comparison),
            // This is what `--json` prints. Users' own records may begin with a path too.
            [first, ..] if first.starts_with("{\"path\":") => {
                let marks = ["\"novelty\":", "\"probabilities\":{", "\"values\":{"];
                marks.iter().any(|mark| header.contains(mark)).then_some(Self::Predictions)
            }
            _ => {
                names.iter().any(|name| key(name) == key(PREDICTED_BY)).then_some(Self::Predictions)
            }
        }
    }
}

pub(super) fn is_own_output(table: &Path) -> bool {
    OwnOutput::of(table).is_some()
}

/// Whether `column` is one of those that `predict` writes after its answers.
pub(super) fn is_remark(names: &[String], column: usize) -> bool {
    names[..=column].iter().any(|name| name == PREDICTED_BY)
        && [PREDICTED_BY, "novelty", "unfamiliar"].contains(&names[column].as_str())
}
