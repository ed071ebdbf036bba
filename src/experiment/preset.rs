//! `--preset`.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// How long the default recipe may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// A probe alone, or for points a short run
    Fast,
    /// A probe and then the last blocks where that pays, or for points a few minutes
    #[default]
    Balanced,
    /// The same on a larger body, for about four times the wait
    Best,
}
