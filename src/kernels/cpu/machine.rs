//! What this processor has: its instruction set and its caches.

use std::sync::LazyLock;

use anyhow::{Result, bail};

use super::Cpu;
use super::isa::F32;
#[cfg(target_arch = "x86_64")]
use super::isa::avx512;
use crate::kernels::{Kernels, Precision};

/// Caps the instruction set.
const CAP: &str = "ONECYCLE_ISA";

fn cap() -> String {
    std::env::var(CAP).unwrap_or_default().to_lowercase()
}

/// The widest vectors that the cap allows, for loops outside the kernels.
pub static VECTORS: LazyLock<pulp::Arch> = LazyLock::new(|| match cap().as_str() {
    #[cfg(target_arch = "x86_64")]
    "avx2" => pulp::x86::V3::try_new().map_or(pulp::Arch::Scalar, pulp::Arch::V3),
    "baseline" => pulp::Arch::Scalar,
    _ => pulp::Arch::new(),
});

/// An instruction set that this processor has, with its precision.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub bf16: bool,
    pub kernels: fn() -> Option<Box<dyn Kernels>>,
}

macro_rules! target {
    ($name:literal, bf16: $bf16:literal, $isa:expr) => {
        Target { name: $name, bf16: $bf16, kernels: || Some(Box::new(Cpu::new($isa?))) }
    };
}

/// Fastest first.
const TARGETS: &[Target] = &[
    #[cfg(target_arch = "x86_64")]
    target!("avx512", bf16: true, avx512::Bf16::try_new()),
    #[cfg(target_arch = "x86_64")]
    target!("avx512", bf16: false, pulp::x86::V4::try_new().map(F32)),
    #[cfg(target_arch = "x86_64")]
    target!("avx2", bf16: false, pulp::x86::V3::try_new().map(F32)),
    #[cfg(target_arch = "aarch64")]
    target!("neon", bf16: false, pulp::aarch64::Neon::try_new().map(F32)),
    target!("baseline", bf16: false, Some(F32(pulp::Scalar128b))),
    #[cfg(test)]
    target!("software", bf16: true, Some(super::isa::software::Bf16)),
];

impl Target {
    /// All that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        TARGETS.iter().copied().filter(|target| (target.kernels)().is_some())
    }

    pub fn choose(precision: Precision) -> Result<Self> {
        let cap = cap();
        let Some(first) = TARGETS.iter().position(|target| cap.is_empty() || target.name == cap)
        else {
            let mut names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
            names.dedup();
            bail!("{CAP} is {cap:?}; on this processor it can be {}", names.join(", "));
        };
        let suits = |target: &&Self| match precision {
            Precision::Auto => !target.bf16 || bf16_is_faster(),
            Precision::Bf16 => target.bf16,
            Precision::F32 => !target.bf16,
        };
        match TARGETS[first..].iter().filter(suits).find(|target| (target.kernels)().is_some()) {
            Some(target) => Ok(*target),
            None => bail!(
                "bf16 needs AVX-512 BF16, which this processor lacks or {CAP} rules out; \
                 use --precision auto"
            ),
        }
    }
}

/// AMD's cores multiply bf16 at twice the rate of f32; Intel's are no faster at it. A timing could
/// tell the same, but then a busy moment would change a run's results.
fn bf16_is_faster() -> bool {
    #[cfg(target_arch = "x86_64")]
    if let Some(vendor) = raw_cpuid::CpuId::new().get_vendor_info() {
        return vendor.as_str() == "AuthenticAMD";
    }
    false
}

/// A core's data caches, in bytes. All blocking derives from them.
pub struct Caches {
    pub l1: usize,
    pub l2: usize,
}

pub static CACHES: LazyLock<Caches> = LazyLock::new(|| Caches {
    l1: cache_size(1).unwrap_or(32 << 10),
    l2: cache_size(2).unwrap_or(512 << 10),
});

#[cfg(target_arch = "x86_64")]
fn cache_size(level: u8) -> Option<usize> {
    let mut caches = raw_cpuid::CpuId::new().get_cache_parameters()?;
    let cache = caches.find(|cache| {
        cache.level() == level && cache.cache_type() != raw_cpuid::CacheType::Instruction
    })?;
    Some(cache.associativity() * cache.sets() * cache.coherency_line_size())
}

#[cfg(not(target_arch = "x86_64"))]
fn cache_size(_: u8) -> Option<usize> {
    None
}
