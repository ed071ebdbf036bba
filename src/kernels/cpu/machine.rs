//! What this processor has: its instruction set and its caches.

use std::sync::LazyLock;

use anyhow::{Result, bail};

use super::Cpu;
use super::isa::{F32, Isa};
#[cfg(target_arch = "x86_64")]
use super::isa::{Mixed, avx2, avx512, vnni};
use crate::kernels::{Format, Kernels, Precision};

/// This environment variable caps the instruction set.
const CAP: &str = "ONECYCLE_ISA";

fn cap() -> String {
    std::env::var(CAP).unwrap_or_default().to_lowercase()
}

/// The widest vectors that the cap allows, for loops outside the kernels.
pub static VECTORS: LazyLock<pulp::Arch> = LazyLock::new(|| match cap().as_str() {
    #[cfg(target_arch = "x86_64")]
    "avx2" | "avx2-vnni" => pulp::x86::V3::try_new().map_or(pulp::Arch::Scalar, pulp::Arch::V3),
    "baseline" => pulp::Arch::Scalar,
    _ => pulp::Arch::new(),
});

/// An instruction set that this processor has, with its precision.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub format: Format,
    /// Whether linear layers and wide 1x1 convolutions multiply bytes wherever they do not learn.
    pub quantises: bool,
    pub kernels: fn() -> Option<Box<dyn Kernels>>,
}

macro_rules! target {
    ($name:literal, $format:ident, $isa:expr) => {
        Target {
            name: $name,
            format: Format::$format,
            quantises: false,
            kernels: || Some(Box::new(Cpu::new($isa?, $isa?.multiplier()))),
        }
    };
    ($name:literal, $format:ident, $isa:expr, $bytes:expr) => {
        Target {
            name: $name,
            format: Format::$format,
            quantises: true,
            kernels: || Some(Box::new(Cpu::new($isa?, $bytes?))),
        }
    };
}

/// The fastest come first. Those that quantise follow all the others, since only
/// [`Target::quantising`] chooses them.
const TARGETS: &[Target] = &[
    #[cfg(target_arch = "x86_64")]
    target!("amx", Bf16, avx512::Bf16::on_amx()),
    #[cfg(target_arch = "x86_64")]
    target!("avx512", Bf16, avx512::Bf16::try_new()),
    #[cfg(target_arch = "x86_64")]
    target!("avx512", F32, pulp::x86::V4::try_new().map(F32)),
    #[cfg(target_arch = "x86_64")]
    target!("avx2-vnni", I16, avx2::I16::<true>::try_new().map(Mixed)),
    #[cfg(target_arch = "x86_64")]
    target!("avx2", I16, avx2::I16::<false>::try_new().map(Mixed)),
    #[cfg(target_arch = "x86_64")]
    target!("avx2", F32, pulp::x86::V3::try_new().map(F32)),
    #[cfg(target_arch = "aarch64")]
    target!("neon", F32, pulp::aarch64::Neon::try_new().map(F32)),
    target!("baseline", F32, Some(F32(pulp::Scalar128b))),
    #[cfg(target_arch = "x86_64")]
    target!("amx", Bf16, avx512::Bf16::on_amx(), vnni::I8::on_amx()),
    #[cfg(target_arch = "x86_64")]
    target!("avx512", Bf16, avx512::Bf16::try_new(), vnni::I8::try_new()),
    #[cfg(target_arch = "x86_64")]
    target!("avx512", F32, pulp::x86::V4::try_new().map(F32), vnni::I8::try_new()),
    #[cfg(target_arch = "x86_64")]
    target!(
        "avx2-vnni",
        I16,
        avx2::I16::<true>::try_new().map(Mixed),
        avx2::I16::<true>::try_new().map(avx2::I8)
    ),
    #[cfg(target_arch = "x86_64")]
    target!(
        "avx2",
        I16,
        avx2::I16::<false>::try_new().map(Mixed),
        avx2::I16::<false>::try_new().map(avx2::I8)
    ),
    #[cfg(target_arch = "x86_64")]
    target!(
        "avx2",
        F32,
        pulp::x86::V3::try_new().map(F32),
        avx2::I16::<false>::try_new().map(avx2::I8)
    ),
    #[cfg(target_arch = "aarch64")]
    target!("neon", F32, pulp::aarch64::Neon::try_new().map(F32), super::isa::neon::I8::try_new()),
    #[cfg(test)]
    target!("software", Bf16, Some(super::isa::software::Bf16), Some(super::isa::software::I8)),
    #[cfg(test)]
    target!("software", Bf16, Some(super::isa::software::Bf16)),
    #[cfg(test)]
    target!("software", I16, Some(super::isa::Mixed(super::isa::software::I16))),
];

impl Target {
    /// Lists the targets that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        TARGETS.iter().copied().filter(|target| (target.kernels)().is_some())
    }

    /// Returns this target's twin that multiplies bytes, or itself if the processor has none.
    pub fn quantising(self) -> Self {
        let twin = |other: &Self| {
            other.quantises && (other.name, other.format) == (self.name, self.format)
        };
        Self::available().find(twin).unwrap_or(self)
    }

    pub fn choose(precision: Precision) -> Result<Self> {
        let cap = cap();
        let Some(first) = TARGETS.iter().position(|target| cap.is_empty() || target.name == cap)
        else {
            let plain = TARGETS.iter().filter(|target| !target.quantises);
            let mut names: Vec<_> = plain.map(|target| target.name).collect();
            names.dedup();
            bail!("{CAP} is {cap:?}; on this processor it can be {}", names.join(", "));
        };
        let suits = |target: &&Self| match precision {
            Precision::Auto => target.name == "amx" || is_fast(target.format),
            Precision::Bf16 => target.format == Format::Bf16,
            Precision::F32 => target.format == Format::F32,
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

/// Whether this processor, if it has the format, multiplies it no slower than f32. A timing could
/// tell the same, but then a busy moment would change a run's results.
fn is_fast(format: Format) -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        const ZEN_3: u8 = 0x19;
        let cpu = raw_cpuid::CpuId::new();
        let is_amd = cpu.get_vendor_info().is_some_and(|it| it.as_str() == "AuthenticAMD");
        match format {
            // On Intel's cores bf16 is slower than f32, except with AMX.
            Format::Bf16 => return is_amd,
            // Before Zen 3 and Skylake, which brought `clflushopt`, a core has one such multiplier.
            Format::I16 if is_amd => {
                return cpu.get_feature_info().is_some_and(|it| it.family_id() >= ZEN_3);
            }
            Format::I16 => {
                return cpu.get_extended_feature_info().is_some_and(|it| it.has_clflushopt());
            }
            Format::F32 => {}
        }
    }
    format == Format::F32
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
