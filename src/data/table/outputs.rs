//! Telling the tables that this program writes from a user's annotations.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

use super::key;

/// The last column of predicted points and values, which would otherwise look like annotations.
pub const PREDICTED_BY: &str = "predicted_by";

/// Enough for the header of thousands of values.
const HEADER_BYTES: u64 = 1 << 20;

/// Whether `table` holds predictions, or a run's scores or history, even if a spreadsheet or a
/// shell has saved it again in its own way.
pub fn is_own_output(table: &Path) -> bool {
    let mut start = Vec::new();
    if File::open(table).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut start)).is_err() {
        return false;
    }
    let (text, ..) = UTF_8.decode(&start);
    let header = text.lines().next().unwrap_or_default();
    let names: Vec<_> = header.split([',', ';', '\t']).map(|name| name.trim_matches('"')).collect();
    match names[..] {
        ["path", "label" | "labels", probability, ..] if probability.starts_with("p(") => true,
        ["image", "loss", "target", ..] | ["stage", "phase", "epoch", ..] => true,
        // What `--json` prints, whatever the file was called.
        [first, ..] if first.starts_with("{\"path\":") => true,
        _ => names.iter().any(|name| key(name) == key(PREDICTED_BY)),
    }
}
