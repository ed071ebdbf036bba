//! A ResNet without its classifier: topology, forward and backward, over any [`Kernels`].

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;

use super::{Topology, weights};
use crate::kernels::{Conv, Gradient, Kernels, Map, Phase, Size, Unit, Upstream};

pub struct Body {
    stem: Unit,
    blocks: Vec<Block>,
}

/// A residual block. The last unit of `path` adds the block's input, or its `shortcut`.
struct Block {
    /// Counted from 0.
    layer: usize,
    path: Vec<Unit>,
    shortcut: Option<Unit>,
}

/// Each unit's output, in the order of [`Body::units`].
pub struct Tape(Vec<Map>);

impl Tape {
    fn pop(&mut self) -> Map {
        self.0.pop().expect("the tape has a map for each unit")
    }
}

impl Body {
    pub fn new(topology: Topology, source: &VarBuilder, device: &Device) -> Result<Self> {
        let unit = |conv_name: String, norm_name: String, conv: Conv, relu| -> Result<Unit> {
            let mut norm = weights::norm(&source.pp(norm_name), conv.outputs, 0.0, device)?;
            // The kernels differentiate the body, so autograd must not follow it.
            let [scale, shift] = [&mut norm.scale.value, &mut norm.shift.value];
            for tensor in [scale, shift, &mut norm.running_mean, &mut norm.running_variance] {
                *tensor = tensor.detach();
            }
            let weight = weights::convolution(&source.pp(conv_name), conv, device)?;
            Ok(Unit { conv, weight, norm, relu, pool: false })
        };
        let conv = |inputs, outputs, kernel, stride| Conv { inputs, outputs, kernel, stride };

        let mut stem = unit("conv1".into(), "bn1".into(), conv(3, topology.width, 7, 2), true)?;
        stem.pool = true;
        let mut blocks = Vec::new();
        let mut inputs = topology.width;
        for (layer, &depth) in topology.depths.iter().enumerate() {
            let width = topology.width << layer;
            for index in 0..depth {
                let name = |part: &str| format!("layer{}.{index}.{part}", layer + 1);
                let stride = if layer > 0 && index == 0 { 2 } else { 1 };
                let convs = if topology.bottleneck {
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
                    unit(name(&format!("conv{i}")), name(&format!("bn{i}")), conv, true)
                });
                let shortcut = (stride != 1 || inputs != outputs).then(|| {
                    let conv = conv(inputs, outputs, 1, stride);
                    unit(name("downsample.0"), name("downsample.1"), conv, false)
                });
                blocks.push(Block {
                    layer,
                    path: path.collect::<Result<_>>()?,
                    shortcut: shortcut.transpose()?,
                });
                inputs = outputs;
            }
        }
        Ok(Self { stem, blocks })
    }

    /// The channels of the output.
    pub fn features(&self) -> usize {
        self.units().last().map_or(0, |unit| unit.conv.outputs)
    }

    /// Every unit, in the order in which they run.
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        let blocks = self.blocks.iter();
        let units = blocks.flat_map(|block| block.shortcut.iter().chain(&block.path));
        std::iter::once(&self.stem).chain(units)
    }

    /// Every unit with its layer group: 0 up to the second layer, then 1.
    pub fn grouped_units(&mut self) -> impl Iterator<Item = (usize, &mut Unit)> {
        let units = self.blocks.iter_mut().flat_map(|block| {
            let group = block.layer / 2;
            let units = block.shortcut.iter_mut().chain(&mut block.path);
            units.map(move |unit| (group, unit))
        });
        std::iter::once((0, &mut self.stem)).chain(units)
    }

    /// Every unit with the size of its convolution's output, for images of `size`.
    pub fn sizes(&self, size: Size) -> Vec<(&Unit, Size)> {
        let mut sizes = vec![(&self.stem, self.stem.conv.output_size(size))];
        let mut size = self.stem.output_size(size);
        for block in &self.blocks {
            sizes.extend(block.shortcut.iter().map(|unit| (unit, unit.output_size(size))));
            for unit in &block.path {
                size = unit.output_size(size);
                sizes.push((unit, size));
            }
        }
        sizes
    }

    /// The N x H x W x features map, and when training the tape for [`Self::backward`].
    pub fn forward(
        &self,
        kernels: &mut dyn Kernels,
        images: &Tensor,
        phase: Phase,
    ) -> Result<(Tensor, Tape)> {
        let images = kernels.input(images, phase)?;
        let mut tape = Vec::new();
        let map = self.walk(&images, |unit, input, skip| {
            let output = kernels.forward(unit, input, skip)?;
            tape.extend((phase != Phase::Infer).then(|| output.clone()));
            Ok(output)
        })?;
        Ok((kernels.output(&map)?, Tape(tape)))
    }

    /// Leads maps of any kind through the topology. `apply` takes a unit, its input and its skip.
    pub fn walk<M: Clone>(
        &self,
        images: &M,
        mut apply: impl FnMut(&Unit, &M, Option<&M>) -> Result<M>,
    ) -> Result<M> {
        let mut map = apply(&self.stem, images, None)?;
        for block in &self.blocks {
            let skip = match &block.shortcut {
                Some(unit) => apply(unit, &map, None)?,
                None => map.clone(),
            };
            for (index, unit) in block.path.iter().enumerate() {
                map = apply(unit, &map, (index + 1 == block.path.len()).then_some(&skip))?;
            }
        }
        Ok(map)
    }

    /// Sets the gradient of every parameter that is learning, given that of the output.
    pub fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        mut tape: Tape,
        gradient: &Tensor,
    ) -> Result<()> {
        let output = tape.0.last().context("inference leaves no tape")?;
        let mut gradient = kernels.output_gradient(output, gradient)?;
        for block in self.blocks.iter_mut().rev() {
            gradient = block.backward(kernels, &mut tape, gradient)?;
        }
        kernels.backward(&mut self.stem, &tape.pop(), gradient, Upstream::Nothing)?;
        Ok(())
    }
}

impl Block {
    fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        tape: &mut Tape,
        mut gradient: Gradient,
    ) -> Result<Gradient> {
        const OWED: &str = "a back end returns the gradients that it owes";
        let mut skip = None;
        for unit in self.path[1..].iter_mut().rev() {
            let gradients = kernels.backward(unit, &tape.pop(), gradient, Upstream::Whole(None))?;
            gradient = gradients.input.expect(OWED);
            skip = skip.or(gradients.skip);
        }
        let first = tape.pop();
        if let Some(unit) = &mut self.shortcut {
            let gradient = skip.expect(OWED);
            skip = (kernels.backward(unit, &tape.pop(), gradient, Upstream::Share)?).input;
        }
        let upstream = Upstream::Whole(skip);
        let gradients = kernels.backward(&mut self.path[0], &first, gradient, upstream)?;
        Ok(gradients.input.expect(OWED))
    }
}
