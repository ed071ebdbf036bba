//! Data that can be read in more than one way.

use std::fmt;

use toml::Value;

/// An error that lists the readings, each with the settings that choose it.
#[derive(Debug)]
pub struct Question {
    doubt: String,
    readings: Vec<Reading>,
}

#[derive(Debug)]
pub(super) struct Reading {
    /// It is worded to follow "for".
    meaning: String,
    /// Each is `data.key=value`.
    settings: Vec<String>,
}

impl Reading {
    pub fn of(meaning: impl Into<String>) -> Self {
        Self { meaning: meaning.into(), settings: Vec::new() }
    }

    /// `key` is below `data`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        let is_bare = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && text.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter))
        };
        self.settings.push(match value.into() {
            Value::String(text) if is_bare(&text) => format!("data.{key}={text}"),
            value => format!("data.{key}={value}"),
        });
        self
    }
}

impl Question {
    pub(super) fn new(doubt: String, readings: impl IntoIterator<Item = Reading>) -> Self {
        Self { doubt, readings: readings.into_iter().collect() }
    }

    pub(super) fn or(mut self, reading: Reading) -> Self {
        self.readings.push(reading);
        self
    }

    /// Words the question, and for each reading the line that `command` makes of its `key=value`
    /// settings.
    pub fn asked_with(&self, command: impl Fn(&[String]) -> String) -> String {
        let reading = |Reading { meaning, settings }: &Reading| {
            format!("\nFor {meaning}:\n  {}", command(settings))
        };
        format!("{}{}", self.doubt, self.readings.iter().map(reading).collect::<String>())
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.asked_with(|settings| format!("set {}", settings.join(" and "))))
    }
}

impl std::error::Error for Question {}
