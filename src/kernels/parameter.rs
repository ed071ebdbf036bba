//! A tensor that is learned.

use anyhow::{Context, Result};
use candle_core::Tensor;

use super::Phase;

pub struct Parameter {
    pub name: String,
    pub role: Role,
    pub value: Tensor,
    /// The latest backward pass sets this, unless the back end keeps the gradient in a form of its
    /// own.
    pub gradient: Option<Tensor>,
    /// Counts the updates, so that a back end knows when its packed copy is stale.
    pub(super) revision: u64,
}

/// What a parameter does. That decides when it learns, whether it decays and how a file holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A convolution's weights, which lie as kernel x kernel x inputs x outputs.
    Convolution,
    /// The weights that read a patch, which lie as outputs x (rows, columns and colours).
    Patch,
    /// A linear layer's weights, which lie as outputs x inputs.
    Matrix,
    /// A normalisation's scale or shift.
    Norm,
    /// A bias, or any other parameter that must not decay towards zero.
    Offset,
}

impl Role {
    /// Whether weight decay applies.
    pub fn decays(self) -> bool {
        !matches!(self, Self::Norm | Self::Offset)
    }

    /// Whether a parameter of the body learns in `phase`.
    pub fn learns_in(self, phase: Phase) -> bool {
        match phase {
            Phase::Infer => false,
            Phase::Frozen => self == Self::Norm,
            Phase::Unfrozen => true,
        }
    }
}

impl Parameter {
    pub fn new(name: String, role: Role, value: Tensor) -> Self {
        Self { name, role, value, gradient: None, revision: 0 }
    }

    pub fn gradient(&self) -> Result<&Tensor> {
        let gradient = self.gradient.as_ref();
        gradient.with_context(|| format!("{} has no gradient", self.name))
    }

    /// The name without its last part, such as `layer1.0.conv1` for that layer's `weight`.
    pub fn owner(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(owner, _)| owner)
    }
}
