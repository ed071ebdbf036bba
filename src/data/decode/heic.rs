//! HEIC, which phones write. The decoder turns it upright by the container's own boxes, and the
//! format says to ignore the orientation in EXIF.

use anyhow::{Context, Result, anyhow};
use heic_rs::{DecodeOptions, PixelLayout};
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};

use super::{Decoded, as_size, check_size, room};

/// For the tiles, the picture that they are joined into, and its turned copy.
const BYTES_A_PIXEL: u64 = 16;

pub fn decode(file: &[u8]) -> Result<Decoded> {
    let explain = |error| {
        anyhow!("this HEIC file is damaged, truncated or of a kind that cannot be read: {error}")
    };
    let info = heic_rs::probe(file).map_err(explain)?;
    let size = as_size((info.width, info.height));
    check_size(size)?;
    let _room = room::reserve(size, BYTES_A_PIXEL * size.area() as u64)?;
    let layout = if info.has_alpha { PixelLayout::Rgba8 } else { PixelLayout::Rgb8 };
    let heic_rs::Image { data, width, height, .. } =
        heic_rs::decode(file, &DecodeOptions::default().with_layout(layout)).map_err(explain)?;
    let image = match info.has_alpha {
        true => ImageBuffer::from_raw(width, height, data).map(DynamicImage::ImageRgba8),
        false => ImageBuffer::from_raw(width, height, data).map(DynamicImage::ImageRgb8),
    };
    Ok(Decoded::of(image.context("this HEIC file lacks pixels")?, Orientation::NoTransforms))
}
