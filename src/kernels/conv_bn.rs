//! A ResNet's layer: a convolution with its normalisation.

use std::fmt;

use candle_core::Tensor;
use serde::Serialize;

use super::Parameter;
use crate::size::Size;

/// A square convolution without bias, padded by half its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Conv {
    pub inputs: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
}

impl Conv {
    pub fn padding(&self) -> usize {
        self.kernel / 2
    }

    /// The floating-point operations that direct convolution spends on so many output pixels.
    pub fn flops(&self, pixels: usize) -> f64 {
        (2 * self.kernel * self.kernel * self.inputs * self.outputs) as f64 * pixels as f64
    }

    pub fn output_size(&self, input: Size) -> Size {
        input.divided(self.stride)
    }
}

impl fmt::Display for Conv {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { inputs, outputs, kernel, stride } = self;
        write!(f, "{kernel}x{kernel}/{stride}, {inputs} to {outputs}")
    }
}

/// Batch normalisation. Every tensor has a value per channel.
pub struct BatchNorm {
    pub scale: Parameter,
    pub shift: Parameter,
    pub running_mean: Tensor,
    pub running_variance: Tensor,
    /// Whether training too normalises by the running statistics, and leaves them as they are.
    pub pinned: bool,
}

impl BatchNorm {
    pub const EPSILON: f64 = 1e-5;
    /// A batch's weight in the running statistics.
    pub const MOMENTUM: f64 = 0.1;

    /// Bessel's correction for the variance of `count` values. It is 1 for a single value.
    pub(super) fn unbiasing(count: usize) -> f64 {
        count as f64 / (count.max(2) - 1) as f64
    }
}

/// A convolution and its BatchNorm, followed by whichever it has of a skip, a ReLU and a max pool.
/// A ResNet is built from these alone.
pub struct ConvBn {
    pub conv: Conv,
    /// These lie as kernel x kernel x inputs x outputs.
    pub weight: Parameter,
    pub norm: BatchNorm,
    pub relu: bool,
    /// Whether the stem's max pool follows. Such a layer takes no skip.
    pub pool: bool,
}

impl ConvBn {
    pub const POOL_WINDOW: usize = 3;
    pub const POOL_STRIDE: usize = 2;

    pub fn output_size(&self, input: Size) -> Size {
        self.pooled_size(self.conv.output_size(input))
    }

    pub(super) fn pooled_size(&self, convolved: Size) -> Size {
        convolved.divided(if self.pool { Self::POOL_STRIDE } else { 1 })
    }
}
