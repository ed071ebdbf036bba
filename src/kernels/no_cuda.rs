//! Stands in for `cuda/` in a build without that feature.

use std::sync::Arc;

use anyhow::{Result, bail};
use candle_core::Device;

use super::{Faults, Kernels, Precision};

pub enum Gpu {}

pub fn has_driver() -> bool {
    false
}

pub fn require(_: usize, _: Precision) -> Result<()> {
    bail!(
        "this build has no CUDA support; use --device cpu, or build with `--features cuda` as \
         docs/cuda.md describes"
    )
}

pub fn count() -> usize {
    0
}

pub fn open(ordinal: usize, precision: Precision) -> Result<(Arc<Gpu>, Faults)> {
    require(ordinal, precision).map(|()| unreachable!())
}

impl Gpu {
    pub fn total_memory(&self) -> u64 {
        match *self {}
    }

    pub fn device(&self) -> &Device {
        match *self {}
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn is_bf16(&self) -> bool {
        match *self {}
    }

    pub fn free_memory(&self) -> Result<u64> {
        match *self {}
    }

    pub fn kernels(self: &Arc<Self>) -> Box<dyn Kernels> {
        match **self {}
    }
}
