//! A body is a list of blocks of layers. This file leads both passes through any such list, over
//! any [`Kernels`]; each family of bodies is built in a file of its own.

mod output;
mod resnet;
mod vit;

use std::ops::Range;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;

pub use output::{Output, patch_shares};
pub use resnet::ResNet;
pub use vit::Vit;

use crate::kernels::{Embedding, Gradient, Kernels, Layer, Map, Phase, Upstream};
use crate::size::Size;

/// What sets one body apart from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topology {
    ResNet(ResNet),
    Vit(Vit),
}

pub struct Body {
    /// The first reads the images.
    blocks: Vec<Block>,
}

struct Block {
    /// The block learns at the rate of this layer group.
    group: usize,
    path: Vec<Layer>,
    skip: Skip,
    /// Whether the head also reads a summary of its output.
    is_tapped: bool,
}

/// What the last layer of a block's path is given to add.
enum Skip {
    None,
    /// The block's input.
    Identity,
    /// The block's input after this layer.
    Shortcut(Box<Layer>),
}

/// A pass that has come as far as some block.
pub struct Midway {
    pub map: Map,
    /// The blocks that it has been through.
    pub block: usize,
    /// The [`Output::summaries`] that those blocks gave.
    pub summaries: Vec<Tensor>,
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
    /// The size of the grid that the layer reads.
    pub size: Size,
}

impl Body {
    pub fn new(topology: Topology, source: &VarBuilder, device: &Device) -> Result<Self> {
        let blocks = match topology {
            Topology::ResNet(resnet) => resnet.blocks(source, device)?,
            Topology::Vit(vit) => vit.blocks(source, device)?,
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

    /// How many [`Output::summaries`] it gives.
    pub fn summaries(&self) -> usize {
        self.blocks.iter().filter(|block| block.is_tapped).count()
            + usize::from(self.is_transformer())
    }

    pub fn is_transformer(&self) -> bool {
        matches!(self.blocks[0].path[0], Layer::Embed(_))
    }

    pub fn is_tapped(&self, block: usize) -> bool {
        self.blocks[block].is_tapped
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

    /// Lists every layer with the size of its input, for images of `size`.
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

    /// Continues a pass up to the block `end`. Training also leaves a tape for [`Self::backward`].
    pub fn forward(
        &self,
        kernels: &mut dyn Kernels,
        mut pass: Midway,
        end: usize,
        phase: Phase,
    ) -> Result<(Midway, Tape)> {
        let mut tape = Vec::new();
        for block in pass.block..end {
            pass.map = self.walk(block..block + 1, pass.map, |layer, input, skip| {
                let output = kernels.forward(layer, input, skip)?;
                tape.extend((phase != Phase::Infer).then(|| output.clone()));
                Ok(output)
            })?;
            if self.blocks[block].is_tapped {
                pass.summaries.push(output::mean_patch(&kernels.output(&pass.map)?)?);
            }
        }
        Ok((Midway { block: end, ..pass }, Tape(tape)))
    }

    /// Takes a pass to the end, on images of `size`.
    pub fn finish(
        &self,
        kernels: &mut dyn Kernels,
        pass: Midway,
        size: Size,
        phase: Phase,
    ) -> Result<(Output, Tape)> {
        let (Midway { map, summaries, .. }, tape) =
            self.forward(kernels, pass, self.blocks.len(), phase)?;
        let map = kernels.output(&map)?;
        let output = match self.is_transformer() {
            true => Output::of_tokens(&map, Embedding::grid(size), summaries)?,
            false => Output { map, summaries },
        };
        Ok((output, tape))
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

    /// Sets the gradient of every parameter that learns in the blocks from `first` on, given that of
    /// the output. A head that reads no summaries gives no gradient for them.
    pub fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        first: usize,
        mut tape: Tape,
        mut of_output: Output,
    ) -> Result<()> {
        let last = if self.is_transformer() { of_output.take_tokens()? } else { of_output.map };
        // Every map of a transformer has the same shape, so the last one stands in for a tapped one.
        let output = tape.0.last().context("inference leaves no tape")?.clone();
        let mut gradient = Some(kernels.output_gradient(&output, &last)?);
        let output = self.is_transformer().then_some(output);
        for index in (first..self.blocks.len()).rev() {
            let reads_a_tap = index > first && self.blocks[index - 1].is_tapped;
            let share = match (&output, of_output.summaries.pop_if(|_| reads_a_tap)) {
                (Some(output), Some(summary)) => Some(
                    kernels
                        .output_gradient(output, &output::mean_patch_backward(&last, &summary)?)?,
                ),
                _ => None,
            };
            let upstream = if index == first { Upstream::Nothing } else { Upstream::Whole(share) };
            gradient =
                self.blocks[index].backward(kernels, &mut tape, gradient.expect(OWED), upstream)?;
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

    /// Returns the input's gradient, as far as `upstream` asks for it.
    fn backward(
        &mut self,
        kernels: &mut dyn Kernels,
        tape: &mut Tape,
        mut gradient: Gradient,
        upstream: Upstream,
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
        // No block has both a skip and a tapped input.
        let upstream = if skip.is_some() { Upstream::Whole(skip) } else { upstream };
        Ok(kernels.backward(&mut self.path[0], &first, gradient, upstream)?.input)
    }
}
