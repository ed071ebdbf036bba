//! Choosing the device, the back end, the precision and the threads.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use candle_core::Device;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Kernels;
use super::cpu::Target;
use super::reference::Reference;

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

#[derive(Clone, Copy, Debug, Default)]
pub struct ComputeOptions {
    pub device: DeviceChoice,
    pub precision: Precision,
    pub kernels: KernelChoice,
}

/// Where and how the arithmetic runs.
#[derive(Clone)]
pub struct Compute {
    device: Device,
    /// `None` for the reference.
    target: Option<Target>,
}

impl Compute {
    pub fn new(options: ComputeOptions) -> Result<Self> {
        if let DeviceChoice::Cuda(_) = options.device {
            bail!("this build has no CUDA support; use --device cpu");
        }
        let target = match (options.kernels, options.precision) {
            (KernelChoice::Tuned, precision) => Some(Target::choose(precision)?),
            (KernelChoice::Candle, Precision::Bf16) => {
                bail!("--kernels candle computes in f32 only")
            }
            (KernelChoice::Candle, _) => None,
        };
        Ok(Self { device: Device::Cpu, target })
    }

    /// The reference, then every instruction set and precision that this machine has.
    pub fn all() -> impl Iterator<Item = Self> {
        let targets = std::iter::once(None).chain(Target::available().map(Some));
        targets.map(|target| Self { device: Device::Cpu, target })
    }

    /// The reference kernels on the same device.
    pub fn reference(&self) -> Self {
        Self { target: None, ..self.clone() }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn is_bf16(&self) -> bool {
        self.target.is_some_and(|target| target.bf16)
    }

    /// A fresh back end, for one model.
    pub fn kernels(&self) -> Box<dyn Kernels> {
        let tuned = self.target.and_then(|target| (target.kernels)());
        tuned.unwrap_or_else(|| Box::new(Reference::new(self.device.clone())))
    }

    /// About the memory that training takes for each value that a convolution puts out: the value,
    /// the blocks' sums, and the gradients in flight.
    pub fn bytes_per_activation(&self) -> usize {
        match self.target {
            Some(_) if self.is_bf16() => 4,
            Some(_) => 8,
            None => 16,
        }
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let threads = rayon::current_num_threads();
        write!(f, "cpu, {threads} thread{}, ", if threads == 1 { "" } else { "s" })?;
        match self.target {
            Some(target) => target.fmt(f),
            None => f.write_str("candle's kernels, f32"),
        }
    }
}

/// Sizes the one thread pool that all work shares. The default honours a container's CPU limit.
///
/// Candle takes its settings from the environment alone, so call this first, before the program
/// starts any thread.
pub fn use_threads(threads: Option<usize>) -> Result<()> {
    const LIMIT: usize = 1024;
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.unwrap_or(available.min(LIMIT));
    ensure!((1..=LIMIT).contains(&threads), "the number of threads must be from 1 to {LIMIT}");
    // SAFETY: there is no other thread yet that could read the environment.
    unsafe {
        std::env::set_var("RAYON_NUM_THREADS", threads.to_string());
        // Candle's second pool spins between operations, on the cores that we need.
        std::env::set_var("CANDLE_NUM_THREADS", "1");
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global().context("cannot start the threads")
}
