//! The pieces that a body is built from, and what is known of each without running it.

use std::fmt;

use super::{BatchNorm, Branch, ConvBn, Embedding, LayerNorm, Linear, Mixer, Parameter, Phase};
use crate::size::Size;

/// The largest piece that a back end is handed, and so the most that it can fuse.
///
/// Every `size` here is that of the grid that the layer reads: pixels, patches or cells of a map.
pub enum Layer {
    Conv(ConvBn),
    Embed(Embedding),
    Branch(Box<Branch>),
    Norm(LayerNorm),
}

/// Lists a layer's parameters, through references that are shared or, with `mut`, not.
macro_rules! parameters {
    ($layer:expr $(, $mutable:tt)?) => {
        match $layer {
            Layer::Conv(ConvBn { weight, norm: BatchNorm { scale, shift, .. }, .. }) => vec![scale, shift, weight],
            Layer::Embed(Embedding { patches: Linear { weight, bias }, class, registers, positions }) => {
                vec![weight, bias, class, registers, positions]
            }
            Layer::Branch(branch) => {
                let Branch { norm: LayerNorm { scale, shift }, expand, project, gain, .. } = & $($mutable)? **branch;
                let layers = [expand, project].map(|Linear { weight, bias }| [weight, bias]);
                [scale, shift, gain].into_iter().chain(layers.into_iter().flatten()).collect()
            }
            Layer::Norm(LayerNorm { scale, shift }) => vec![scale, shift],
        }
    };
}

impl Layer {
    pub fn parameters(&self) -> Vec<&Parameter> {
        parameters!(self)
    }

    pub fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        parameters!(self, mut)
    }

    /// The prefix of its tensors' names.
    pub fn name(&self) -> &str {
        match self {
            Self::Conv(conv_bn) => conv_bn.weight.owner(),
            Self::Embed(embedding) => embedding.patches.weight.owner(),
            Self::Branch(branch) => {
                let linear = branch.expand.weight.owner();
                linear.rsplit_once('.').map_or(linear, |(branch, _)| branch)
            }
            Self::Norm(norm) => norm.scale.owner(),
        }
    }

    pub fn batch_norm(&self) -> Option<&BatchNorm> {
        match self {
            Self::Conv(conv_bn) => Some(&conv_bn.norm),
            Self::Embed(_) | Self::Branch(_) | Self::Norm(_) => None,
        }
    }

    /// The channels of the output.
    pub fn channels(&self) -> usize {
        match self {
            Self::Conv(conv_bn) => conv_bn.conv.outputs,
            Self::Embed(embedding) => embedding.patches.outputs(),
            Self::Branch(branch) => branch.project.outputs(),
            Self::Norm(norm) => norm.channels(),
        }
    }

    pub fn output_size(&self, size: Size) -> Size {
        match self {
            Self::Conv(conv_bn) => conv_bn.output_size(size),
            Self::Embed(_) => Embedding::grid(size),
            Self::Branch(_) | Self::Norm(_) => size,
        }
    }

    /// The floating-point operations that plain multiplication spends on one image.
    pub fn flops(&self, size: Size, phase: Phase) -> f64 {
        let trains = usize::from(phase != Phase::Infer);
        let weights_learn = usize::from(phase == Phase::Unfrozen);
        match self {
            Self::Conv(conv_bn) => {
                // The stem owes no gradient to the images.
                let passes = 1 + weights_learn + if conv_bn.pool { 0 } else { trains };
                conv_bn.conv.flops(passes * conv_bn.conv.output_size(size).area())
            }
            Self::Embed(embedding) => {
                embedding.patches.flops((1 + weights_learn) * Embedding::grid(size).area())
            }
            Self::Branch(branch) => {
                let rows = (1 + trains + weights_learn) * Embedding::tokens(size);
                // Attention is two products forward and four backward.
                let attention = 2 * (2 + 4 * trains) * self.attention_scores(size) * Mixer::HEAD;
                branch.expand.flops(rows) + branch.project.flops(rows) + attention as f64
            }
            Self::Norm(_) => 0.0,
        }
    }

    /// Counts the values of one image that the forward pass keeps for the backward pass.
    pub fn activations(&self, size: Size) -> usize {
        match self {
            Self::Conv(conv_bn) => conv_bn.conv.output_size(size).area() * conv_bn.conv.outputs,
            Self::Embed(_) | Self::Norm(_) => {
                Embedding::tokens(self.output_size(size)) * self.channels()
            }
            Self::Branch(branch) => {
                Embedding::tokens(size) * (branch.expand.outputs() + self.channels())
            }
        }
    }

    /// Counts the attention scores of one image, over all heads. Every back end but the tuned CPU
    /// one holds them all at once.
    pub fn attention_scores(&self, size: Size) -> usize {
        match self {
            Self::Branch(branch) if branch.mixer == Mixer::Attention => {
                Embedding::tokens(size).pow(2) * (self.channels() / Mixer::HEAD)
            }
            _ => 0,
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let channels = self.channels();
        match self {
            Self::Conv(conv_bn) => conv_bn.conv.fmt(f),
            Self::Embed(_) => write!(f, "patches to {channels}"),
            Self::Branch(branch) => match branch.mixer {
                Mixer::Attention => write!(f, "attention of {channels}"),
                Mixer::Gelu => write!(f, "MLP, {channels} to {}", branch.expand.outputs()),
            },
            Self::Norm(_) => write!(f, "LayerNorm of {channels}"),
        }
    }
}
