//! A model's shapes, arithmetic and memory for images of some size, known without running it.

use super::{HeadKind, Learning, Model};
use crate::kernels::{Conv, Phase, Size};

impl Model {
    /// The body's convolutions, each with the size of its output for images of `size`.
    pub fn convolutions(&self, size: Size) -> impl Iterator<Item = (Conv, Size)> {
        self.body.sizes(size).into_iter().map(|(unit, size)| (unit.conv, size))
    }

    /// The size of the body's output.
    pub fn map_size(&self, size: Size) -> Size {
        self.convolutions(size).last().map_or(size, |(_, map)| map)
    }

    /// The shape of one image's [`Self::features`].
    pub fn feature_shape(&self, size: Size) -> Vec<usize> {
        let map = self.map_size(size);
        match self.spec.head {
            HeadKind::Book => vec![2 * self.body.features()],
            HeadKind::Linear => vec![4 * self.body.features()],
            HeadKind::SoftArgmax => vec![map.height, map.width, self.body.features()],
        }
    }

    /// The floating-point operations that direct convolution spends on one image.
    pub fn flops(&self, size: Size, phase: Phase) -> f64 {
        let units = self.body.sizes(size).into_iter().map(|(unit, size)| {
            let passes = match phase {
                Phase::Infer => 1,
                // The stem owes no gradient to the images.
                Phase::Frozen => 2 - usize::from(unit.pool),
                Phase::Unfrozen => 3 - usize::from(unit.pool),
            };
            unit.conv.flops(passes * size.area())
        });
        units.sum()
    }

    /// About the memory that unfrozen training takes: activations, weights and their optimiser.
    pub fn training_bytes(&self, batch: usize, size: Size) -> u64 {
        /// The value, its gradient, two moments, packed copies, and the best epoch's.
        const BYTES_PER_WEIGHT: u64 = 32;
        /// A GPU also holds the folded images, and cuDNN's copies of a layer's maps on two streams.
        const GPU_SCRATCH_MAPS: u64 = 2;
        let scratch = if self.compute.device().is_cpu() { 0 } else { GPU_SCRATCH_MAPS };
        let activations = self.activations(size).sum::<u64>() + scratch * self.largest_map(size);
        self.bytes(batch, activations, BYTES_PER_WEIGHT)
    }

    /// About the memory of a forward pass, which keeps only the maps of the block that it is in.
    pub fn inference_bytes(&self, batch: usize, size: Size) -> u64 {
        const LIVE_MAPS: u64 = 4;
        /// The value, packed copies, and the file being read.
        const BYTES_PER_WEIGHT: u64 = 20;
        self.bytes(batch, LIVE_MAPS * self.largest_map(size), BYTES_PER_WEIGHT)
    }

    /// The numbers in each convolution's output for one image.
    fn activations(&self, size: Size) -> impl Iterator<Item = u64> {
        self.convolutions(size).map(|(conv, size)| (size.area() * conv.outputs) as u64)
    }

    fn largest_map(&self, size: Size) -> u64 {
        self.activations(size).max().unwrap_or(0)
    }

    fn bytes(&self, batch: usize, activations: u64, per_weight: u64) -> u64 {
        let parameters = self.parameters(Learning::Everything);
        let weights: u64 = parameters.map(|p| p.value.elem_count() as u64).sum();
        let per_image = activations * self.compute.bytes_per_activation() as u64;
        per_image.saturating_mul(batch as u64).saturating_add(weights * per_weight)
    }
}
