//! The ResNets, as one table.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::body::{ResNet, Topology};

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

impl Arch {
    /// The body as far as `layers` keeps it.
    pub(super) fn topology(self, Layers(count): Layers) -> Topology {
        let resnet = |bottleneck, depths: &'static [usize]| {
            Topology::ResNet(ResNet { bottleneck, depths: &depths[..count.into()], width: 64 })
        };
        match self {
            Self::Resnet18 => resnet(false, &[2, 2, 2, 2]),
            Self::Resnet34 => resnet(false, &[3, 4, 6, 3]),
            Self::Resnet50 => resnet(true, &[3, 4, 6, 3]),
            Self::Resnet101 => resnet(true, &[3, 4, 23, 3]),
            Self::Resnet152 => resnet(true, &[3, 8, 36, 3]),
        }
    }

    /// The architecture whose body has exactly the tensors that `has` finds by name.
    pub(super) fn recognise(has: impl Fn(&str) -> bool) -> Option<Self> {
        let depths = [1, 2, 3, 4].map(|layer| {
            let exists = |block: &usize| has(&format!("layer{layer}.{block}.conv1.weight"));
            (0..).take_while(exists).count()
        });
        let bottleneck = has("layer1.0.conv3.weight");
        Self::value_variants().iter().copied().find(|arch| match arch.topology(Layers::default()) {
            Topology::ResNet(resnet) => resnet.depths == depths && resnet.bottleneck == bottleneck,
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
