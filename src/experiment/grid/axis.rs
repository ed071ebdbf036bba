//! `--grid key=a,b,c` and `--shard I/N`.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::experiment::Override;

/// The values to try for one key.
#[derive(Clone, Debug)]
pub struct Axis(pub(super) Vec<Override>);

impl Axis {
    pub(super) fn key(&self) -> &str {
        &self.0[0].key
    }
}

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "write it as key=a,b,c, such as train.batch_size=16,32";
        let (key, values) = text.split_once('=').context(FORM)?;
        let setting = |value: &str| {
            ensure!(!value.is_empty(), "a value is empty; {FORM}");
            Ok(Override { flag: "--grid", ..format!("{key}={value}").parse()? })
        };
        split(values)?.into_iter().map(setting).collect::<Result<_>>().map(Self)
    }
}

/// Splits at the commas that are outside every list, table and quoted string.
fn split(text: &str) -> Result<Vec<&str>> {
    let mut values = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    for (at, letter) in text.char_indices() {
        match letter {
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != letter),
            // An apostrophe within a word, as in a folder's name, opens no string.
            '"' | '\'' if !text[..at].ends_with(char::is_alphanumeric) => quote = Some(letter),
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            ',' if depth == 0 => {
                values.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    ensure!(depth == 0 && quote.is_none(), "a bracket or a quotation mark has no partner");
    values.push(text[start..].trim());
    Ok(values)
}

/// Every `count`th run of a grid.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// It runs from 0 to `count`, which both mean the last, so that jobs may be counted from 0 or
    /// from 1.
    index: usize,
    count: usize,
}

impl Shard {
    /// `number` counts the runs from 1.
    pub fn takes(self, number: usize) -> bool {
        number % self.count == self.index % self.count
    }

    /// Its place among the shards, from 0.
    pub(super) fn turn(self) -> usize {
        (self.index + self.count - 1) % self.count
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(index, count): (&str, &str)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        };
        const FORM: &str = "write it as I/N with I from 1 to N, such as 2/4";
        let shard = text.split_once('/').and_then(parse).filter(|shard| shard.count > 0);
        let shard = shard.context(FORM)?;
        ensure!(
            shard.index <= shard.count,
            "{FORM}. Under Slurm, write N as a number: SLURM_ARRAY_TASK_COUNT counts only the \
             jobs of one submission, and so shrinks when some shards are submitted again"
        );
        Ok(shard)
    }
}
