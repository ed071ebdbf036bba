//! Text files, in whichever encoding an editor or a spreadsheet saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The largest table, list or config that is read.
const MAX_BYTES: u64 = 256 << 20;

const SAVE_AS_UTF_8: &str = "save it as UTF-8 (in a spreadsheet, \"CSV UTF-8\")";

pub(super) struct Text {
    /// Every kind of line end has become `\n`.
    pub content: String,
    encoding: &'static Encoding,
}

impl Text {
    /// A byte-order mark names the encoding; without one it is guessed.
    pub fn read(path: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let file = File::open(path).with_context(cannot_read)?;
        ensure!(
            file.metadata().with_context(cannot_read)?.len() <= MAX_BYTES,
            "{} is larger than the limit of {} MB for a text file",
            path.display(),
            MAX_BYTES >> 20
        );
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes).with_context(cannot_read)?;

        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes, true);
        // Naming a Western domain tips a doubtful guess towards Windows-1252, which Excel writes
        // most often.
        let guess = detector.guess(Some(b"fr"), Utf8Detection::Allow);
        let (text, encoding, damaged) = guess.decode(&bytes);
        ensure!(
            !text.contains('\0'),
            "{} is not plain text, or is UTF-16 without a byte-order mark; {SAVE_AS_UTF_8}",
            path.display()
        );
        ensure!(
            !damaged,
            "{} is not {} throughout, so it may be cut short or joined from several files; {SAVE_AS_UTF_8}",
            path.display(),
            encoding.name()
        );
        let content = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { content, encoding })
    }

    /// For a file that is not Unicode, returns the first line that depends on the guess, and a
    /// warning about it.
    pub fn doubt(&self) -> Option<(usize, String)> {
        if [UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding) {
            return None;
        }
        let (line, text) = (1..).zip(self.content.lines()).find(|(_, text)| !text.is_ascii())?;
        let word = text.split([' ', '\t', ',', ';', '|', '"']).find(|word| !word.is_ascii())?;
        let message = format!(
            "read as {}, which gives `{word}`; if that is wrong, {SAVE_AS_UTF_8}",
            self.encoding.name()
        );
        Some((line, message))
    }
}

/// Reads without a warning about the encoding. That suits a file of names or numbers, where a wrong
/// guess just fails to match anything.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(Text::read(path)?.content)
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn labels_in_legacy_encodings_keep_their_letters() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (encoding, labels) in [
            (WINDOWS_1252, "café naïve"),
            (WINDOWS_1252, "cão avião pássaro"),
            (WINDOWS_1252, "maçã"),
            (WINDOWS_1252, "œuf"),
            (WINDOWS_1251, "кошка собака"),
            (SHIFT_JIS, "ねこ いぬ 自転車 飛行機 ひつじ テーブル"),
        ] {
            let table = format!("fname,labels\n1.jpg,{labels}\n");
            std::fs::write(&file, encoding.encode(&table).0).unwrap();
            let text = Text::read(file.path()).unwrap();
            assert_eq!(text.content, table);
            assert!(matches!(text.doubt(), Some((2, _))), "{labels}");
        }
    }
}
