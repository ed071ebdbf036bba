//! `--set key=value`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::Preset;

/// No real key is nearly this deep, and recursion to this depth is safe.
const MAX_DEPTH: usize = 16;

/// One value that replaces what the config says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    /// The key is dotted, with positions in a list as numbers: `train.stages.0.lr`.
    pub(super) key: String,
    pub(super) text: String,
    /// What messages say that it came from.
    pub(super) flag: &'static str,
}

impl FromStr for Override {
    type Err = anyhow::Error;

    fn from_str(setting: &str) -> Result<Self> {
        const FORM: &str = "write it as key=value, such as train.batch_size=16";
        let (key, text) = setting.split_once('=').context(FORM)?;
        let key = key.trim().replace('[', ".").replace(']', "");
        ensure!(key.split('.').all(|part| !part.is_empty()), FORM);
        ensure!(key.split('.').count() <= MAX_DEPTH, FORM);
        Ok(Self { key, text: text.to_owned(), flag: "--set" })
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A flag that is named after its key does not repeat it.
        match self.key.rsplit('.').next() == self.flag.strip_prefix("--") {
            true => write!(f, "{} {}", self.flag, self.text),
            false => write!(f, "{} {}", self.flag, self.assignment()),
        }
    }
}

impl Override {
    pub fn preset(preset: Preset) -> Self {
        Self { key: "preset".into(), text: format!("{preset:?}").to_lowercase(), flag: "--preset" }
    }

    pub fn epochs(epochs: u32) -> Self {
        Self { key: "train.epochs".into(), text: epochs.to_string(), flag: "--epochs" }
    }

    /// Whether it says how to read the data, and not how to train.
    pub fn is_of_data(&self) -> bool {
        is_within(&self.key, "data")
    }

    /// Writes it as `key=value`.
    pub(super) fn assignment(&self) -> String {
        format!("{}={}", self.key, self.text)
    }

    /// Whether this sets `key`, or a table that holds it.
    pub(super) fn covers(&self, key: &str) -> bool {
        is_within(key, &self.key)
    }

    /// `as_text` reads a bare `13` or `true` as a string, for a key that wants one.
    pub(super) fn apply(&self, config: &mut Value, as_text: bool) -> Result<()> {
        let mut slot = config;
        for part in self.key.split('.') {
            slot = match slot {
                Value::Table(table) => table.entry(part).or_insert(Table::new().into()),
                Value::Array(list) => {
                    let length = list.len();
                    (part.parse().ok())
                        .and_then(|position: usize| list.get_mut(position))
                        .with_context(|| {
                            format!(
                                "the list has {length} entries, counted from 0, and no `{part}`"
                            )
                        })?
                }
                _ => bail!("`{part}` is inside a value that is not a table"),
            };
        }
        *slot = read_value(&self.text, as_text);
        Ok(())
    }
}

/// Whether the dotted `key` is `table` or lies inside it.
pub(super) fn is_within(key: &str, table: &str) -> bool {
    (key.strip_prefix(table)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Reads TOML, except that strings need no quotes, even in a list.
fn read_value(text: &str, as_text: bool) -> Value {
    let is_list = text.starts_with('[') && text.ends_with(']');
    match text.trim().parse() {
        Ok(Value::Array(list)) if !as_text => Value::Array(list),
        _ if is_list => (text[1..text.len() - 1].split(','))
            .map(|entry| read_scalar(entry.trim(), as_text))
            .collect::<Vec<_>>()
            .into(),
        _ => read_scalar(text, as_text),
    }
}

fn read_scalar(text: &str, as_text: bool) -> Value {
    match text.trim().parse() {
        Ok(Value::String(string)) => string.into(),
        Ok(Value::Datetime(_)) => text.into(),
        _ if as_text => text.into(),
        Ok(value) => value,
        // TOML has no `.5`.
        Err(_) => text.parse::<f64>().map_or_else(|_| text.into(), Value::Float),
    }
}
