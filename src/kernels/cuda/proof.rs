//! A GPU shows that it computes what the CPU does, before anything is left to it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_128;

use super::Gpu;
use super::libraries;
use crate::cache;
use crate::kernels::verify::{BlockCase, Case, Difference};
use crate::kernels::{Compute, ComputeOptions, Conv, Faults, Phase};
use crate::size::Size;

/// Each of these two cases has a layer of every kind, at sizes that leave ragged edges.
const CONVOLUTIONS: Case = Case {
    conv: Conv { inputs: 64, outputs: 128, kernel: 3, stride: 2 },
    count: 4,
    size: Size::new(10, 14),
    pool: true,
    relu: true,
    pinned: false,
    phase: Phase::Unfrozen,
    seed: 1,
};
const BLOCK: BlockCase = BlockCase {
    channels: 128,
    hidden: 192,
    count: 3,
    size: Size::new(42, 60),
    phase: Phase::Unfrozen,
    seed: 1,
};

/// Fails if not even candle's operations are right, since every head runs on them.
pub fn find_faults(gpu: &Arc<Gpu>) -> Result<Faults> {
    let cpu = Compute::all().next().context("there is no CPU")?;
    let tuned = Compute::gpu(gpu.clone(), &Faults::default(), ComputeOptions::default())?;
    let judge = |difference: Result<Difference>| -> Result<()> {
        let difference = difference?;
        ensure!(difference.passes(), "{difference}");
        Ok(())
    };
    // A flipped ReLU is a whole error, so the case without any is held far more strictly.
    let smooth = Case { pool: false, relu: false, ..CONVOLUTIONS };
    let resnet = [smooth, CONVOLUTIONS, Case { phase: Phase::Infer, ..CONVOLUTIONS }]
        .iter()
        .try_for_each(|case| judge(case.verify_against(&tuned, &case.run(&cpu)?)));
    let expected = BLOCK.run(&cpu)?;
    let transformer = judge(BLOCK.verify_against(&tuned, &expected));
    // Last, since a kernel that strays from its memory leaves the whole device unusable.
    judge(BLOCK.verify_against(&tuned.reference(), &expected))
        .with_context(|| format!("{} fails its self-check", gpu.name()))?;
    let [resnet, transformer] =
        [resnet, transformer].map(|result| result.err().map(|cause| format!("{cause:#}")));
    Ok(Faults { resnet, transformer })
}

/// Where our kernels are kept, compiled, once they have passed. Its name stands for the card, the
/// driver, the libraries and the build.
pub struct Certificate(PathBuf);

impl Certificate {
    /// Gives `None` if there is nowhere to keep it. The libraries must have been loaded.
    pub fn of(card: &str, bf16: bool) -> Option<Self> {
        let files = libraries::files().chain(std::env::current_exe());
        let stamps = files.map(|file| {
            let stamp = fs::metadata(&file).ok()?;
            Some((file.canonicalize().ok()?, stamp.len(), stamp.modified().ok()?))
        });
        let all = (card, bf16, stamps.collect::<Option<Vec<_>>>()?);
        let name = format!("{:032x}", xxh3_128(format!("{all:?}").as_bytes()));
        Some(Self(cache::folder().ok()?.join("gpu").join(name)))
    }

    /// The code that passed, unless the file is missing, unfinished or damaged.
    pub fn code(&self) -> Option<Vec<u8>> {
        let content = fs::read(&self.0).ok()?;
        let (digest, code) = content.split_first_chunk()?;
        (xxh3_128(code).to_le_bytes() == *digest).then(|| code.to_vec())
    }

    /// If that fails, the next start only takes longer.
    pub fn grant(&self, code: &[u8]) {
        let _ = self.0.parent().map(fs::create_dir_all);
        let _ = fs::write(&self.0, [&xxh3_128(code).to_le_bytes(), code].concat());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_certificate_counts_as_none() {
        let folder = tempfile::tempdir().unwrap();
        let certificate = Certificate(folder.path().join("gpu/card"));
        assert_eq!(certificate.code(), None);
        certificate.grant(b"some code");
        assert_eq!(certificate.code().unwrap(), b"some code");
        let content = fs::read(&certificate.0).unwrap();
        fs::write(&certificate.0, &content[..content.len() - 1]).unwrap();
        assert_eq!(certificate.code(), None);
    }
}
