//! Winograd's F(4x4, 3x3): a 3x3 convolution of stride 1 in a quarter of the multiplications,
//! forward or for the input's gradient.
//!
//! Each 6x6 tile of the input and each filter is transformed, the two are multiplied at each of the
//! 36 *points*, and the products are transformed into 4x4 results.
#![allow(unsafe_code)]

mod transforms;
mod weights;

use std::ops::Range;

use super::ahead::{Ahead, span};
use super::filter::{Direction, Filter};
use super::isa::{Isa, vectorised};
use super::machine::CACHES;
use super::memory::{Buffer, scratch};
use super::multiply::{Along, Product, TILE, multiply};
use super::pack;
use super::planes::{PLANE, Row, Shape};
use super::share::{Lines, Task, sweep};
use super::sink::{Sink, Sums, Totals};
use super::source::Source;
use super::window::{Square, Window};
use crate::kernels::{Conv, Phase};
use transforms::{Input, Output, POINTS, SIDE, Transform, points};

/// Whether Winograd beats direct convolution on maps of this shape.
pub fn pays<I: Isa>(conv: Conv, input: Shape, phase: Phase) -> bool {
    // Reading the four times larger weights costs as much as so many tiles in f32, and transforming
    // them in every step more.
    let weights = if phase == Phase::Unfrozen { 80 } else { 20 };
    let tiles = input.count * input.size.divided(SIDE).area();
    // Where both multiply in fixed point, they compare as they do in f32.
    let per_word = if I::Multiplier::FIXED_POINT { 1 } else { I::Precise::PER_WORD };
    let winograd = POINTS * (tiles / per_word + tiles / 5 + weights);
    (conv.kernel, conv.stride) == (3, 1) && winograd < 9 * input.pixels() / I::PER_WORD
}

/// The distance between points that have `rows` rows each. It is odd, to keep the 36 of them out of
/// each other's cache sets.
fn pitch(rows: usize) -> usize {
    rows | 1
}

/// The plan of one convolution in one direction.
pub struct Winograd<'a, I: Isa> {
    isa: I,
    source: Source<'a, I::Element>,
    direction: Direction,
    window: Window,
    filter: Filter,
}

/// A band's transformed tiles as left operands: point x plane x tile, each row with its scale.
struct Tiles<E> {
    rows: Buffer<Row<E>>,
    scales: Vec<f32>,
    count: usize,
    pitch: usize,
}

impl<'a, I: Isa> Winograd<'a, I> {
    /// The words of a plane.
    const STEPS: usize = PLANE / I::Precise::PER_WORD;
    /// The rows that pack one plane to one plane at one point: the words, then their scales.
    const BLOCK: usize = Self::STEPS + 1;

    pub fn new(isa: I, conv: Conv, direction: Direction, source: Source<'a, I::Element>) -> Self {
        let window = Window::new(&source, SIDE + 2, SIDE, 1);
        let filter = Filter { taps: 9, inputs: conv.inputs, outputs: conv.outputs };
        Self { isa, source, direction, window, filter }
    }

    /// Cuts the lines into bands of about so many `tiles`.
    fn lines(&self, tiles: usize) -> Lines {
        let width = self.window.grid.width;
        Lines { total: self.window.lines(), per_band: ((tiles + width / 2) / width).max(1) }
    }

    /// Returns the sink's sums for each channel.
    pub fn convolve(&self, packed: &[Row<f32>], sink: &Sink<I::Element>) -> Totals {
        // A band has enough tiles to be worth reading the weights for; more would gain nothing.
        let lines = self.lines(8 * TILE);
        sweep(lines, sink.shape.planes(), |task, sums| self.run(task, packed, sink, sums))
    }

    fn run(&self, task: &Task, packed: &[Row<f32>], sink: &Sink<I::Element>, sums: &mut [Sums]) {
        let weights: Vec<_> = packed.chunks(self.window.input.planes() * Self::BLOCK).collect();
        let own = task.planes.start * POINTS..task.planes.end * POINTS;
        for (lines, next) in task.bands() {
            let tiles = self.tiles(lines.clone());
            let rows = pack::consecutive(tiles.count);
            let pitch = pitch(tiles.count);
            let mut products = scratch::<Row<f32>>(POINTS * pitch);
            let at = |point: usize| &tiles.rows[point % POINTS * tiles.pitch..][..tiles.pitch];
            let mut ahead = Ahead::default();
            for plane in task.planes.clone() {
                ahead.later(sink.spans(plane, self.window.pixels(&lines, sink.shape, SIDE)));
                if task.plane_after(plane).is_none() {
                    ahead.later(self.window.spans(&self.source, &next));
                }
                for (point, products) in products.chunks_mut(pitch).enumerate() {
                    let index = plane * POINTS + point;
                    let after = if index + 1 < own.end { index + 1 } else { own.start };
                    let uncached = size_of_val(&*tiles.rows) > CACHES.l2 / 2;
                    ahead.next(
                        [span(weights[after])].into_iter().chain(uncached.then(|| span(at(after)))),
                    );

                    for (read, block) in weights[index].chunks(Self::BLOCK).enumerate() {
                        let first = point * tiles.pitch + read * tiles.count;
                        let data = bytemuck::cast_slice(&tiles.rows[first..]);
                        let left = Along { data, rows: &rows, segments: &[0], steps: Self::STEPS };
                        let scales = Some((&tiles.scales[first..], &block[Self::STEPS]));
                        let product =
                            Product { rows: &mut products[..tiles.count], add: read > 0, scales };
                        multiply(self.isa.precise(), left, block, product, &mut ahead);
                    }
                }
                // SAFETY: no other task has these lines of this plane.
                unsafe { self.write(&products, pitch, &lines, sink, plane, &mut sums[plane]) };
            }
        }
    }

    fn tiles(&self, lines: Range<usize>) -> Tiles<<I::Precise as Isa>::Element> {
        let isa = self.isa;
        let planes = self.window.input.planes();
        let band = self.window.stage(isa, &self.source, lines);
        let count = band.positions.len();
        let pitch = pitch(planes * band.positions.len());
        let mut tiles = Tiles {
            rows: scratch(POINTS * pitch),
            scales: vec![0.0; POINTS * pitch],
            count,
            pitch,
        };
        let rows = &mut tiles.rows[..];
        let scales = &mut tiles.scales[..];
        vectorised!(isa, move || {
            let mut transformed = [Row::zero(); POINTS];
            for plane in 0..planes {
                for (tile, &position) in band.positions.iter().enumerate() {
                    Input::square(isa, band.square(plane, position), points(&mut transformed, 1));
                    for (point, values) in transformed.iter().enumerate() {
                        let index = point * pitch + plane * count + tile;
                        scales[index] = pack::row(isa.precise(), values, &mut rows[index]);
                    }
                }
            }
        });
        tiles
    }

    /// Transforms one plane's products into results.
    ///
    /// # Safety
    /// No other thread may be writing these lines of this plane.
    unsafe fn write(
        &self,
        products: &[Row<f32>],
        pitch: usize,
        lines: &Range<usize>,
        sink: &Sink<I::Element>,
        plane: usize,
        sums: &mut Sums,
    ) {
        let float = self.isa.float();
        let grid = self.window.grid;
        let size = sink.shape.size;
        let mut results = [Row::zero(); SIDE * SIDE];
        let mut pixels = [0; SIDE * SIDE];
        let mut tiles = (0..).map(|tile| points(&products[tile..], pitch));
        for line in lines.clone() {
            let image = line / grid.height;
            let top = line % grid.height * SIDE;
            for (left, tile) in (0..size.width).step_by(SIDE).zip(&mut tiles) {
                vectorised!(float, || {
                    Output::square(
                        float,
                        tile,
                        Square { rows: &mut results, down: SIDE, across: 1 },
                    )
                });
                // A tile at the edge reaches past the map; close the gaps that this leaves.
                let mut count = 0;
                for y in 0..SIDE.min(size.height - top) {
                    for x in 0..SIDE.min(size.width - left) {
                        if count != SIDE * y + x {
                            results[count] = results[SIDE * y + x];
                        }
                        pixels[count] = image * size.area() + (top + y) * size.width + left + x;
                        count += 1;
                    }
                }
                // SAFETY: passed on from the caller.
                unsafe { sink.write(self.isa, plane, &pixels[..count], &results, sums) };
            }
        }
    }
}
