//! Direct convolution's weights: packing them, and their gradient.

use rayon::prelude::*;

use super::{Direct, Segment};
use crate::kernels::cpu::ahead::Ahead;
use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::memory::{Buffer, Pool, scratch};
use crate::kernels::cpu::multiply::{Across, Product, across, multiply, steps_in_cache};
use crate::kernels::cpu::pack;
use crate::kernels::cpu::planes::{PLANE, Row};
use crate::kernels::cpu::share::{Lines, Task};
use crate::kernels::cpu::source::Source;

/// This many segments have their gradient taken together, since their rows then fill a whole number
/// of tiles.
const GROUP: usize = 3;

impl<I: Isa, M: Isa<Simd = I::Simd>> Direct<'_, I, M> {
    /// Packs the weights as written plane x segment x block.
    pub fn pack(&self, pool: &Pool, weights: &[f32]) -> Buffer<Row<f32>> {
        let isa = self.isa;
        let (_, planes) = self.filter.planes(self.direction);
        let mut packed = pool.take(planes * self.segments.len() * self.block());
        let rows = pack::consecutive(self.depth);
        let empty = || [Row::zero(); PLANE];
        packed.par_chunks_mut(self.block()).enumerate().for_each_init(
            empty,
            |block, (index, words)| {
                let Segment { tap, plane, .. } = self.segments[index % self.segments.len()];
                let written = index / self.segments.len();
                vectorised!(isa, || {
                    self.filter.block(weights, self.direction, tap, plane, written, block)
                });
                let (words, scales) = words.split_at_mut(self.steps());
                scales.fill(pack::columns(
                    self.multiplier,
                    isa.float(),
                    bytemuck::cast_slice(block),
                    &rows,
                    words,
                ));
            },
        );
        packed
    }

    /// Writes the weights' gradient to `out`. `self` must be the forward plan, and `gradient` that
    /// of its result.
    pub fn weight_gradient(&self, pool: &Pool, gradient: Source<I::Element>, out: &mut [f32]) {
        let per_band = (steps_in_cache() * M::PER_WORD / self.window.grid.width).max(1);
        let lines = Lines { total: self.window.lines(), per_band };
        let pixels = gradient.shape().pixels();
        self.filter.gradient(pool, lines, pixels, out, |task, sums| {
            self.sum_gradient(task, gradient, sums)
        });
    }

    /// The gradient is a sum over pixels, so both operands are packed with pixels as their steps.
    fn sum_gradient(&self, task: &Task, gradient: Source<I::Element>, sums: &mut [Row<f32>]) {
        let Self { isa, multiplier, window, .. } = *self;
        let shape = gradient.shape();
        let depth = self.filter.inputs.min(PLANE);
        for (index, (lines, next)) in task.bands().enumerate() {
            let band = window.stage(isa, &self.source, lines.clone());
            let pixels = window.pixels(&lines, shape, 1);
            let steps = pixels.len().div_ceil(M::PER_WORD);
            let mut ahead = Ahead::default();
            ahead.later(window.spans(&self.source, &next));
            ahead.later(gradient.spans(window.pixels(&next, shape, 1)));

            let mut right = scratch::<Row<f32>>(task.planes.len() * steps);
            let mut staged = scratch::<I::Element>(pixels.len() * PLANE);
            let in_order = pack::consecutive(pixels.len());
            let columns = task.planes.clone().zip(right.chunks_mut(steps)).map(|(plane, words)| {
                gradient.read(isa, plane, pixels.start, 1, &mut staged);
                pack::columns(multiplier, isa, &staged, &in_order, words)
            });
            let columns: Vec<_> = columns.collect();

            let mut left = scratch::<Row<f32>>(GROUP * steps);
            let rows = across::<M>(GROUP, steps, depth);
            for (group, segments) in self.segments.chunks(GROUP).enumerate() {
                let mut scales = [0.0; GROUP * PLANE];
                let places = left.chunks_mut(steps).zip(scales.chunks_mut(depth));
                for (segment, (words, scales)) in segments.iter().zip(places) {
                    let data = &band.data[band.tap(segment.plane, segment.y, segment.x)..];
                    let found = pack::columns(multiplier, isa, data, &band.positions, words);
                    scales.copy_from_slice(&found[..depth]);
                }
                let rows = &rows[..segments.len() * depth];
                let left =
                    Across { data: bytemuck::cast_slice(&left), rows, segments: &[0], steps };
                let planes = right.chunks(steps).zip(&columns);
                for ((right, columns), sums) in
                    planes.zip(sums.chunks_mut(self.segments.len() * depth))
                {
                    let rows = &mut sums[group * GROUP * depth..][..rows.len()];
                    let product =
                        Product { rows, add: index > 0, scales: Some((&scales, columns)) };
                    multiply(multiplier, left, right, product, &mut ahead);
                }
            }
        }
    }
}
