//! A need, and the threshold that was chosen for it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::task::Threshold;

/// What a label's threshold must reach on new images.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    MinRecall(Share),
    MinPrecision(Share),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MinRecall(share) => write!(f, "a recall of at least {}", share.0),
            Self::MinPrecision(share) => write!(f, "a precision of at least {}", share.0),
        }
    }
}

/// A recall or a precision to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Share(pub(super) f64);

impl TryFrom<f64> for Share {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        ensure!(
            value > 0.0 && value <= 1.0,
            "expected a share above 0 and at most 1, such as 0.95, not {value}"
        );
        Ok(Self(value))
    }
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let value: f64 = text.parse().context("expected a number such as 0.95")?;
        value.try_into()
    }
}

/// A label's threshold and the need that it was chosen for, as a model file keeps them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeedThreshold {
    pub label: String,
    pub threshold: Threshold,
    pub need: Need,
    /// If false, the images could not promise the need, and the threshold is only the safest.
    pub promised: bool,
    /// The [`Evidence::id`](crate::task::Evidence::id) of the images that chose it.
    pub images: String,
}

impl NeedThreshold {
    /// What a reader of the scores on the images with this id must know.
    pub(in crate::task) fn note(&self, images: &str) -> String {
        match self.images == images {
            true => format!("{self}; these images chose that threshold, so they flatter it"),
            false => self.to_string(),
        }
    }
}

impl fmt::Display for NeedThreshold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { label, threshold, need, .. } = self;
        write!(f, "the model answers {label:?} above a probability of {threshold}, ")?;
        match self.promised {
            true => write!(f, "for {need}"),
            false => write!(f, "aiming at {need}, which could not be promised"),
        }
    }
}
