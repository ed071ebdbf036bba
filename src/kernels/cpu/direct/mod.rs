//! Direct convolution, forward or for the input's gradient.
#![allow(unsafe_code)]

mod weights;

use std::ops::Range;

use bytemuck::cast_slice;

use super::ahead::{Ahead, span};
use super::filter::{Direction, Filter};
use super::isa::Isa;
use super::machine::CACHES;
use super::memory::scratch;
use super::multiply::{Along, Product, TILE, multiply, steps_in_cache};
use super::pack;
use super::planes::{PLANE, Row};
use super::share::{Lines, Task, sweep};
use super::sink::{Sink, Sums, Totals};
use super::source::Source;
use super::window::Window;
use crate::kernels::Conv;
use crate::size::Size;

/// One run of values that a position reads, and the weights that meet it.
struct Segment {
    /// `y`, `x` and `plane` locate the values within the window.
    y: usize,
    x: usize,
    plane: usize,
    /// `tap` locates the weights within the filter.
    tap: usize,
}

/// A lattice is every `spread`th pixel of the result, down and across, from a corner on.
///
/// The gradient of a strided convolution has several, each reached by only some of the taps. Taking
/// them apart saves multiplying zeros.
struct Lattice {
    corner: (usize, usize),
    segments: Range<usize>,
}

/// Pairs each place in the window with the place in the kernel that meets it, along one axis.
type Taps = [(usize, usize)];

/// The plan of one convolution in one direction. It multiplies in `M`, which is `I` itself or, for
/// maps in f32, fixed point.
pub struct Direct<'a, I: Isa, M> {
    isa: I,
    multiplier: M,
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

impl<'a, I: Isa, M: Isa<Simd = I::Simd>> Direct<'a, I, M> {
    pub fn new(
        isa: I,
        multiplier: M,
        conv: Conv,
        direction: Direction,
        source: Source<'a, I::Element>,
    ) -> Self {
        let Conv { inputs, outputs, kernel, stride } = conv;
        let padding = conv.padding();
        let mut plan = Self {
            isa,
            multiplier,
            source,
            direction,
            window: Window::new(&source, kernel, stride, padding),
            filter: Filter { taps: kernel * kernel, inputs, outputs },
            segments: Vec::new(),
            depth: PLANE,
            lattices: Vec::new(),
            spread: 1,
        };
        let straight: Vec<_> = (0..kernel).map(|tap| (tap, tap)).collect();
        if let Source::Images(..) = source {
            // With so few channels, a segment is a whole row of the kernel.
            plan.depth = kernel * inputs;
            plan.filter = Filter { taps: kernel, inputs: plan.depth, outputs };
            plan.add_lattice((0, 0), &straight, &[(0, 0)], 1);
        } else if direction == Direction::Forward {
            plan.add_lattice((0, 0), &straight, &straight, kernel);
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
                plan.add_lattice((y, x), &reaching(y), &reaching(x), kernel);
            }
        }
        plan
    }

    /// `width` is the taps in a row of the filter.
    fn add_lattice(&mut self, corner: (usize, usize), rows: &Taps, columns: &Taps, width: usize) {
        let start = self.segments.len();
        for &(y, row) in rows {
            for &(x, column) in columns {
                let segment = |plane| Segment { y, x, plane, tap: row * width + column };
                self.segments.extend((0..self.window.input.planes()).map(segment));
            }
        }
        self.lattices.push(Lattice { corner, segments: start..self.segments.len() });
    }

    /// The words in a segment.
    fn steps(&self) -> usize {
        self.depth.div_ceil(M::PER_WORD)
    }

    /// The rows that pack a segment's weights: the words, then in fixed point their scales.
    fn block(&self) -> usize {
        self.steps() + usize::from(M::FIXED_POINT)
    }

    /// A band's input should stay in the second-level cache while the weights pass over it, yet have
    /// enough pixels to be worth fetching them for.
    fn lines_per_band(&self) -> usize {
        let bytes_per_line = self.window.values_per_line() * size_of::<I::Element>();
        let lines = |tiles: usize| (tiles * TILE).div_ceil(self.window.grid.width);
        (CACHES.l2 / 4 / bytes_per_line).clamp(lines(16), lines(64))
    }

    /// Returns the sink's sums for each channel.
    pub fn convolve(&self, packed: &[Row<f32>], sink: &Sink<I::Element>) -> Totals {
        let lines = Lines { total: self.window.lines(), per_band: self.lines_per_band() };
        sweep(lines, sink.shape.planes(), |task, sums| self.run(task, packed, sink, sums))
    }

    fn run(&self, task: &Task, packed: &[Row<f32>], sink: &Sink<I::Element>, sums: &mut [Sums]) {
        let isa = self.isa;
        let window = self.window;
        let block = self.block();
        let weights: Vec<_> = packed.chunks(self.segments.len() * block).collect();
        // So few that they are still in the first-level cache when the sink reads them; more where
        // the weights do not stay there, since each group reads them all.
        let is_streamed = weights[0].len() > steps_in_cache() || isa.amx().is_some();
        let at_once = TILE * if is_streamed && !M::FIXED_POINT { 16 } else { 8 };
        let mut results = scratch::<Row<f32>>(at_once);
        for (lines, next) in task.bands() {
            let band = window.stage(isa, &self.source, lines.clone());
            let fixed = M::FIXED_POINT.then(|| pack::rows(self.multiplier, cast_slice(&band.data)));
            let (data, scales) = match &fixed {
                Some((rows, scales)) => (cast_slice(rows), &scales[..]),
                None => (cast_slice(&band.data), &[][..]),
            };
            let taps: Vec<_> = self.segments.iter().map(|s| band.tap(s.plane, s.y, s.x)).collect();
            let places = |lattice| self.places(lattice, &lines, &band.positions, sink.shape.size);
            let places: Vec<_> = self.lattices.iter().map(places).collect();
            let mut ahead = Ahead::default();
            ahead.later(window.spans(&self.source, &next));

            for plane in task.planes.clone() {
                let (after, coming) = task
                    .plane_after(plane)
                    .map_or((task.planes.start, &next), |after| (after, &lines));
                let operands = sink.spans(after, window.pixels(coming, sink.shape, self.spread));
                let uncached = (size_of_val(packed) > CACHES.l2 / 4).then(|| span(weights[after]));
                ahead.next(operands.into_iter().chain(uncached));

                for (lattice, (positions, pixels)) in self.lattices.iter().zip(&places) {
                    let Range { start, end } = lattice.segments;
                    let segments = &taps[start..end];
                    let weights = &weights[plane][start * block..end * block];
                    for (rows, pixels) in positions.chunks(at_once).zip(pixels.chunks(at_once)) {
                        let left = Along { data, rows, segments, steps: self.steps() };
                        self.multiply(
                            left,
                            scales,
                            weights,
                            &mut results[..rows.len()],
                            &mut ahead,
                        );
                        // SAFETY: no other task has these lines of this plane.
                        unsafe { sink.write(isa, plane, pixels, &results, &mut sums[plane]) };
                    }
                }
            }
        }
    }

    /// In fixed point each of the band's rows has one of `scales`, so each segment is a product of
    /// its own.
    fn multiply(
        &self,
        left: Along<M::Element>,
        scales: &[f32],
        weights: &[Row<f32>],
        results: &mut [Row<f32>],
        ahead: &mut Ahead,
    ) {
        if !M::FIXED_POINT || left.segments.is_empty() {
            let product = Product { rows: results, add: false, scales: None };
            return multiply(self.multiplier, left, weights, product, ahead);
        }
        let mut own = [0.0; 8 * TILE];
        for (index, (&segment, block)) in
            left.segments.iter().zip(weights.chunks(self.block())).enumerate()
        {
            for (own, row) in own.iter_mut().zip(left.rows) {
                *own = scales[(row + segment) / PLANE];
            }
            let product =
                Product { rows: results, add: index > 0, scales: Some((&own, &block[left.steps])) };
            multiply(
                self.multiplier,
                Along { segments: &[segment], ..left },
                block,
                product,
                ahead,
            );
        }
    }

    /// The positions of a band that fall on a lattice, and the pixel that each of them makes in a
    /// result of `size`.
    fn places(
        &self,
        lattice: &Lattice,
        lines: &Range<usize>,
        positions: &[usize],
        size: Size,
    ) -> (Vec<usize>, Vec<usize>) {
        let grid = self.window.grid;
        let (top, left) = lattice.corner;
        let mut kept = Vec::with_capacity(positions.len());
        let mut pixels = Vec::with_capacity(positions.len());
        let count = (size.width - left).div_ceil(self.spread);
        for (line, positions) in lines.clone().zip(positions.chunks(grid.width)) {
            let y = line % grid.height * self.spread + top;
            if y < size.height {
                let start = line / grid.height * size.area() + y * size.width + left;
                kept.extend(&positions[..count]);
                pixels.extend((0..count).map(|x| start + x * self.spread));
            }
        }
        (kept, pixels)
    }
}
