//! A model's shapes, arithmetic and memory for images of some size, known without running it.

use super::{Learning, Model, Placed};
use crate::kernels::{Embedding, Phase};
use crate::size::Size;

/// A weight takes its value, its packed copies, and its part of the file while that is read.
const BYTES_PER_FIXED_WEIGHT: u64 = 20;
/// A weight that learns also has a gradient, two moments and a copy to go back to.
const BYTES_PER_LEARNING_WEIGHT: u64 = 32;

impl Model {
    /// The body's layers, for images of `size`.
    pub fn layers(&self, size: Size) -> Vec<Placed<'_>> {
        self.body.placed(size)
    }

    /// The size of the body's output.
    pub fn map_size(&self, size: Size) -> Size {
        self.layers(size).last().map_or(size, |last| last.layer.output_size(last.size))
    }

    /// The shape of one image's [`Self::features`].
    pub fn feature_shape(&self, size: Size) -> Vec<usize> {
        self.head.feature_shape(self.map_size(size))
    }

    /// The floating-point operations that plain multiplication spends on one image.
    pub fn flops(&self, size: Size, phase: Phase) -> f64 {
        self.layers(size).iter().map(|it| it.layer.flops(it.size, phase)).sum()
    }

    /// Estimates the memory that a pass takes: activations, weights and their optimiser.
    pub fn bytes(&self, batch: usize, size: Size, learning: Learning) -> u64 {
        /// Inference keeps only the maps of the block that it is in.
        const LIVE_MAPS: u64 = 4;
        /// A GPU also holds the folded images, and cuDNN's copies of a layer's maps on two streams.
        /// The reference holds as much of the layer that it differentiates.
        const GPU_SCRATCH_MAPS: u64 = 2;
        let layers = self.layers(size);
        let values = |it: &Placed| it.layer.activations(it.size) as u64;
        let is_lean = self.compute.device().is_cpu() && self.compute.is_tuned();
        let scores =
            |it: &Placed| if is_lean { 0 } else { it.layer.attention_scores(it.size) as u64 };
        let largest = layers.iter().map(|it| values(it).max(scores(it))).max().unwrap_or(0);
        let activations = if learning.phase == Phase::Infer {
            LIVE_MAPS * largest
        } else {
            let scratch = if is_lean { 0 } else { GPU_SCRATCH_MAPS };
            // Our CUDA kernels keep the attention's weights.
            let kept = |it| values(it) + if self.compute.is_tuned() { scores(it) } else { 0 };
            let taped = layers.iter().filter(|it| it.block >= learning.fixed_blocks).map(kept);
            taped.sum::<u64>() + scratch * largest
        };
        let weights = |learning| -> u64 {
            self.parameters(learning).map(|it| it.value.elem_count() as u64).sum()
        };
        let learned = weights(learning);
        let fixed = weights(Learning::EVERYTHING) - learned;
        let per_image = activations * self.compute.bytes_per_activation() as u64;
        (per_image.saturating_mul(batch as u64))
            .saturating_add(fixed * BYTES_PER_FIXED_WEIGHT + learned * BYTES_PER_LEARNING_WEIGHT)
    }

    /// The memory that one image's [`Activations`](super::Activations) take.
    pub fn activation_bytes(&self, size: Size) -> u64 {
        let tokens = Embedding::tokens(Embedding::grid(size));
        (tokens * self.body.channels() * self.compute.bytes_per_kept_value()) as u64
    }

    /// Estimates the memory of a pass in which the body only infers.
    pub fn inference_bytes(&self, batch: usize, size: Size) -> u64 {
        self.bytes(batch, size, Learning::HEAD)
    }
}
