//! A fault in a config, with the key that a message should point at.

use std::fmt;

#[derive(Debug)]
pub struct BadKey {
    /// The key is dotted, and relative to the table that was checked.
    pub key: String,
    /// What follows the key in a message.
    pub reason: String,
}

impl BadKey {
    pub fn new(key: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { key: key.into(), reason: reason.into() }
    }
}

impl fmt::Display for BadKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.reason)
    }
}

impl std::error::Error for BadKey {}
