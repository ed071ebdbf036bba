//! The formats that `image` reads: PNG, WebP, BMP, GIF, PNM and plain TIFF.

use std::fs::File;
use std::io::BufReader;

use anyhow::Result;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::faults::{MAX_MEGAPIXELS, check_size, damaged, explain_io, unsupported};
use super::raster::{Alpha, Depth, Raster};
use super::{Contrast, Decoded, orientation, room};
use crate::data::picture::{as_size, is_sideways};

/// `turn` is the orientation, if the caller has found one.
pub fn decode(
    file: BufReader<File>,
    format: ImageFormat,
    turn: Option<Orientation>,
    contrast: Contrast,
) -> Result<Decoded> {
    let mut reader = ImageReader::with_format(file, format);
    let mut limits = Limits::default();
    // Room for the largest image, in four channels of 16 bits.
    limits.max_alloc = Some(MAX_MEGAPIXELS * 1_000_000 * 8);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(explain)?;
    let size = as_size(decoder.dimensions());
    check_size(size)?;
    let orientation = turn.unwrap_or_else(|| {
        let [exif, xmp] =
            [decoder.exif_metadata(), decoder.xmp_metadata()].map(|it| it.ok().flatten());
        orientation::of(exif.as_deref(), xmp.as_deref())
    });
    let _room = room::reserve(size, peak_bytes(&decoder, format, orientation))?;
    let image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    let Some(words) = image.as_flat_samples_u16() else {
        return Ok(Decoded::of(image, orientation));
    };
    let colour = image.color();
    let bands = usize::from(image.color().channel_count());
    let raster = Raster {
        size,
        colours: if colour.has_color() { 3 } else { 1 },
        alpha: if colour.has_alpha() { Alpha::Straight } else { Alpha::None },
        depth: Depth::Word,
        sample: &|pixel, band| words.samples[pixel * bands + band].into(),
    };
    Ok(raster.decode(orientation, contrast))
}

/// The most memory that a picture takes on its way to upright RGB.
fn peak_bytes(decoder: &impl ImageDecoder, format: ImageFormat, orientation: Orientation) -> u64 {
    let pixels = as_size(decoder.dimensions()).area() as u64;
    let converted = match decoder.color_type() {
        ColorType::L16 | ColorType::La16 | ColorType::Rgb16 | ColorType::Rgba16 => 10,
        ColorType::Rgb8 if !is_sideways(orientation) => 0,
        ColorType::Rgba8 => 3,
        colour if colour.has_alpha() => 7,
        _ if is_sideways(orientation) => 6,
        _ => 3,
    };
    // The other decoders fill a buffer of their own first.
    let buffers = if matches!(format, ImageFormat::Png | ImageFormat::Bmp) { 1 } else { 2 };
    buffers * decoder.total_bytes() + converted * pixels
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) => explain_io(error),
        ImageError::Unsupported(error) => unsupported(error),
        error => damaged(error),
    }
}
