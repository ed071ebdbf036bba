//! A file of pretrained weights, and the checks that they are the network's that we compute.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use candle_core::safetensors::BufferedSafetensors;
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use serde::Deserialize;

use super::Arch;
use super::state::{PIXEL_NORM, stored_pixel_norm};
use crate::kernels::PixelNorm;

pub struct Pretrained {
    pub weights: PathBuf,
    /// The `config.json` that timm writes beside them.
    pub description: Option<PathBuf>,
}

/// As much of timm's `config.json` as decides what the weights compute.
#[derive(Default, Deserialize)]
struct Description {
    architecture: Option<String>,
    pretrained_cfg: Option<Preprocessing>,
}

#[derive(Deserialize)]
struct Preprocessing {
    mean: [f32; 3],
    std: [f32; 3],
}

impl Pretrained {
    /// Reads the tensors, which must be an `arch`'s, and the normalisation that they expect of
    /// pixels.
    pub(super) fn read(&self, arch: Arch) -> Result<(VarBuilder<'static>, PixelNorm)> {
        let name = self.weights.display();
        let bytes = std::fs::read(&self.weights)
            .with_context(|| format!("cannot read the weights {name}"))?;
        let tensors = BufferedSafetensors::new(bytes)
            .with_context(|| format!("{name} is not a whole safetensors file"))?;
        let norm =
            self.check(&tensors, arch).with_context(|| format!("cannot use the weights {name}"))?;
        Ok((VarBuilder::from_backend(Box::new(tensors), DType::F32, Device::Cpu), norm))
    }

    /// Loading alone would not tell, since a network can have every tensor of another.
    fn check(&self, tensors: &BufferedSafetensors, arch: Arch) -> Result<PixelNorm> {
        match Arch::recognise(|name| Some(tensors.get(name).ok()?.shape().to_vec())) {
            Some(found) => ensure!(
                found == arch,
                "they are a {found}'s, but model.arch is {arch}; add --set model.arch={found}"
            ),
            None => bail!(
                "they are not a ResNet's, or a DINOv2's with registers, under torchvision's or timm's names"
            ),
        }
        let foreign =
            tensors.tensors().into_iter().map(|(name, _)| name).filter(|name| !is_of(arch, name));
        if let Some(name) = foreign.min() {
            bail!("they are another network's, since a {arch} has no tensor {name}");
        }
        let Description { architecture, pretrained_cfg } = self.describe()?;
        if let Some(other) = architecture.filter(|name| *name != arch.timm_name()) {
            bail!(
                "their config.json says that they are a {other}'s, which computes otherwise than a {arch}"
            );
        }
        match pretrained_cfg {
            Some(Preprocessing { mean, std }) => PixelNorm { mean, deviation: std }.checked(),
            // They may be a model of our own.
            None => stored_pixel_norm(tensors.load(PIXEL_NORM, &Device::Cpu).ok().as_ref()),
        }
    }

    fn describe(&self) -> Result<Description> {
        let Some(path) = &self.description else { return Ok(Description::default()) };
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// Whether a whole network of this family, with any classifier, can have a tensor of this name.
fn is_of(arch: Arch, name: &str) -> bool {
    const BATCH_NORM: &[&str] =
        &["weight", "bias", "running_mean", "running_var", "num_batches_tracked"];
    let unnumbered = name.replace(|letter: char| letter.is_ascii_digit(), "");
    let (owner, part) = unnumbered.rsplit_once('.').unwrap_or(("", &unnumbered));
    let parts: &[&str] = match (arch.is_transformer(), owner) {
        _ if name == PIXEL_NORM || name.starts_with("fc.") || name.starts_with("head.") => {
            return true;
        }
        (false, "conv" | "layer..conv") => &["weight"],
        (false, "bn" | "layer..bn" | "layer..downsample.") => BATCH_NORM,
        (true, "") => &["cls_token", "reg_token", "pos_embed"],
        (true, "blocks..ls") => &["gamma"],
        (
            true,
            "patch_embed.proj" | "blocks..norm" | "blocks..attn.qkv" | "blocks..attn.proj"
            | "blocks..mlp.fc" | "norm",
        ) => &["weight", "bias"],
        _ => &[],
    };
    parts.contains(&part)
}
