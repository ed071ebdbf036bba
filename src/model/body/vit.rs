//! DINOv2 with registers, under timm's names.

use anyhow::Result;
use candle_core::Device;
use candle_nn::{Init, VarBuilder};

use super::{Block, Skip};
use crate::kernels::{Branch, Embedding, Layer, LayerNorm, Linear, Mixer, Parameter, Role};
use crate::model::weights;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vit {
    pub depth: usize,
    /// This and `hidden` must be multiples of [`Mixer::HEAD`].
    pub width: usize,
    /// The channels inside each MLP.
    pub hidden: usize,
    /// The side of the grid that the positions are stored for.
    pub grid: usize,
}

/// What fresh weights are drawn from.
const RANDOM: Init = Init::Randn { mean: 0.0, stdev: 0.02 };

impl Vit {
    pub(super) fn blocks(self, source: &VarBuilder, device: &Device) -> Result<Vec<Block>> {
        let Self { depth, width, hidden, grid } = self;
        let load = |name: String, role, shape: &[usize], init| -> Result<Parameter> {
            let value = source.get_with_hints(shape, &name, init)?;
            Ok(Parameter::new(name, role, weights::from_stored(&value, role)?.to_device(device)?))
        };
        let linear = |name: String, role, shape: &[usize]| -> Result<Linear> {
            Ok(Linear {
                weight: load(format!("{name}.weight"), role, shape, RANDOM)?,
                bias: load(format!("{name}.bias"), Role::Offset, &shape[..1], Init::Const(0.0))?,
            })
        };
        let norm = |name: String| -> Result<LayerNorm> {
            Ok(LayerNorm {
                scale: load(format!("{name}.weight"), Role::Norm, &[width], Init::Const(1.0))?,
                shift: load(format!("{name}.bias"), Role::Norm, &[width], Init::Const(0.0))?,
            })
        };
        let branch = |block: usize, mixer| -> Result<Layer> {
            let name = |part: &str| format!("blocks.{block}.{part}");
            let ([normalise, expand, project, gain], expanded, mixed) = match mixer {
                Mixer::Attention => {
                    (["norm1", "attn.qkv", "attn.proj", "ls1.gamma"], 3 * width, width)
                }
                Mixer::Gelu => (["norm2", "mlp.fc1", "mlp.fc2", "ls2.gamma"], hidden, hidden),
            };
            Ok(Layer::Branch(Box::new(Branch {
                norm: norm(name(normalise))?,
                expand: linear(name(expand), Role::Matrix, &[expanded, width])?,
                mixer,
                project: linear(name(project), Role::Matrix, &[width, mixed])?,
                gain: load(name(gain), Role::Offset, &[width], Init::Const(1.0))?,
            })))
        };
        let tokens =
            |name: &str, count| load(name.into(), Role::Offset, &[1, count, width], RANDOM);

        let embedding = Layer::Embed(Embedding {
            patches: linear(
                "patch_embed.proj".into(),
                Role::Patch,
                &[width, 3, Embedding::PATCH, Embedding::PATCH],
            )?,
            class: tokens("cls_token", 1)?,
            registers: tokens("reg_token", Embedding::REGISTERS)?,
            positions: tokens("pos_embed", grid * grid)?,
        });
        let mut blocks =
            vec![Block { group: 0, path: vec![embedding], skip: Skip::None, is_tapped: false }];
        for index in 0..depth {
            let mut path = vec![branch(index, Mixer::Attention)?, branch(index, Mixer::Gelu)?];
            if index + 1 == depth {
                path.push(Layer::Norm(norm("norm".into())?));
            }
            // On images unlike the ones that it was trained on, the earlier blocks know more.
            let is_tapped = [depth / 3, 2 * depth / 3].contains(&(index + 1));
            blocks.push(Block { group: 2 * index / depth, path, skip: Skip::None, is_tapped });
        }
        Ok(blocks)
    }
}
