//! The bodies, as one table.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::body::{ResNet, Topology, Vit};
use crate::kernels::{Compute, Embedding};
use crate::size::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Arch {
    Resnet18,
    #[default]
    Resnet34,
    Resnet50,
    Resnet101,
    Resnet152,
    Dinov2Small,
    Dinov2Base,
    Dinov2Large,
}

/// How many quarters of the body are kept. In a ResNet a quarter is one of its four layers, and
/// each that is dropped halves the map's stride. In a transformer it is a quarter of the blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Layers(u8);

impl Default for Layers {
    fn default() -> Self {
        Self(4)
    }
}

impl TryFrom<i64> for Layers {
    type Error = String;

    fn try_from(count: i64) -> Result<Self, String> {
        match count {
            1..=4 => Ok(Self(count as u8)),
            _ => Err(format!("a body has from 1 to 4 layers, not {count}")),
        }
    }
}

impl Arch {
    /// The body as far as `layers` keeps it.
    pub(super) fn topology(self, Layers(count): Layers) -> Topology {
        let resnet = |bottleneck, depths: &'static [usize]| {
            Topology::ResNet(ResNet { bottleneck, depths: &depths[..count.into()], width: 64 })
        };
        let vit = |depth: usize, width| {
            Topology::Vit(Vit {
                depth: depth / 4 * usize::from(count),
                width,
                hidden: 4 * width,
                grid: 37,
            })
        };
        match self {
            Self::Dinov2Small => vit(12, 384),
            Self::Dinov2Base => vit(12, 768),
            Self::Dinov2Large => vit(24, 1024),
            Self::Resnet18 => resnet(false, &[2, 2, 2, 2]),
            Self::Resnet34 => resnet(false, &[3, 4, 6, 3]),
            Self::Resnet50 => resnet(true, &[3, 4, 6, 3]),
            Self::Resnet101 => resnet(true, &[3, 4, 23, 3]),
            Self::Resnet152 => resnet(true, &[3, 8, 36, 3]),
        }
    }

    /// Counts the blocks of a transformer that is cut to `layers`. It is `None` for a ResNet.
    pub fn depth(self, layers: Layers) -> Option<usize> {
        match self.topology(layers) {
            Topology::ResNet(_) => None,
            Topology::Vit(vit) => Some(vit.depth),
        }
    }

    pub fn is_transformer(self) -> bool {
        self.depth(Layers::default()).is_some()
    }

    pub(super) fn timm_name(self) -> String {
        match self.to_string().strip_prefix("dinov2-") {
            Some(size) => format!("vit_{size}_patch14_reg4_dinov2"),
            None => self.to_string(),
        }
    }

    /// The hub's name for the weights that it starts from unless a config names others. All of
    /// them expect [`PixelNorm::IMAGENET`](crate::kernels::PixelNorm::IMAGENET).
    pub fn default_weights(self) -> String {
        format!(
            "timm/{}.{}",
            self.timm_name(),
            if self.is_transformer() { "lvd142m" } else { "tv_in1k" }
        )
    }

    /// Adapts `compute` to this family of bodies, which may have a fallback or a narrower format.
    pub fn compute(self, compute: &Compute) -> Compute {
        match self.topology(Layers::default()) {
            Topology::ResNet(resnet) => compute.for_resnet(resnet.bottleneck),
            Topology::Vit(_) => compute.for_transformer(),
        }
    }

    /// Rounds `size` to the nearest that it can read whole, and says so if that is another.
    pub fn round(self, size: &mut Size) -> Option<String> {
        let step = if self.is_transformer() { Embedding::PATCH } else { 1 };
        let round = |side: usize| ((side + step / 2) / step).clamp(1, Size::LIMIT / step) * step;
        let asked = std::mem::replace(size, Size::new(round(size.height), round(size.width)));
        (asked != *size).then(|| {
            format!(
                "{self} reads patches of {step} pixels, so the size {asked} is rounded to {size}"
            )
        })
    }

    /// Recognises an architecture by its tensors. `shape` looks up a tensor's shape by its name.
    pub(super) fn recognise(shape: impl Fn(&str) -> Option<Vec<usize>>) -> Option<Self> {
        let count = |name: &dyn Fn(usize) -> String| {
            (0..).take_while(|&index| shape(&name(index)).is_some()).count()
        };
        let depths =
            [1, 2, 3, 4].map(|layer| count(&|block| format!("layer{layer}.{block}.conv1.weight")));
        let bottleneck = shape("layer1.0.conv3.weight").is_some();
        let blocks = count(&|block| format!("blocks.{block}.ls1.gamma"));
        Self::value_variants().iter().copied().find(|arch| match arch.topology(Layers::default()) {
            Topology::ResNet(resnet) => resnet.depths == depths && resnet.bottleneck == bottleneck,
            Topology::Vit(vit) => {
                vit.depth == blocks
                    && shape("reg_token") == Some(vec![1, Embedding::REGISTERS, vit.width])
            }
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
