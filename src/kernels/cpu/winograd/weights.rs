//! Winograd's weights: transforming them, and their gradient.

use std::ops::Range;

use rayon::prelude::*;

use super::transforms::{
    Input, OutputTransposed, POINTS, SIDE, Transform, Weights, WeightsTransposed, points,
};
use super::{Winograd, pitch};
use crate::kernels::cpu::ahead::{Ahead, span};
use crate::kernels::cpu::filter::Direction;
use crate::kernels::cpu::isa::{Isa, vectorised};
use crate::kernels::cpu::memory::{Buffer, Pool, scratch};
use crate::kernels::cpu::multiply::{Across, Product, TILE, across, multiply};
use crate::kernels::cpu::pack;
use crate::kernels::cpu::planes::{PLANE, Row};
use crate::kernels::cpu::share::Task;
use crate::kernels::cpu::source::Source;
use crate::kernels::cpu::window::{Band, Square, Window};

impl<I: Isa> Winograd<'_, I> {
    /// Transforms and packs the weights, as written plane x point x read plane x block.
    pub fn pack(&self, pool: &Pool, weights: &[f32]) -> Buffer<Row<f32>> {
        let (read, written) = self.filter.planes(self.direction);
        let mut packed = pool.take(written * POINTS * read * Self::BLOCK);
        let planes = packed.par_chunks_mut(POINTS * read * Self::BLOCK).enumerate();
        planes.for_each(|(written, packed)| {
            let float = self.isa.float();
            let pitch = pitch(PLANE);
            let in_order = pack::consecutive(PLANE);
            let mut taps = scratch(9);
            let mut transformed = scratch(POINTS * pitch);
            for plane in 0..read {
                vectorised!(float, || {
                    for (tap, block) in taps.iter_mut().enumerate() {
                        let tap = if self.direction == Direction::Forward { tap } else { 8 - tap };
                        self.filter.block(weights, self.direction, tap, plane, written, block);
                    }
                    for channel in 0..PLANE {
                        let rows = &taps.as_flattened()[channel..];
                        let taps = Square { rows, down: 3 * PLANE, across: PLANE };
                        Weights::square(float, taps, points(&mut transformed[channel..], pitch));
                    }
                });
                for (values, blocks) in
                    transformed.chunks(pitch).zip(packed.chunks_mut(read * Self::BLOCK))
                {
                    let (words, scales) = blocks[plane * Self::BLOCK..].split_at_mut(Self::STEPS);
                    scales[0] = self.pack_columns(values, &in_order, words);
                }
            }
        });
        packed
    }

    fn pack_columns(
        &self,
        rows: &[Row<f32>],
        offsets: &[usize],
        words: &mut [Row<f32>],
    ) -> Row<f32> {
        pack::columns(
            self.isa.precise(),
            self.isa.float(),
            bytemuck::cast_slice(rows),
            offsets,
            words,
        )
    }

    /// Writes the weights' gradient to `out`. `self` must be the forward plan, and `gradient` that
    /// of its result. It takes the forward pass's steps in reverse, each transposed.
    pub fn weight_gradient(&self, pool: &Pool, gradient: Source<I::Element>, out: &mut [f32]) {
        // Each band reads and writes all the sums, so these are larger than the forward pass's.
        let lines = self.lines(16 * TILE);
        let input = self.window.input;
        self.filter.gradient(pool, lines, input.pixels() / (SIDE * SIDE), out, |task, sums| {
            let float = self.isa.float();
            let inputs = self.filter.rows_per_tap();
            let pitch = pitch(task.planes.len() * inputs);
            let mut products = scratch(POINTS * pitch);
            self.sum_products(task, gradient, &mut products, pitch);
            vectorised!(float, || {
                for (plane, sums) in sums.chunks_mut(9 * inputs).enumerate() {
                    for input in 0..inputs {
                        let products = points(&products[plane * inputs + input..], pitch);
                        let taps =
                            Square { rows: &mut sums[input..], down: 3 * inputs, across: inputs };
                        WeightsTransposed::square(float, products, taps);
                    }
                }
            });
        });
    }

    /// Sums over a task's tiles, into point x output plane x input.
    fn sum_products(
        &self,
        task: &Task,
        gradient: Source<I::Element>,
        sums: &mut [Row<f32>],
        pitch: usize,
    ) {
        let isa = self.isa;
        let window = self.window;
        let inputs = self.filter.rows_per_tap();
        let planes = window.input.planes();
        let results = Window::new(&gradient, SIDE, SIDE, 0);
        for (index, (lines, next)) in task.bands().enumerate() {
            let count = lines.len() * window.grid.width;
            let of_input =
                self.transformed(Input, window.stage(isa, &self.source, lines.clone()), 0..planes);
            let of_results = self.transformed(
                OutputTransposed,
                results.stage(isa, &gradient, lines),
                task.planes.clone(),
            );
            let [of_input, of_results] = [&of_input, &of_results]
                .map(|rows| rows.chunks(rows.len() / POINTS).collect::<Vec<_>>());

            let steps = count.div_ceil(I::Precise::PER_WORD);
            let in_order = pack::consecutive(count);
            let mut left = scratch(planes * steps);
            let mut right = scratch(steps);
            let rows = across::<I::Precise>(planes, steps, inputs.min(PLANE));
            let mut ahead = Ahead::default();
            ahead.later(window.spans(&self.source, &next));
            ahead.later(results.spans(&gradient, &next));
            for point in 0..POINTS {
                let after = (point + 1) % POINTS;
                ahead.next(
                    [of_input[after], of_results[after], &sums[after * pitch..][..pitch]]
                        .map(|rows| span(rows)),
                );

                let blocks = of_input[point].chunks(count).zip(left.chunks_mut(steps));
                let scales: Vec<_> = blocks
                    .map(|(tiles, words)| self.pack_columns(tiles, &in_order, words))
                    .collect();
                let left = Across {
                    data: bytemuck::cast_slice(&left),
                    rows: &rows,
                    segments: &[0],
                    steps,
                };
                let planes = sums[point * pitch..].chunks_mut(inputs).take(task.planes.len());
                for (tiles, rows) in of_results[point].chunks(count).zip(planes) {
                    let columns = self.pack_columns(tiles, &in_order, &mut right);
                    let scales = Some((bytemuck::cast_slice(&scales), &columns));
                    multiply(
                        isa.precise(),
                        left,
                        &right,
                        Product { rows, add: index > 0, scales },
                        &mut ahead,
                    );
                }
            }
        }
    }

    /// Transforms some planes of a band, into point x plane x tile.
    fn transformed<T: Transform<FROM, 6>, const FROM: usize>(
        &self,
        _: T,
        band: Band<I::Element>,
        planes: Range<usize>,
    ) -> Buffer<Row<f32>> {
        let isa = self.isa;
        let count = band.positions.len();
        let pitch = pitch(planes.len() * count);
        let mut transformed = scratch(POINTS * pitch);
        let rows = &mut transformed[..];
        vectorised!(isa, move || {
            for (index, plane) in planes.enumerate() {
                for (tile, &position) in band.positions.iter().enumerate() {
                    let out = points(&mut rows[index * count + tile..], pitch);
                    T::square(isa, band.square(plane, position), out);
                }
            }
        });
        transformed
    }
}
