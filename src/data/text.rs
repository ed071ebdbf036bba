//! Text files, in whichever encoding an editor or a spreadsheet saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

/// The largest table, list or config that is read.
const MAX_BYTES: u64 = 256 << 20;

/// Reads a text file. A byte-order mark names its encoding; without one it is guessed.
pub fn read_text(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    ensure!(
        file.metadata().with_context(cannot_read)?.len() <= MAX_BYTES,
        "{} is larger than the limit of {} MB for a text file",
        path.display(),
        MAX_BYTES >> 20
    );
    let mut bytes = Vec::new();
    file.take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .with_context(cannot_read)?;

    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes, true);
    let (text, ..) = detector.guess(None, Utf8Detection::Allow).decode(&bytes);
    ensure!(
        !text.contains('\0'),
        "{} is not plain text, or is UTF-16 without a byte-order mark; save it as UTF-8 (in a spreadsheet, \"CSV UTF-8\")",
        path.display()
    );
    Ok(text.into_owned())
}
