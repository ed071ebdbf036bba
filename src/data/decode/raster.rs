//! Samples of any depth and in any order, on their way to 8 bits.

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};
use xxhash_rust::xxh3::Xxh3;

use super::{Contrast, Decoded};
use crate::data::range::{Levels, Range};
use crate::size::Size;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Byte,
    /// Samples are unsigned 16-bit integers.
    Word,
    Float,
    /// Samples are of another kind, such as signed integers or a scanner's calibrated values.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Alpha {
    None,
    Straight,
    Premultiplied,
}

pub struct Raster<'a> {
    pub size: Size,
    /// There are 1 or 3 colour bands. Any alpha is the band after them.
    pub colours: usize,
    pub alpha: Alpha,
    pub depth: Depth,
    /// Returns the sample at a pixel's index and a band.
    pub sample: &'a dyn Fn(usize, usize) -> f64,
}

impl Raster<'_> {
    pub fn decode(&self, orientation: Orientation, contrast: Contrast) -> Decoded {
        let shown = |range| Decoded::of(self.bytes(range), orientation);
        if self.depth == Depth::Byte {
            return shown(Range::BYTE);
        }
        let levels = self.levels();
        let usual = levels.of_format.unwrap_or(levels.own_range());
        let range = match contrast {
            Contrast::Own if levels.is_dim() => levels.own_range(),
            Contrast::Own => usual,
            Contrast::Stated(range) => range.unwrap_or(usual),
        };
        let mut decoded = shown(range);
        decoded.info.levels = Some(levels);
        // No range may change a digest, since the split comes first and the range follows from it.
        if levels.is_dim() {
            decoded.info.digest = self.digest(orientation);
        } else if range != usual {
            decoded.info.digest = shown(usual).info.digest;
        }
        decoded
    }

    fn samples(&self, step: usize) -> impl Iterator<Item = f64> {
        let pixels = (0..self.size.area()).step_by(step);
        pixels.flat_map(move |pixel| (0..self.colours).map(move |band| (self.sample)(pixel, band)))
    }

    fn levels(&self) -> Levels {
        /// About this many pixels are sampled.
        const PIXELS: usize = 1 << 18;
        /// One sample in this many, and at least two, may be a hot or a dead pixel.
        const ONE_IN: usize = 10_000;
        // An odd step keeps the samples from all falling in one column.
        let step = self.size.area().div_ceil(PIXELS) | 1;
        let mut samples: Vec<_> = self.samples(step).filter(|it| it.is_finite()).collect();
        if samples.is_empty() {
            samples.push(0.0);
        }
        let last = samples.len() - 1;
        let mut without = |spare: usize| {
            [spare, last - spare].map(|at| *samples.select_nth_unstable_by(at, f64::total_cmp).1)
        };
        let [low, high] = match without((last / ONE_IN).max(2).min(last / 2)) {
            [low, high] if low == high => without(0),
            ends => ends,
        };
        let of_format = match self.depth {
            Depth::Word => Some(Range::WORD),
            // Sharpening and resizing leave some levels a little outside.
            Depth::Float if low > -0.25 && high < 1.25 => Some(Range::UNIT),
            _ => None,
        };
        Levels { low, high, of_format }
    }

    fn digest(&self, orientation: Orientation) -> u128 {
        let mut digest =
            Xxh3::with_seed((self.size.width as u64) << 8 | u64::from(orientation.to_exif()));
        let mut samples = self.samples(1).peekable();
        while samples.peek().is_some() {
            let run: Vec<_> = samples.by_ref().take(4096).flat_map(f64::to_le_bytes).collect();
            digest.update(&run);
        }
        digest.digest128()
    }

    fn bytes(&self, range: Range) -> DynamicImage {
        let opaque = match self.depth {
            Depth::Byte => Range::BYTE,
            Depth::Float => Range::UNIT,
            Depth::Word | Depth::Other => Range::WORD,
        };
        let has_alpha = self.alpha != Alpha::None;
        let mut bytes =
            Vec::with_capacity(self.size.area() * (self.colours + usize::from(has_alpha)));
        for pixel in 0..self.size.area() {
            let alpha = has_alpha.then(|| (self.sample)(pixel, self.colours));
            let gain = match alpha {
                Some(alpha) if self.alpha == Alpha::Premultiplied => opaque.ends()[1] / alpha,
                _ => 1.0,
            };
            bytes.extend(
                (0..self.colours).map(|band| range.byte(gain * (self.sample)(pixel, band))),
            );
            bytes.extend(alpha.map(|alpha| opaque.byte(alpha)));
        }
        let width = self.size.width as u32;
        let height = self.size.height as u32;
        let image = match (self.colours, has_alpha) {
            (1, false) => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLuma8),
            (1, true) => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLumaA8),
            (_, false) => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgb8),
            (_, true) => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgba8),
        };
        image.expect("a byte for each band of each pixel")
    }
}
