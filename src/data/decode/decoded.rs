//! What every format's decoder is asked for, and what it gives.

use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::data::picture::{Picture, as_size};
use crate::data::range::{Levels, Range};
use crate::size::Size;

/// A picture is decoded at no less than this size for its sketch.
pub const SKETCH_SOURCE: Size = Size { height: 24, width: 24 };

/// What is known about an image once it has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageInfo {
    /// The width and the height are those of the upright image.
    pub width: u32,
    pub height: u32,
    /// Copies of an image have the same digest, even if their metadata differ.
    pub digest: u128,
    /// Only an image of more than 8 bits has these.
    pub levels: Option<Levels>,
}

impl ImageInfo {
    pub fn size(&self) -> Size {
        as_size((self.width, self.height))
    }
}

/// How a deep image is brought to 8 bits.
#[derive(Clone, Copy)]
pub enum Contrast {
    /// It is scaled by this range or, without one, as a viewer would show it.
    Stated(Option<Range>),
    /// It is scaled by its own levels, so that it can be told from other images before the data
    /// set's range is known.
    Own,
}

pub struct Decoded {
    pub info: ImageInfo,
    pub picture: Picture,
    /// Whether asking for [`SKETCH_SOURCE`] would have given this very picture.
    pub suits_sketch: bool,
    /// What the file holds that the picture does not show.
    pub remarks: Vec<String>,
}

impl Decoded {
    pub(super) fn of(image: DynamicImage, orientation: Orientation) -> Self {
        let (pixels, is_translucent) = on_white(image);
        let picture = Picture::new(pixels).oriented(orientation);
        let (width, height) = picture.pixels.dimensions();
        let digest = xxh3_128_with_seed(&picture.pixels, width.into());
        let remark = "its alpha is nowhere opaque and may be a band of data; it is used as transparency, on white";
        Self {
            info: ImageInfo { width, height, digest, levels: None },
            picture,
            suits_sketch: true,
            remarks: Vec::from_iter(is_translucent.then(|| remark.into())),
        }
    }
}

/// Lays the image over white. The flag says whether its alpha channel is nowhere opaque.
fn on_white(image: DynamicImage) -> (RgbImage, bool) {
    if !image.color().has_alpha() {
        return (image.into_rgb8(), false);
    }
    let image = image.into_rgba8();
    let mut opaque = RgbImage::new(image.width(), image.height());
    for (out, pixel) in opaque.pixels_mut().zip(image.pixels()) {
        let [red, green, blue, alpha] = pixel.0.map(u32::from);
        out.0 = [red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8);
    }
    (opaque, image.pixels().all(|pixel| pixel[3] < u8::MAX))
}
