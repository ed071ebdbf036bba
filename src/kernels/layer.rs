//! The pieces that a body is built from, and what is known of each without running it.

use super::{Norm, Parameter, Phase, Size, Unit};

/// The largest piece that a back end is handed, and so the most that it can fuse.
///
/// Every `size` here is that of the grid that the layer reads: pixels, or cells of a map.
pub enum Layer {
    Conv(Unit),
}

/// Lists a layer's parameters, through shared or mutable references.
macro_rules! parameters {
    ($layer:expr) => {
        match $layer {
            Layer::Conv(Unit { weight, norm: Norm { scale, shift, .. }, .. }) => {
                vec![scale, shift, weight]
            }
        }
    };
}

impl Layer {
    pub fn parameters(&self) -> Vec<&Parameter> {
        parameters!(self)
    }

    pub fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        parameters!(self)
    }

    pub fn batch_norm(&self) -> Option<&Norm> {
        match self {
            Self::Conv(unit) => Some(&unit.norm),
        }
    }

    /// The channels of the output.
    pub fn channels(&self) -> usize {
        match self {
            Self::Conv(unit) => unit.conv.outputs,
        }
    }

    pub fn output_size(&self, size: Size) -> Size {
        match self {
            Self::Conv(unit) => unit.output_size(size),
        }
    }

    /// The floating-point operations that plain multiplication spends on one image.
    pub fn flops(&self, size: Size, phase: Phase) -> f64 {
        let trains = usize::from(phase != Phase::Infer);
        let weights_learn = usize::from(phase == Phase::Unfrozen);
        match self {
            Self::Conv(unit) => {
                // The stem owes no gradient to the images.
                let passes = 1 + weights_learn + if unit.pool { 0 } else { trains };
                unit.conv.flops(passes * unit.conv.output_size(size).area())
            }
        }
    }

    /// The numbers of one image that the forward pass keeps for the backward pass.
    pub fn activations(&self, size: Size) -> usize {
        match self {
            Self::Conv(unit) => unit.conv.output_size(size).area() * unit.conv.outputs,
        }
    }
}
