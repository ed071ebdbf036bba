//! A ResNet without its classifier, under torchvision's names.

use anyhow::Result;
use candle_core::Device;
use candle_nn::VarBuilder;

use super::{Block, Skip};
use crate::kernels::{Conv, ConvBn, Layer};
use crate::model::weights;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResNet {
    /// Whether a block has 1x1, 3x3 and 1x1 convolutions and widens fourfold, instead of two 3x3.
    pub bottleneck: bool,
    /// The blocks in each of torchvision's four layers. Fewer cut the body short.
    pub depths: &'static [usize],
    /// The stem's channels. Each layer after the first doubles them.
    pub width: usize,
}

impl ResNet {
    pub(super) fn blocks(self, source: &VarBuilder, device: &Device) -> Result<Vec<Block>> {
        let conv_bn = |conv_name: String, norm_name: String, conv: Conv, relu| -> Result<ConvBn> {
            let mut norm = weights::norm(&source.pp(norm_name), conv.outputs, 0.0, device)?;
            // The kernels differentiate the body, so autograd must not follow it.
            let [scale, shift] = [&mut norm.scale.value, &mut norm.shift.value];
            for tensor in [scale, shift, &mut norm.running_mean, &mut norm.running_variance] {
                *tensor = tensor.detach();
            }
            let weight = weights::convolution(&source.pp(conv_name), conv, device)?;
            Ok(ConvBn { conv, weight, norm, relu, pool: false })
        };
        let conv = |inputs, outputs, kernel, stride| Conv { inputs, outputs, kernel, stride };

        let stem = conv_bn("conv1".into(), "bn1".into(), conv(3, self.width, 7, 2), true)?;
        let stem = Layer::Conv(ConvBn { pool: true, ..stem });
        let mut blocks =
            vec![Block { group: 0, path: vec![stem], skip: Skip::None, is_tapped: false }];
        let mut inputs = self.width;
        for (layer, &depth) in self.depths.iter().enumerate() {
            let width = self.width << layer;
            for index in 0..depth {
                let name = |part: &str| format!("layer{}.{index}.{part}", layer + 1);
                let stride = if layer > 0 && index == 0 { 2 } else { 1 };
                let convs = if self.bottleneck {
                    vec![
                        conv(inputs, width, 1, 1),
                        conv(width, width, 3, stride),
                        conv(width, 4 * width, 1, 1),
                    ]
                } else {
                    vec![conv(inputs, width, 3, stride), conv(width, width, 3, 1)]
                };
                let outputs = convs[convs.len() - 1].outputs;
                let path = (1..).zip(convs).map(|(i, conv)| {
                    conv_bn(name(&format!("conv{i}")), name(&format!("bn{i}")), conv, true)
                        .map(Layer::Conv)
                });
                let skip = if stride != 1 || inputs != outputs {
                    let conv = conv(inputs, outputs, 1, stride);
                    let conv_bn = conv_bn(name("downsample.0"), name("downsample.1"), conv, false)?;
                    Skip::Shortcut(Box::new(Layer::Conv(conv_bn)))
                } else {
                    Skip::Identity
                };
                blocks.push(Block {
                    group: layer / 2,
                    path: path.collect::<Result<_>>()?,
                    skip,
                    is_tapped: false,
                });
                inputs = outputs;
            }
        }
        Ok(blocks)
    }
}
