//! The `[model]` section of a config.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Arch, HeadKind, Layers, ModelSpec};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub arch: Arch,
    /// A name on the Hugging Face hub, a safetensors file, or `"none"`. `{arch}` in it stands
    /// for the architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<String>,
    pub layers: Layers,
    /// Unless set, the task chooses.
    pub head: Option<HeadKind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WeightSource {
    Hub(String),
    File(PathBuf),
    None,
}

impl ModelConfig {
    pub fn spec(&self, outputs: usize) -> ModelSpec {
        ModelSpec {
            arch: self.arch,
            layers: self.layers,
            head: self.head.unwrap_or_default(),
            outputs,
        }
    }

    /// Returns `weights` or its default, with `{arch}` filled in.
    pub fn weights_name(&self) -> String {
        let written = self.weights.clone().unwrap_or_else(|| self.arch.default_weights());
        written.replace("{arch}", &self.arch.to_string())
    }

    /// Where the body starts from. A relative path is relative to `base`.
    pub fn source(&self, base: &Path) -> WeightSource {
        let weights = self.weights_name();
        let path = base.join(&weights);
        let names_a_repository = weights.split('/').count() == 2
            && !weights.starts_with(['.', '/'])
            && ![".safetensors", ".pth", ".pt", ".bin"].iter().any(|end| weights.ends_with(end));
        if weights == "none" {
            WeightSource::None
        } else if names_a_repository && !path.is_file() {
            WeightSource::Hub(weights)
        } else {
            WeightSource::File(path)
        }
    }
}
