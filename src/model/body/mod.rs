//! A body is a list of blocks of layers. This file leads both passes through any such list, over
//! any [`Kernels`]; each family of bodies is built in a file of its own.

mod resnet;

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;

pub use resnet::ResNet;

use crate::kernels::{Gradient, Kernels, Layer, Map, Phase, Size, Upstream};

/// What sets one body apart from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topology {
    ResNet(ResNet),
}

pub struct Body {
    /// The first reads the images.
    blocks: Vec<Block>,
}

struct Block {
    /// The layer group, whose rate it learns at.
    group: usize,
    path: Vec<Layer>,
    skip: Skip,
}

/// What the last layer of a block's path is given to add.
enum Skip {
    None,
    /// The block's input.
    Identity,
    /// The block's input after this layer.
    Shortcut(Box<Layer>),
}

/// Each layer's output, in the order in which they ran.
pub struct Tape(Vec<Map>);

impl Tape {
    fn pop(&mut self) -> Map {
        self.0.pop().expect("the tape has a map for each layer")
    }
}

/// A layer, with its place in the body for images of some size.
pub struct Placed<'a> {
    pub layer: &'a Layer,
    pub block: usize,
    /// Of the grid that it reads.
    pub size: Size,
}

impl Body {
    pub fn new(topology: Topology, source: &VarBuilder, device: &Device) -> Result<Self> {
        let blocks = match topology {
            Topology::ResNet(resnet) => resnet.blocks(source, device)?,
        };
        Ok(Self { blocks })
    }

    /// The indices of all blocks.
    pub fn whole(&self) -> Range<usize> {
        0..self.blocks.len()
    }

    /// The channels of the output.
    pub fn channels(&self) -> usize {
        self.layers(self.whole()).last().map_or(0, Layer::channels)
    }

    /// The layers of `blocks`, in the order in which they run.
    pub fn layers(&self, blocks: Range<usize>) -> impl Iterator<Item = &Layer> {
        self.blocks[blocks].iter().flat_map(|block| block.shortcut().into_iter().chain(&block.path))
    }

    /// The layer group of a block.
    pub fn group(&self, block: usize) -> usize {
        self.blocks[block].group
    }

    pub fn layers_mut(&mut self, blocks: Range<usize>) -> impl Iterator<Item = &mut Layer> {
        self.blocks[blocks].iter_mut().flat_map(|Block { path, skip, .. }| {
            let shortcut = match skip {
                Skip::Shortcut(layer) => Some(&mut **layer),
                Skip::None | Skip::Identity => None,
            };
            shortcut.into_iter().chain(path)
        })
    }

    /// Every layer, for images of `size`.
    pub fn placed(&self, mut size: Size) -> Vec<Placed<'_>> {
        let mut placed = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            placed.extend(block.shortcut().map(|layer| Placed { layer, block: index, size }));
            for layer in &block.path {
                placed.push(Placed { layer, block: index, size });
                size = layer.output_size(size);
            }
        }
        placed
    }

    /// The output of `blocks`, and when training the tape for [`Self::backward`].
    pub fn forward(
        &self,
        kernels: &mut dyn Kernels,
        blocks: Range<usize>,
        input: Map,
        phase: Phase,
    ) -> Result<(Map, Tape)> {
        let mut tape = Vec::new();
        let map = self.walk(blocks, input, |layer, input, skip| {
            let output = kernels.forward(layer, input, skip)?;
            tape.extend((phase != Phase::Infer).then(|| output.clone()));
            Ok(output)
        })?;
        Ok((map, Tape(tape)))
    }

    /// Leads maps of any kind through `blocks`. `apply` takes a layer, its input and its skip.
    pub fn walk<M: Clone>(
        &self,
        blocks: Range<usize>,
        mut map: M,
        mut apply: impl FnMut(&Layer, &M, Option<&M>) -> Result<M>,
    ) -> Result<M> {
        for block in &self.blocks[blocks] {
            let skip = match &block.skip {
                Skip::None => None,
                Skip::Identity => Some(map.clone()),
                Skip::Shortcut(layer) => Some(apply(layer, &map, None)?),
            };
            for (index, layer) in block.path.iter().enumerate() {
                map = apply(layer, &map, skip.as_ref().filter(|_| index + 1 == block.path.len()))?;
            }
        }
        Ok(map)
    }

    /// Sets the gradient of every parameter that learns in `blocks`, given that of their output.
    pub fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        blocks: Range<usize>,
        mut tape: Tape,
        gradient: &Tensor,
    ) -> Result<()> {
        let output = tape.0.last().context("inference leaves no tape")?;
        let mut gradient = Some(kernels.output_gradient(output, gradient)?);
        for (index, block) in self.blocks[blocks].iter_mut().enumerate().rev() {
            gradient = block.backward(kernels, &mut tape, gradient.expect(OWED), index == 0)?;
        }
        Ok(())
    }
}

const OWED: &str = "a back end returns the gradients that it owes";

impl Block {
    fn shortcut(&self) -> Option<&Layer> {
        match &self.skip {
            Skip::Shortcut(layer) => Some(layer),
            Skip::None | Skip::Identity => None,
        }
    }

    /// Returns the input's gradient, unless this `is_first` of the blocks that learn.
    fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        tape: &mut Tape,
        mut gradient: Gradient,
        is_first: bool,
    ) -> Result<Option<Gradient>> {
        let mut skip = None;
        for layer in self.path[1..].iter_mut().rev() {
            let gradients =
                kernels.backward(layer, &tape.pop(), gradient, Upstream::Whole(None))?;
            gradient = gradients.input.expect(OWED);
            skip = skip.or(gradients.skip);
        }
        let first = tape.pop();
        if let Skip::Shortcut(layer) = &mut self.skip {
            skip = kernels.backward(layer, &tape.pop(), skip.expect(OWED), Upstream::Share)?.input;
        }
        let upstream = if is_first { Upstream::Nothing } else { Upstream::Whole(skip) };
        Ok(kernels.backward(&mut self.path[0], &first, gradient, upstream)?.input)
    }
}
