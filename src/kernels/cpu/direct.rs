//! Direct convolution, and both of its gradients.

use std::ops::Range;

use rayon::prelude::*;

use super::ahead::Ahead;
use super::filter::{Direction, Filter};
use super::isa::Isa;
use super::machine::{CACHES, tune};
use super::memory::{Buffer, Pool, scratch};
use super::multiply::{Across, Along, Product, TILE, multiply, pack};
use super::planes::{PLANE, Row};
use super::share::sweep;
use super::sink::Sink;
use super::source::Source;
use super::window::Window;
use crate::kernels::Conv;

/// One run of values that a position reads, and the weights that meet it.
struct Segment {
    /// Within the window.
    y: usize,
    x: usize,
    plane: usize,
    /// Within the filter.
    tap: usize,
}

/// Every `spread`th pixel of the result in both directions, from a corner on.
///
/// The gradient of a strided convolution has several, each reached by only some of the taps. Taking
/// them apart saves multiplying zeros.
struct Lattice {
    corner: (usize, usize),
    segments: Range<usize>,
}

/// The plan of one convolution in one direction.
pub struct Direct<'a, I: Isa> {
    isa: I,
    source: Source<'a, I::Element>,
    direction: Direction,
    window: Window,
    filter: Filter,
    segments: Vec<Segment>,
    /// The values in a segment.
    depth: usize,
    lattices: Vec<Lattice>,
    spread: usize,
}

impl<'a, I: Isa> Direct<'a, I> {
    pub fn new(isa: I, conv: Conv, direction: Direction, source: Source<'a, I::Element>) -> Self {
        let Conv {
            inputs,
            outputs,
            kernel,
            stride,
        } = conv;
        let padding = conv.padding();
        let mut plan = Self {
            isa,
            source,
            direction,
            window: Window::new(&source, kernel, stride, padding),
            filter: Filter {
                taps: kernel * kernel,
                inputs,
                outputs,
            },
            segments: Vec::new(),
            depth: PLANE,
            lattices: Vec::new(),
            spread: 1,
        };
        let straight: Vec<_> = (0..kernel).map(|tap| (tap, tap)).collect();
        if let Source::Images(..) = source {
            // With so few channels, a segment is a whole row of the kernel.
            plan.depth = kernel * inputs;
            plan.filter = Filter {
                taps: kernel,
                inputs: plan.depth,
                outputs,
            };
            plan.add_lattice((0, 0), (&straight, &[(0, 0)]), 1);
        } else if direction == Direction::Forward {
            plan.add_lattice((0, 0), (&straight, &straight), kernel);
        } else {
            let before = padding / stride;
            plan.window = Window::new(&source, before + padding.div_ceil(stride) + 1, 1, before);
            plan.spread = stride;
            let reaching = |corner: usize| -> Vec<_> {
                let reach = |tap: usize| corner + padding + before * stride - tap;
                let taps = (0..kernel).filter(|tap| tap % stride == (corner + padding) % stride);
                taps.map(|tap| (reach(tap) / stride, tap)).collect()
            };
            for (y, x) in (0..stride * stride).map(|corner| (corner / stride, corner % stride)) {
                plan.add_lattice((y, x), (&reaching(y), &reaching(x)), kernel);
            }
        }
        plan
    }

    /// `rows` and `columns` pair a place in the window with a place in the kernel.
    fn add_lattice(
        &mut self,
        corner: (usize, usize),
        (rows, columns): (&[(usize, usize)], &[(usize, usize)]),
        width: usize,
    ) {
        let start = self.segments.len();
        for (&(y, row), &(x, column)) in rows
            .iter()
            .flat_map(|row| columns.iter().map(move |column| (row, column)))
        {
            let tap = row * width + column;
            let planes = 0..self.window.input.planes();
            self.segments
                .extend(planes.map(|plane| Segment { y, x, plane, tap }));
        }
        self.lattices.push(Lattice {
            corner,
            segments: start..self.segments.len(),
        });
    }

    /// The words in a segment.
    fn steps(&self) -> usize {
        self.depth.div_ceil(I::PER_WORD)
    }

    /// Packs the weights as written plane x segment x step.
    pub fn pack(&self, pool: &Pool, weights: &[f32]) -> Buffer<Row<f32>> {
        let (_, planes) = self.filter.planes(self.direction);
        let mut packed = pool.take(planes * self.segments.len() * self.steps());
        let rows: Vec<_> = (0..self.depth).map(|row| row * PLANE).collect();
        let blocks = packed.par_chunks_mut(self.steps()).enumerate();
        blocks.for_each_init(
            || [Row::zero(); PLANE],
            |block, (index, words)| {
                let segment = &self.segments[index % self.segments.len()];
                let place = [segment.tap, segment.plane, index / self.segments.len()];
                self.isa.run(
                    #[inline(always)]
                    || self.filter.block(weights, self.direction, place, block),
                );
                pack(
                    (self.isa, self.isa.float()),
                    bytemuck::cast_slice(block),
                    &rows,
                    words,
                );
            },
        );
        packed
    }

    /// A band's input should stay in the second-level cache while the weights pass over it, yet have
    /// enough pixels to be worth fetching them for.
    fn lines_per_band(&self) -> usize {
        let line = self.window.values_per_line() * size_of::<I::Element>();
        let lines = |pixels: usize| pixels.div_ceil(self.window.grid.width);
        (CACHES.l2 / tune("BAND", 4) / line)
            .clamp(lines(tune("MINP", 96)), lines(tune("MAXP", 384)))
    }

    pub fn convolve(&self, packed: &[Row<f32>], sink: &Sink<I::Element>) -> Vec<[f64; 3]> {
        let Self { isa, window, .. } = *self;
        let steps = self.steps();
        let weights = |plane: usize| {
            &packed[plane * self.segments.len() * steps..][..self.segments.len() * steps]
        };
        // So few that they are still in the first-level cache when the sink reads them.
        let at_once = if self.segments.len() * steps > tune("DEEP", 128) {
            tune("CHUNK2", 16) * TILE
        } else {
            tune("CHUNK", 8) * TILE
        };
        let pf = tune("PF", 7);
        sweep(
            (window.lines(), self.lines_per_band()),
            sink.shape.planes(),
            |task, sums| {
                let mut results = scratch::<Row<f32>>(at_once);
                for (lines, next) in task.bands() {
                    let band = window.stage(isa, &self.source, lines.clone());
                    let taps: Vec<_> = self
                        .segments
                        .iter()
                        .map(|s| band.tap(s.plane, s.y, s.x))
                        .collect();
                    let places =
                        |lattice| self.places(lattice, lines.clone(), &band.positions, sink);
                    let places: Vec<_> = self.lattices.iter().map(places).collect();
                    let mut ahead = Ahead::default();
                    window.want(&self.source, &next, &mut ahead);
                    for plane in task.planes.clone() {
                        ahead.next_piece();
                        let (after, coming) = if plane + 1 < task.planes.end {
                            (plane + 1, &lines)
                        } else {
                            (task.planes.start, &next)
                        };
                        sink.want(
                            after,
                            window.pixels(coming, sink.shape, self.spread),
                            &mut ahead,
                        );
                        if pf & 4 > 0 && size_of_val(packed) > CACHES.l2 / 4 {
                            ahead.soon(weights(after));
                        }
                        for (Lattice { segments, .. }, (positions, pixels)) in
                            self.lattices.iter().zip(&places)
                        {
                            let weights =
                                &weights(plane)[segments.start * steps..segments.end * steps];
                            let segments = &taps[segments.clone()];
                            for (rows, pixels) in
                                positions.chunks(at_once).zip(pixels.chunks(at_once))
                            {
                                let left = Along {
                                    data: &band.data,
                                    rows,
                                    segments,
                                    steps,
                                };
                                let results = &mut results[..rows.len()];
                                multiply(
                                    isa,
                                    left,
                                    weights,
                                    (Product::Replace, results),
                                    &mut ahead,
                                );
                                // SAFETY: no other task has these lines of this plane.
                                unsafe {
                                    sink.write(isa, (plane, pixels), results, &mut sums[plane])
                                };
                            }
                        }
                    }
                }
            },
        )
    }

    /// The positions of a band that fall on a lattice, and the pixel that each of them makes.
    fn places(
        &self,
        lattice: &Lattice,
        lines: Range<usize>,
        positions: &[usize],
        sink: &Sink<I::Element>,
    ) -> (Vec<usize>, Vec<usize>) {
        let (grid, size) = (self.window.grid, sink.shape.size);
        let mut places = (
            Vec::with_capacity(positions.len()),
            Vec::with_capacity(positions.len()),
        );
        for (line, positions) in lines.zip(positions.chunks(grid.width)) {
            let y = line % grid.height * self.spread + lattice.corner.0;
            if y < size.height {
                let start = line / grid.height * size.area() + y * size.width + lattice.corner.1;
                let count = (size.width - lattice.corner.1).div_ceil(self.spread);
                places.0.extend(&positions[..count]);
                places.1.extend((0..count).map(|x| start + x * self.spread));
            }
        }
        places
    }

    /// The weights' gradient, from a forward plan and the gradient of its result.
    ///
    /// It is a product over pixels, so both operands are packed with pixels as their steps.
    pub fn weight_gradient(&self, pool: &Pool, gradient: Source<I::Element>, out: &mut [f32]) {
        /// Segments that are packed together: their rows fill a whole number of tiles.
        const GROUP: usize = 3;
        let Self {
            isa,
            window,
            filter,
            ..
        } = *self;
        let shape = gradient.shape();
        let depth = filter.inputs.min(PLANE);
        let lines_per_band = (tune("WP", 128) * I::PER_WORD / window.grid.width).max(1);
        let pf = tune("PF", 7);
        filter.gradient(
            pool,
            (window.lines(), lines_per_band, shape.pixels()),
            out,
            |task, sums| {
                let mut product = Product::Replace;
                for (lines, next) in task.bands() {
                    let band = window.stage(isa, &self.source, lines.clone());
                    let pixels = window.pixels(&lines, shape, 1);
                    let steps = pixels.len().div_ceil(I::PER_WORD);
                    let mut ahead = Ahead::default();
                    window.want(&self.source, &next, &mut ahead);
                    gradient.want(window.pixels(&next, shape, 1), &mut ahead);

                    let mut right = scratch::<Row<f32>>(task.planes.len() * steps);
                    let mut staged = scratch::<I::Element>(pixels.len() * PLANE);
                    let in_order: Vec<_> = (0..pixels.len()).map(|pixel| pixel * PLANE).collect();
                    for (plane, words) in task.planes.clone().zip(right.chunks_mut(steps)) {
                        gradient.read(isa, plane, (pixels.start, 1), &mut staged);
                        pack((isa, isa), &staged, &in_order, words);
                    }

                    let mut left = scratch::<Row<f32>>(GROUP * steps);
                    let column =
                        |row: usize| (row / depth * steps * PLANE + row % depth) * I::PER_WORD;
                    let columns: Vec<_> = (0..GROUP * depth).map(column).collect();
                    for (group, segments) in self.segments.chunks(GROUP).enumerate() {
                        for (s, words) in segments.iter().zip(left.chunks_mut(steps)) {
                            pack(
                                (isa, isa),
                                &band.data[band.tap(s.plane, s.y, s.x)..],
                                &band.positions,
                                words,
                            );
                        }
                        let rows = &columns[..segments.len() * depth];
                        let left = Across {
                            data: bytemuck::cast_slice(&left),
                            rows,
                            segments: &[0],
                            steps,
                        };
                        for (right, sums) in right
                            .chunks(steps)
                            .zip(sums.chunks_mut(self.segments.len() * depth))
                        {
                            let sums = &mut sums[group * GROUP * depth..][..rows.len()];
                            multiply(isa, left, right, (product, sums), &mut ahead);
                        }
                    }
                    product = Product::Add;
                }
            },
        );
    }
}
