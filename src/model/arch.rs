//! The ResNets, as one table.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Resnet18,
    #[default]
    Resnet34,
    Resnet50,
    Resnet101,
    Resnet152,
}

/// How many of a ResNet's four layers the body keeps. Each one less halves the map's stride.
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

/// What sets one ResNet apart from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    /// Blocks of 1x1, 3x3 and 1x1 convolutions that widen fourfold, instead of two 3x3.
    pub bottleneck: bool,
    /// The blocks in each layer. Fewer than four layers cut the body short.
    pub depths: &'static [usize],
    /// The stem's channels. Each layer after the first doubles them.
    pub width: usize,
}

impl Topology {
    pub fn cut(self, Layers(count): Layers) -> Self {
        Self { depths: &self.depths[..count.into()], ..self }
    }
}

impl Arch {
    pub fn topology(self) -> Topology {
        let (bottleneck, depths) = match self {
            Self::Resnet18 => (false, &[2, 2, 2, 2]),
            Self::Resnet34 => (false, &[3, 4, 6, 3]),
            Self::Resnet50 => (true, &[3, 4, 6, 3]),
            Self::Resnet101 => (true, &[3, 4, 23, 3]),
            Self::Resnet152 => (true, &[3, 8, 36, 3]),
        };
        Topology { bottleneck, depths, width: 64 }
    }

    /// The architecture whose body has exactly the tensors that `has` finds by name.
    pub(super) fn recognise(has: impl Fn(&str) -> bool) -> Option<Self> {
        let depths = [1, 2, 3, 4].map(|layer| {
            let exists = |block: &usize| has(&format!("layer{layer}.{block}.conv1.weight"));
            (0..).take_while(exists).count()
        });
        let bottleneck = has("layer1.0.conv3.weight");
        Self::value_variants().iter().copied().find(|arch| {
            let topology = arch.topology();
            topology.depths == depths && topology.bottleneck == bottleneck
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
