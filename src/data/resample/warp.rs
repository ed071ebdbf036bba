//! Bilinear sampling through a homography.
//!
//! A run of pixels goes through four plain loops, so that the compiler can vectorise the two
//! that do arithmetic. They use no fused multiply-add: every processor gives the same bytes.

use std::ops::RangeInclusive;

use image::RgbImage;
use pulp::{Simd, WithSimd};

use crate::data::geometry::Matrix;
use crate::kernels::VECTORS;

/// What lies beyond an image's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beyond {
    Reflection,
    /// The outermost pixels, repeated.
    Edge,
}

/// The lengths that a side of the image may have: a pixel needs a neighbour, and a position in
/// 256ths of a pixel must fit the mantissa of an `f32`.
pub const SIDES: RangeInclusive<usize> = 2..=16_384;

const RUN: usize = 32;

/// Fills `out`, rows of `width` RGB pixels. `matrix` sends its pixels to those of `image`. A
/// reflection is about the centres of its outermost ones.
pub fn bilinear(image: &RgbImage, matrix: Matrix, beyond: Beyond, width: usize, out: &mut [u8]) {
    // From here on a pixel's position is that of its centre.
    let shift = |by| Matrix::stretch([1.0; 2], [by; 2]);
    let matrix = shift(-0.5) * matrix * shift(0.5);
    VECTORS.dispatch(Warp { image, matrix, beyond, width, out });
}

struct Warp<'a> {
    image: &'a RgbImage,
    matrix: Matrix,
    beyond: Beyond,
    width: usize,
    out: &'a mut [u8],
}

impl WithSimd for Warp<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        // The padding lets the last pair of pixels be read as a word. Copying also brings the
        // image into the cache in order, far faster than slanted reads would.
        let padded = [self.image.as_raw(), &[0; 2][..]].concat();
        let stride = 3 * self.image.width() as usize;
        let step = self.matrix.0.map(|row| row[0] as f32);
        for (y, row) in self.out.chunks_mut(3 * self.width).enumerate() {
            for (index, run) in row.chunks_mut(3 * RUN).enumerate() {
                let start = self.matrix.project([(index * RUN) as f64, y as f64]);
                let taps = locate(self.image, self.beyond, start.map(|value| value as f32), step);
                let colours = blend(&gather(&padded, stride, &taps), &taps);
                for (pixel, colour) in run.as_chunks_mut::<3>().0.iter_mut().zip(colours) {
                    pixel.copy_from_slice(&colour.to_le_bytes()[..3]);
                }
            }
        }
    }
}

/// For each pixel of a run, the 2 x 2 pixels that it lies between.
struct Taps {
    /// The offset of the top left pixel's first byte.
    offset: [u32; RUN],
    /// The weight of the right two pixels, out of 256.
    right: [u32; RUN],
    /// The weight of the lower two pixels, out of 256.
    down: [u32; RUN],
}

/// `start` and `step` are homogeneous positions in the image.
#[inline(always)]
fn locate(image: &RgbImage, beyond: Beyond, start: [f32; 3], step: [f32; 3]) -> Taps {
    let (width, height) = image.dimensions();
    let [across, down] = [width, height].map(|pixels| match beyond {
        Beyond::Reflection => [f32::NEG_INFINITY, f32::INFINITY],
        Beyond::Edge => [0.0, (pixels - 1) as f32],
    });
    let hold = |position: f32, [least, most]: [f32; 2]| position.max(least).min(most);
    let mut taps = Taps { offset: [0; RUN], right: [0; RUN], down: [0; RUN] };
    for k in 0..RUN {
        let along = k as i32 as f32;
        let nearness = 1.0 / (start[2] + along * step[2]);
        let x = reflect(hold((start[0] + along * step[0]) * nearness, across), width);
        let y = reflect(hold((start[1] + along * step[1]) * nearness, down), height);
        taps.offset[k] = (y >> 8).wrapping_mul(3 * width).wrapping_add(3 * (x >> 8));
        taps.right[k] = x & 255;
        taps.down[k] = y & 255;
    }
    taps
}

/// Folds any position into an axis of `pixels`, in 256ths of a pixel, short of the last one.
#[inline(always)]
fn reflect(position: f32, pixels: u32) -> u32 {
    // Adding this leaves a number rounded in the low bits. `round` and `as` vectorise worse.
    const ROUND: f32 = (3 << 22) as f32;
    let period = 2.0 * (pixels - 1) as f32;
    let periods = (position * (1.0 / period) + ROUND) - ROUND;
    let folded = (position - periods * period).abs();
    let fixed = (folded * 256.0 + ROUND).to_bits();
    fixed.wrapping_sub(ROUND.to_bits()).min(256 * (pixels - 1) - 1)
}

/// The upper and the lower pairs of pixels, each in a word's low six bytes.
#[inline(always)]
fn gather(padded: &[u8], stride: usize, taps: &Taps) -> [[u64; RUN]; 2] {
    let rows = [&padded[..padded.len() - stride], &padded[stride..]];
    let mut pairs = [[0; RUN]; 2];
    for (k, &offset) in taps.offset.iter().enumerate() {
        for (pairs, row) in pairs.iter_mut().zip(rows) {
            let word = &row[offset as usize..offset as usize + 8];
            pairs[k] = u64::from_le(bytemuck::pod_read_unaligned(word));
        }
    }
    pairs
}

#[inline(always)]
fn blend(pairs: &[[u64; RUN]; 2], taps: &Taps) -> [u32; RUN] {
    let mut colours = [0; RUN];
    for (k, colour) in colours.iter_mut().enumerate() {
        // Red and blue share a word, with room to be multiplied; green has one to itself.
        for shift in [0, 8] {
            let across = |pair: u64| {
                let channels = |pixel: u64| (pixel as u32 >> shift) & EVEN_BYTES;
                mix(channels(pair), channels(pair >> 24), taps.right[k])
            };
            *colour |= mix(across(pairs[0][k]), across(pairs[1][k]), taps.down[k]) << shift;
        }
    }
    colours
}

const EVEN_BYTES: u32 = 0x00FF_00FF;

/// Two channels at once, moved from `from` towards `to` by `weight` out of 256.
#[inline(always)]
fn mix(from: u32, to: u32, weight: u32) -> u32 {
    let change = to.wrapping_sub(from).wrapping_mul(weight);
    (((from << 8) | 0x0080_0080).wrapping_add(change) >> 8) & EVEN_BYTES
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::{Purpose, generator};

    fn plain_sample(image: &RgbImage, position: [f64; 2], channel: usize) -> f64 {
        let neighbours = |position: f64, pixels: u32| {
            let last = f64::from(pixels - 1);
            let folded = last - ((position - 0.5).rem_euclid(2.0 * last) - last).abs();
            let first = folded as u32;
            let weight = folded.fract();
            [(first, 1.0 - weight), ((first + 1).min(pixels - 1), weight)]
        };
        let mut sum = 0.0;
        for (x, x_weight) in neighbours(position[0], image.width()) {
            for (y, y_weight) in neighbours(position[1], image.height()) {
                sum += x_weight * y_weight * f64::from(image[(x, y)][channel]);
            }
        }
        sum
    }

    #[test]
    fn matches_plain_bilinear_sampling_with_reflection() {
        for seed in 0..100 {
            let random = &mut generator(seed, Purpose::Demo, [0, 0]);
            let width = random.random_range(2..50);
            let height = random.random_range(2..50);
            let image = RgbImage::from_fn(width, height, |_, _| image::Rgb(random.random()));
            let columns = random.random_range(1..80);
            let rows = random.random_range(1..20);
            let mut within = |limit: f64| random.random_range(-limit..limit);
            let matrix = Matrix([
                [within(2.0), within(2.0), within(100.0)],
                [within(2.0), within(2.0), within(100.0)],
                [within(0.004), within(0.004), 1.0],
            ]);
            let mut out = RgbImage::new(columns, rows);
            bilinear(&image, matrix, Beyond::Reflection, columns as usize, &mut out);
            for (x, y, pixel) in out.enumerate_pixels() {
                let position = matrix.apply([x, y].map(|index| f64::from(index) + 0.5));
                for channel in 0..3 {
                    let error = f64::from(pixel[channel]) - plain_sample(&image, position, channel);
                    assert!(error.abs() <= 2.0, "seed {seed}, ({x}, {y}): {error}");
                }
            }
        }
    }

    #[test]
    fn an_edge_is_repeated_where_a_reflection_would_turn_back() {
        let image = RgbImage::from_fn(3, 2, |x, _| image::Rgb([100 * x as u8; 3]));
        let levels = |beyond| {
            let mut out = RgbImage::new(7, 1);
            bilinear(&image, Matrix::stretch([1.0; 2], [-2.0, 0.0]), beyond, 7, &mut out);
            Vec::from_iter(out.pixels().map(|pixel| pixel[0]))
        };
        assert_eq!(levels(Beyond::Edge), [0, 0, 0, 100, 200, 200, 200]);
        assert_eq!(levels(Beyond::Reflection), [200, 100, 0, 100, 200, 100, 0]);
    }

    #[test]
    fn a_horizon_inside_the_sample_reads_only_the_image() {
        let image = RgbImage::from_pixel(5, 4, image::Rgb([7, 8, 9]));
        let matrix = Matrix([[1e9, 0.0, 0.0], [0.0, 0.0, 0.0], [1.0, 0.0, -3.5]]);
        let mut out = RgbImage::new(8, 2);
        bilinear(&image, matrix, Beyond::Reflection, 8, &mut out);
        assert!(out.pixels().all(|pixel| pixel.0 == [7, 8, 9]));
    }
}
