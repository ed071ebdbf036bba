//! What a user may ask of the hardware.

use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    Cuda(usize),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => (text.strip_prefix("cuda:"))
                .and_then(|index| index.parse().ok())
                .map(Self::Cuda)
                .ok_or("expected auto, cpu, cuda or cuda:N"),
        }
    }
}

/// The number format of the body's activations. Weights and statistics are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// The fastest that loses no quality on this hardware
    #[default]
    Auto,
    Bf16,
    F32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelChoice {
    /// Our own kernels for this hardware
    #[default]
    Tuned,
    /// The slow reference, in candle's own operations
    Candle,
}

/// The number format that a [`Precision`] resolves to on the hardware at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bf16,
    /// Maps are stored in f32, and multiplied as 16-bit integers with a scale for each short
    /// vector.
    I16,
    F32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ComputeOptions {
    pub device: DeviceChoice,
    pub precision: Precision,
    pub kernels: KernelChoice,
}
