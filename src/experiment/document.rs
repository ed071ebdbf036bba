//! A config's text and overrides, turned into a [`Config`] or into an error that shows the line.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use serde_path_to_error::Segment;
use toml::Value;
use toml::de::{DeTable, DeValue};

use super::Config;
use super::keys::Unknown;
use super::overrides::{Override, is_within};

#[derive(Clone)]
pub(super) struct Document<'a> {
    /// What messages call it.
    pub name: String,
    pub text: String,
    pub overrides: &'a [Override],
}

impl Document<'_> {
    /// The text's own keys, without the overrides.
    pub(super) fn written(&self) -> Result<toml::Table> {
        self.text.parse().map_err(|error| self.bad_syntax(&error))
    }

    pub(super) fn parse(&self) -> Result<Config> {
        let written = self.written()?;
        // An override is first read as a number or the like, and as text if its key refuses that.
        let mut as_text = vec![false; self.overrides.len()];
        let mut first_refusal: Option<(String, String)> = None;
        loop {
            let mut value = Value::Table(written.clone());
            for (setting, &as_text) in self.overrides.iter().zip(&as_text) {
                (setting.apply(&mut value, as_text)).with_context(|| setting.to_string())?;
            }
            let refusal = match serde_path_to_error::deserialize(value) {
                Ok(config) => return Ok(config),
                Err(refusal) => refusal,
            };
            let key = dotted(refusal.path());
            let message = refusal.inner().message();
            let culprit = self.overrides.iter().rposition(|setting| setting.covers(&key));
            match (culprit, first_refusal.take()) {
                (Some(index), _) if !as_text[index] && message.starts_with("invalid type") => {
                    as_text[index] = true;
                    first_refusal = Some((key, message.to_owned()));
                }
                (Some(index), Some((first_key, first)))
                    if self.overrides[index].covers(&first_key) =>
                {
                    return Err(self.blame(&first_key, plain(&first)));
                }
                _ => return Err(self.blame(&key, plain(message))),
            }
        }
    }

    pub(super) fn is_overridden(&self, key: &str) -> bool {
        self.overrides.iter().any(|setting| setting.covers(key))
    }

    /// What the path at `key` is relative to, where the text's own are relative to `base`.
    pub(super) fn base_of<'a>(&self, key: &str, base: &'a Path) -> &'a Path {
        if self.is_overridden(key) { Path::new(".") } else { base }
    }

    /// An error that points at whatever gave the dotted `key` its value.
    pub(super) fn blame(&self, key: &str, message: impl Display) -> Error {
        let mut latest_first = self.overrides.iter().rev();
        let culprit = (latest_first.clone().find(|setting| setting.covers(key)))
            .or_else(|| latest_first.find(|setting| is_within(&setting.key, key)));
        if let Some(setting) = culprit {
            return anyhow!("{setting}: {message}");
        }
        let message =
            if key.is_empty() { message.to_string() } else { format!("{key}: {message}") };
        match self.locate(key) {
            Some(offset) => self.at(offset, message),
            None => anyhow!("{}: {message}", self.name),
        }
    }

    /// Where `key` is written, or else the innermost table on the way to it.
    fn locate(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let mut offset = None;
        for part in key.split('.') {
            let inner = (value.get(part)).or_else(|| value.get(part.parse::<usize>().ok()?));
            let Some(inner) = inner else { break };
            (value, offset) = (inner.get_ref(), Some(inner.span().start));
        }
        offset
    }

    fn bad_syntax(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.line_at(offset).1;
        let hint = if line.contains(['“', '”', '‘', '’']) {
            "; use straight quotes, not a word processor's curly ones"
        } else if line.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()) {
            "; this line has a no-break space, as text copied from a web page may: type it again"
        } else if line.contains('\\') {
            "; write a Windows path in single quotes, or with / for \\"
        } else {
            ""
        };
        self.at(offset, format_args!("{}{hint}", error.message()))
    }

    fn at(&self, offset: usize, message: impl Display) -> Error {
        let (number, line) = self.line_at(offset);
        let line = console::truncate_str(line, 200, "…");
        anyhow!("{}:{number}: {message}\n{number:>5} | {line}", self.name)
    }

    /// The line that holds the byte at `offset`, and its number.
    fn line_at(&self, offset: usize) -> (usize, &str) {
        let index = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        (index + 1, self.text.lines().nth(index).unwrap_or_default())
    }
}

fn dotted(path: &serde_path_to_error::Path) -> String {
    let parts = path.iter().map(|segment| match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    });
    parts.collect::<Vec<_>>().join(".")
}

/// serde's message, in a config's words instead of Rust's.
fn plain(message: &str) -> String {
    if let Some(unknown) = Unknown::from_message(message) {
        return unknown.explain();
    }
    let message = message.replace("missing field", "missing key");
    let expected = match message.rsplit_once(", expected ") {
        Some((found, "usize" | "u32" | "u64")) => Some((found, "a whole number of 0 or more")),
        Some((found, "f32" | "f64")) => Some((found, "a number")),
        Some((found, "a sequence")) => Some((found, "a list in [brackets]")),
        Some((found, wanted)) if wanted.starts_with("struct ") => Some((found, "a table")),
        _ => None,
    };
    expected.map_or(message.clone(), |(found, wanted)| format!("{found}, expected {wanted}"))
}
