//! Text files, in whichever encoding an editor or a spreadsheet saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

/// The largest table, list or config that is read.
const MAX_BYTES: u64 = 256 << 20;

/// The detector's hint is a country. A lone accent says too little, and Windows-1252 is commonest.
const WESTERN: &[u8] = b"fr";

/// Reads a text file, with `\n` for every kind of line end. A byte-order mark names its encoding;
/// without one it is guessed.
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
    let (text, ..) = detector
        .guess(Some(WESTERN), Utf8Detection::Allow)
        .decode(&bytes);
    ensure!(
        !text.contains('\0'),
        "{} is not plain text, or is UTF-16 without a byte-order mark; save it as UTF-8 (in a spreadsheet, \"CSV UTF-8\")",
        path.display()
    );
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn labels_in_legacy_encodings_keep_their_letters() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (encoding, label) in [
            (WINDOWS_1252, "naïve"),
            (WINDOWS_1252, "maçã"),
            (WINDOWS_1252, "œuf"),
            (WINDOWS_1251, "кошка собака"),
            (SHIFT_JIS, "ねこ いぬ 自転車 飛行機 ひつじ テーブル"),
        ] {
            let text = format!("fname,labels\n1.jpg,{label}\n");
            std::fs::write(&file, encoding.encode(&text).0).unwrap();
            assert_eq!(read_text(file.path()).unwrap(), text);
        }
    }
}
