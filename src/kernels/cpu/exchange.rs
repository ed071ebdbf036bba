//! Converts the loader's bytes and candle's N x H x W x C tensors to planes, and planes back to
//! tensors.
#![allow(unsafe_code)]

use rayon::prelude::*;

use super::isa::{Isa, vectorised};
use super::memory::{Buffer, Pool};
use super::planes::{PLANE, Row};
use super::share::{Lines, sweep};
use super::sink::{Sink, Totals};
use super::source::Term;
use crate::kernels::PixelNorm;

/// Normalises RGB bytes, which stay three to a pixel.
pub fn normalise<I: Isa>(
    isa: I,
    pool: &Pool,
    norm: PixelNorm,
    bytes: &[u8],
) -> Buffer<Row<I::Element>> {
    /// This is a multiple of three, so that each run starts on red.
    const ROWS_AT_ONCE: usize = 3 * 256;
    let per_colour = |values: [f32; 3]| Row::split((0..3 * PLANE).map(|index| values[index % 3]));
    let scales = per_colour(norm.scales());
    let shifts = per_colour(norm.shifts());
    let mut rows: Buffer<Row<I::Element>> = pool.take(bytes.len().div_ceil(PLANE));
    let runs = rows.par_chunks_mut(ROWS_AT_ONCE).zip(bytes.par_chunks(ROWS_AT_ONCE * PLANE));
    runs.for_each(|(rows, bytes)| {
        vectorised!(isa, || {
            for (index, (row, bytes)) in rows.iter_mut().zip(bytes.chunks(PLANE)).enumerate() {
                let bytes = Row::padded(bytes);
                let mut values = Row::<f32>::zero();
                for i in 0..PLANE {
                    values[i] = f32::from(bytes[i]) * scales[index % 3][i] + shifts[index % 3][i];
                }
                for part in 0..I::PARTS {
                    isa.store(isa.float().load::<4>(&values, part), row, part);
                }
            }
        })
    });
    rows
}

pub fn export<I: Isa>(isa: I, map: Term<I::Element>) -> Vec<f32> {
    let shape = map.planes.shape;
    let mut values = vec![0.0; shape.pixels() * shape.channels];
    values.par_chunks_mut(shape.channels).enumerate().for_each(|(pixel, values)| {
        vectorised!(isa, || {
            for (plane, values) in values.chunks_mut(PLANE).enumerate() {
                let mut row = Row::zero();
                for part in 0..I::PARTS {
                    isa.float().store(map.lanes(isa, plane, part).at(pixel), &mut row, part);
                }
                values.copy_from_slice(&row[..values.len()]);
            }
        })
    });
    values
}

/// Returns the sink's sums for each channel.
pub fn import<I: Isa>(isa: I, values: &[f32], sink: &Sink<I::Element>) -> Totals {
    const PIXELS_AT_ONCE: usize = 16;
    let channels = sink.shape.channels;
    let lines = Lines { total: sink.shape.pixels(), per_band: PIXELS_AT_ONCE };
    sweep(lines, sink.shape.planes(), |task, sums| {
        let mut rows = [Row::zero(); PIXELS_AT_ONCE];
        for (pixels, _) in task.bands() {
            let pixels: Vec<_> = pixels.collect();
            for plane in task.planes.clone() {
                for (row, pixel) in rows.iter_mut().zip(&pixels) {
                    *row = Row::padded(&values[pixel * channels..][plane * PLANE..channels]);
                }
                // SAFETY: no other task has these pixels of this plane.
                unsafe { sink.write(isa, plane, &pixels, &rows, &mut sums[plane]) };
            }
        }
    })
}
