//! Choosing the device, the back end, the precision and the threads.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use candle_core::Device;
use clap::ValueEnum;

use super::Kernels;
use super::reference::Reference;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Precision {
    /// The fastest that loses no quality on this hardware
    #[default]
    Auto,
    Bf16,
    F32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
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
}

impl Compute {
    pub fn new(options: ComputeOptions) -> Result<Self> {
        if let DeviceChoice::Cuda(_) = options.device {
            bail!("this build has no CUDA support; use --device cpu");
        }
        ensure!(options.precision != Precision::Bf16, "no bf16");
        Ok(Self {
            device: Device::Cpu,
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A fresh back end, for one model.
    pub fn kernels(&self) -> Box<dyn Kernels> {
        Box::new(Reference::new(self.device.clone()))
    }

    /// The memory that training needs for each value of an activation that it keeps.
    pub fn bytes_per_activation(&self) -> usize {
        4
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cpu, {} threads", rayon::current_num_threads())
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
    ensure!(
        (1..=LIMIT).contains(&threads),
        "the number of threads must be from 1 to {LIMIT}"
    );
    // SAFETY: there is no other thread yet that could read the environment.
    unsafe {
        std::env::set_var("RAYON_NUM_THREADS", threads.to_string());
        // Candle's second pool spins between operations, on the cores that we need.
        std::env::set_var("CANDLE_NUM_THREADS", "1");
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global().context("cannot start the threads")
}
