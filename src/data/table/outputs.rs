//! Telling the tables that this program writes from a user's annotations.

use std::path::Path;

use super::key;
use crate::data::files::start_of;

/// The column after predicted points and values, which would otherwise look like annotations.
pub const PREDICTED_BY: &str = "predicted_by";

/// Enough for the header of thousands of values.
const HEADER_BYTES: u64 = 1 << 20;

/// Whether `table` holds predictions, a run's scores or history, or a comparison, even if a spreadsheet or a
/// shell has saved it again in its own way.
pub fn is_own_output(table: &Path) -> bool {
    let text = start_of(table, HEADER_BYTES);
    let header = text.lines().next().unwrap_or_default();
    let names: Vec<_> = header.split([',', ';', '\t']).map(|name| name.trim_matches('"')).collect();
    match names[..] {
        ["path", "label" | "labels", probability, ..] if probability.starts_with("p(") => true,
        ["image", "loss", target, ..] if target.starts_with("target") => true,
        ["image", "labelled", "doubt", ..] => true,
        ["stage", "phase", "epoch", ..] | ["run", "set", "rank", ..] => true,
        // What `--json` prints, whatever the file was called.
        [first, ..] if first.starts_with("{\"path\":") => true,
        _ => names.iter().any(|name| key(name) == key(PREDICTED_BY)),
    }
}

/// Whether `column` is one of those that `predict` writes after its answers.
pub(super) fn is_remark(names: &[String], column: usize) -> bool {
    names[..=column].iter().any(|name| name == PREDICTED_BY)
        && [PREDICTED_BY, "novelty", "unfamiliar"].contains(&names[column].as_str())
}
