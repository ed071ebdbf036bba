//! Winograd's F(4x4, 3x3): a 3x3 convolution of stride 1, and both of its gradients, in a quarter
//! of the multiplications.
//!
//! Each 6x6 tile of the input and each filter is transformed, the two are multiplied at each of the
//! 36 *points*, and the products are transformed into 4x4 results. The transforms amplify rounding,
//! so the products are in f32 also where the activations are bf16.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::ahead::Ahead;
use super::filter::{Direction, Filter};
use super::isa::Isa;
use super::machine::{CACHES, tune};
use super::memory::{Buffer, Pool, scratch};
use super::multiply::{Across, Along, Product, multiply};
use super::planes::{PLANE, Row, Shape};
use super::share::sweep;
use super::sink::Sink;
use super::source::Source;
use super::transforms::{self, POINTS, SIDE, square};
use super::window::Window;
use crate::kernels::Conv;

/// Whether it beats direct convolution on maps of this shape.
pub fn pays<I: Isa>(conv: Conv, input: Shape) -> bool {
    // The work on the four times larger weights, as a number of tiles.
    let weights = tune("WW", 64);
    let tiles = input.count * input.size.divided(SIDE).area();
    let (winograd, direct) = (
        POINTS * (tiles + tiles / 5 + weights),
        9 * input.pixels() / I::PER_WORD,
    );
    (conv.kernel, conv.stride) == (3, 1) && winograd < direct
}

/// The plan of one convolution in one direction.
pub struct Winograd<'a, I: Isa> {
    isa: I,
    source: Source<'a, I::Element>,
    direction: Direction,
    window: Window,
    filter: Filter,
}

/// Transformed tiles, as point x plane x tile.
struct Tiles {
    rows: Buffer<Row<f32>>,
    count: usize,
    /// From one point to the next. It is odd, to keep the 36 of them out of each other's cache sets.
    pitch: usize,
}

impl Tiles {
    fn new(planes: usize, count: usize) -> Self {
        let pitch = (planes * count) | 1;
        Self {
            rows: scratch(POINTS * pitch),
            count,
            pitch,
        }
    }

    fn point(&self, point: usize) -> &[Row<f32>] {
        &self.rows[point * self.pitch..][..self.pitch]
    }
}

impl<'a, I: Isa> Winograd<'a, I> {
    const REGISTERS: usize = PLANE / I::Simd::F32_LANES;

    pub fn new(isa: I, conv: Conv, direction: Direction, source: Source<'a, I::Element>) -> Self {
        let window = Window::new(&source, SIDE + 2, SIDE, 1);
        let filter = Filter {
            taps: 9,
            inputs: conv.inputs,
            outputs: conv.outputs,
        };
        Self {
            isa,
            source,
            direction,
            window,
            filter,
        }
    }

    /// Transforms the weights, as written plane x read plane x point x channel.
    pub fn pack(&self, pool: &Pool, weights: &[f32]) -> Buffer<Row<f32>> {
        let (read, written) = self.filter.planes(self.direction);
        let mut packed: Buffer<Row<f32>> = pool.take(written * POINTS * read * PLANE);
        let float = self.isa.float();
        packed
            .par_chunks_mut(POINTS * read * PLANE)
            .enumerate()
            .for_each(|(written, packed)| {
                let mut taps = scratch::<[Row<f32>; PLANE]>(9);
                let taps = &mut taps[..];
                float.run(
                    #[inline(always)]
                    || {
                        for plane in 0..read {
                            for (tap, block) in taps.iter_mut().enumerate() {
                                let tap = if self.direction == Direction::Forward {
                                    tap
                                } else {
                                    8 - tap
                                };
                                self.filter.block(
                                    weights,
                                    self.direction,
                                    [tap, plane, written],
                                    block,
                                );
                            }
                            for channel in 0..PLANE {
                                for part in 0..Self::REGISTERS {
                                    square!(
                                        transforms::filter,
                                        |y, x| float.load::<1>(&taps[3 * y + x][channel], part),
                                        |y, x, value| float.store(
                                            value,
                                            &mut packed
                                                [((6 * y + x) * read + plane) * PLANE + channel],
                                            part
                                        )
                                    );
                                }
                            }
                        }
                    },
                );
            });
        packed
    }

    fn lines_per_band(&self, tiles: usize) -> usize {
        ((tiles + self.window.grid.width / 2) / self.window.grid.width).max(1)
    }

    fn input_tiles(&self, lines: Range<usize>) -> Tiles {
        let isa = self.isa;
        let band = self.window.stage(isa, &self.source, lines);
        let mut tiles = Tiles::new(self.window.input.planes(), band.positions.len());
        let (staged, rows): (&[Row<I::Element>], _) =
            (bytemuck::cast_slice(&band.data), &mut tiles.rows[..]);
        isa.run(
            #[inline(always)]
            || {
                for plane in 0..self.window.input.planes() {
                    for (tile, position) in band.positions.iter().enumerate() {
                        let (staged, down) = (
                            &staged[(position + band.tap(plane, 0, 0)) / PLANE..],
                            band.tap(0, 1, 0) / PLANE,
                        );
                        let rows = &mut rows[plane * tiles.count + tile..];
                        for part in 0..Self::REGISTERS {
                            square!(
                                transforms::input,
                                |y, x| isa.load::<1>(&staged[y * down + x], part),
                                |y, x, value| isa.float().store(
                                    value,
                                    &mut rows[(6 * y + x) * tiles.pitch],
                                    part
                                )
                            );
                        }
                    }
                }
            },
        );
        tiles
    }

    pub fn convolve(&self, packed: &[Row<f32>], sink: &Sink<I::Element>) -> Vec<[f64; 3]> {
        let Self { isa, window, .. } = *self;
        let planes = window.input.planes();
        let weights = |plane: usize, point: usize| {
            &packed[(plane * POINTS + point) * planes * PLANE..][..planes * PLANE]
        };
        let tiles = if planes == 1 {
            tune("WT1", 24)
        } else {
            tune("WT", 48)
        };
        let pf = tune("WPF", 15);
        sweep(
            (window.lines(), self.lines_per_band(tiles)),
            sink.shape.planes(),
            |task, sums| {
                for (lines, next) in task.bands() {
                    let tiles = self.input_tiles(lines.clone());
                    let mut products = Tiles::new(1, tiles.count);
                    let rows: Vec<_> = (0..tiles.count).map(|tile| tile * PLANE).collect();
                    let segments: Vec<_> = (0..planes)
                        .map(|plane| plane * tiles.count * PLANE)
                        .collect();
                    let mut ahead = Ahead::default();
                    for plane in task.planes.clone() {
                        if pf & 2 > 0 {
                            sink.want(plane, window.pixels(&lines, sink.shape, SIDE), &mut ahead);
                            ahead.demote();
                        }
                        if plane + 1 == task.planes.end && pf & 1 > 0 {
                            window.want(&self.source, &next, &mut ahead);
                        }
                        for (point, out) in products.rows.chunks_mut(products.pitch).enumerate() {
                            ahead.next_piece();
                            let after = if point + 1 < POINTS {
                                (plane, point + 1)
                            } else if plane + 1 < task.planes.end {
                                (plane + 1, 0)
                            } else {
                                (task.planes.start, 0)
                            };
                            if pf & 4 > 0 {
                                ahead.soon(weights(after.0, after.1));
                            }
                            if pf & 8 > 0 && size_of_val(&*tiles.rows) > CACHES.l2 / 2 {
                                ahead.soon(tiles.point(after.1));
                            }
                            let data = bytemuck::cast_slice(tiles.point(point));
                            let left = Along {
                                data,
                                rows: &rows,
                                segments: &segments,
                                steps: PLANE,
                            };
                            let out = (Product::Replace, &mut out[..tiles.count]);
                            multiply(isa.float(), left, weights(plane, point), out, &mut ahead);
                        }
                        // SAFETY: no other task has these lines of this plane.
                        unsafe {
                            self.write(&products, lines.clone(), (sink, plane), &mut sums[plane])
                        };
                    }
                }
            },
        )
    }

    /// Transforms one plane's products into results.
    ///
    /// # Safety
    /// No other thread may be writing these lines of this plane.
    unsafe fn write(
        &self,
        products: &Tiles,
        lines: Range<usize>,
        (sink, plane): (&Sink<I::Element>, usize),
        sums: &mut super::sink::Sums,
    ) {
        let (float, grid, size) = (self.isa.float(), self.window.grid, sink.shape.size);
        let (rows, pitch) = (&products.rows[..], products.pitch);
        let (mut results, mut pixels) = ([Row::zero(); SIDE * SIDE], [0; SIDE * SIDE]);
        for (tile, index) in (lines.start * grid.width..lines.end * grid.width).enumerate() {
            float.run(
                #[inline(always)]
                || {
                    for part in 0..Self::REGISTERS {
                        square!(
                            transforms::output,
                            |y, x| float.load::<1>(&rows[(6 * y + x) * pitch + tile], part),
                            |y, x, value| float.store(value, &mut results[SIDE * y + x], part)
                        );
                    }
                },
            );
            // A tile at the edge reaches past the map; close the gaps that this leaves.
            let (image, index) = (index / grid.area(), index % grid.area());
            let (top, left) = (index / grid.width * SIDE, index % grid.width * SIDE);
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
            unsafe { sink.write(self.isa, (plane, &pixels[..count]), &results, sums) };
        }
    }

    /// The weights' gradient, from a forward plan and the gradient of its result. It takes the
    /// forward pass's steps in reverse, each transposed.
    pub fn weight_gradient(&self, pool: &Pool, gradient: Source<I::Element>, out: &mut [f32]) {
        let Self {
            isa,
            window,
            filter,
            ..
        } = *self;
        let (float, inputs) = (isa.float(), filter.rows_per_tap());
        let results = Window::new(&gradient, SIDE, SIDE, 0);
        let lines_per_band = self.lines_per_band(if inputs <= PLANE {
            tune("WGT1", 48)
        } else {
            tune("WGT", 96)
        });
        filter.gradient(
            pool,
            (window.lines(), lines_per_band, window.input.pixels() / 16),
            out,
            |task, sums| {
                // Plane x point x input, with an odd pitch.
                let pitch = inputs | 1;
                let mut points = scratch::<Row<f32>>(task.planes.len() * POINTS * pitch);
                let mut product = Product::Replace;
                for (lines, next) in task.bands() {
                    let tiles = self.input_tiles(lines.clone());
                    let band = results.stage(isa, &gradient, lines);
                    let staged: &[Row<I::Element>] = bytemuck::cast_slice(&band.data);
                    let mut right = Tiles::new(1, tiles.count);
                    let column = |input: usize| input / PLANE * tiles.count * PLANE + input % PLANE;
                    let rows: Vec<_> = (0..inputs).map(column).collect();
                    let mut ahead = Ahead::default();

                    window.want(&self.source, &next, &mut ahead);
                    results.want(&gradient, &next, &mut ahead);

                    for (plane, points) in
                        task.planes.clone().zip(points.chunks_mut(POINTS * pitch))
                    {
                        let transformed = &mut right.rows[..];
                        isa.run(
                            #[inline(always)]
                            || {
                                for (tile, position) in band.positions.iter().enumerate() {
                                    for part in 0..Self::REGISTERS {
                                        square!(
                                            transforms::output_transposed,
                                            |y, x| isa.load::<1>(
                                                &staged[(position + band.tap(plane, y, x)) / PLANE],
                                                part
                                            ),
                                            |y, x, value| float.store(
                                                value,
                                                &mut transformed[(6 * y + x) * right.pitch + tile],
                                                part
                                            )
                                        );
                                    }
                                }
                            },
                        );
                        for (point, out) in points.chunks_mut(pitch).enumerate() {
                            ahead.next_piece();
                            if tune("WGPF", 1) > 0 {
                                ahead.soon(tiles.point((point + 1) % POINTS));
                                ahead.soon(std::ptr::slice_from_raw_parts(
                                    out.as_ptr().wrapping_add(pitch),
                                    inputs,
                                ));
                            }
                            let data = bytemuck::cast_slice(tiles.point(point));
                            let left = Across {
                                data,
                                rows: &rows,
                                segments: &[0],
                                steps: tiles.count,
                            };
                            let right = &right.point(point)[..tiles.count];
                            multiply(
                                float,
                                left,
                                right,
                                (product, &mut out[..inputs]),
                                &mut ahead,
                            );
                        }
                    }
                    product = Product::Add;
                }
                float.run(
                    #[inline(always)]
                    || {
                        for (points, sums) in points
                            .chunks(POINTS * pitch)
                            .zip(sums.chunks_mut(9 * inputs))
                        {
                            for input in 0..inputs {
                                for part in 0..Self::REGISTERS {
                                    square!(
                                        transforms::filter_transposed,
                                        |y, x| float
                                            .load::<1>(&points[(6 * y + x) * pitch + input], part),
                                        |y, x, value| float.store(
                                            value,
                                            &mut sums[(3 * y + x) * inputs + input],
                                            part
                                        )
                                    );
                                }
                            }
                        }
                    },
                );
            },
        );
    }
}
