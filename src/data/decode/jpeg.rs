//! JPEG, through the decoder that `image` uses too. Calling it directly gives two things that
//! `image` does not: an error instead of grey for missing data, and decoding at a reduced size.

use anyhow::{Context, Result, anyhow};
use image::RgbImage;
use xxhash_rust::xxh3::xxh3_128_with_seed;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::faults::{TRUNCATED, check_size, damaged};
use super::{Decoded, ImageInfo, SKETCH_SOURCE, orientation, room};
use crate::data::geometry::Rect;
use crate::data::picture::{Picture, as_size, is_sideways};
use crate::size::Size;

const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];

pub fn decode(mut bytes: Vec<u8>, needed: impl FnOnce(Size) -> Size) -> Result<Decoded> {
    // An unfinished download may be filled up with zeros, which would decode as a pattern.
    let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    bytes.truncate(length);
    bytes.extend(END_OF_IMAGE);
    let file = &bytes[..length];
    let closed_file = &bytes[..];

    let header = open(file)?;
    let coded = header.info().context("the JPEG has no frame header")?;
    let stored = as_size((coded.width.into(), coded.height.into()));
    check_size(stored)?;
    let [exif, xmp] = [header.exif(), header.xmp()].map(|bytes| bytes.map(|it| &it[..]));
    let orientation = orientation::of(exif, xmp);
    let turn = |size: Size| match is_sideways(orientation) {
        true => Size::new(size.width, size.height),
        false => size,
    };
    let upright = turn(stored);

    // Some writers leave out the end marker. After a single scan that loses nothing, but of
    // several scans only the marker shows that none is missing.
    let decoder = match header.buffers_all_coefficients() {
        Some(false) => open(closed_file)?,
        _ => header,
    };
    let scale = least_scale(&decoder, turn(needed(upright)));
    let suits_sketch = divisor(scale) == divisor(least_scale(&decoder, SKETCH_SOURCE));
    // The peak holds any 16-bit coefficients that are kept between scans, and the pixels both
    // before and after turning them.
    let coefficients = if decoder.buffers_all_coefficients() == Some(false) { 0 } else { 2 };
    let pixels = stored.area() as u64;
    let bytes =
        coefficients * u64::from(coded.components) * pixels + 6 * pixels / divisor(scale).pow(2);
    let _room = room::reserve(upright, bytes)?;
    let picture = read_pixels(decoder, stored, scale)?;
    let info = ImageInfo {
        width: upright.width as u32,
        height: upright.height as u32,
        digest: xxh3_128_with_seed(after_metadata(file), orientation.to_exif().into()),
        levels: None,
    };
    Ok(Decoded { info, picture: picture.oriented(orientation), suits_sketch, remarks: Vec::new() })
}

/// Reads the headers, forgiving stray bytes between them as viewers do.
fn open(file: &[u8]) -> Result<JpegDecoder<ZCursor<&[u8]>>> {
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(explain)?;
    Ok(decoder)
}

/// Returns `None` if the image must be decoded at its full size.
fn least_scale(decoder: &JpegDecoder<ZCursor<&[u8]>>, needed: Size) -> Option<JpegScale> {
    [JpegScale::Eighth, JpegScale::Quarter, JpegScale::Half].into_iter().find(|&scale| {
        decoder
            .scaled_dimensions(scale)
            .is_some_and(|(width, height)| width >= needed.width && height >= needed.height)
    })
}

fn divisor(scale: Option<JpegScale>) -> u64 {
    scale.map_or(1, JpegScale::denominator) as u64
}

fn read_pixels(
    mut decoder: JpegDecoder<ZCursor<&[u8]>>,
    stored: Size,
    scale: Option<JpegScale>,
) -> Result<Picture> {
    decoder.set_options(decoder.options().set_strict_mode(true).jpeg_set_scale(scale));
    let pixels = decoder.decode().map_err(explain)?;
    let pixels = decoder
        .output_dimensions()
        .and_then(|(width, height)| RgbImage::from_raw(width as u32, height as u32, pixels))
        .context("this kind of JPEG cannot be read")?;
    let divisor = divisor(scale) as f64;
    let mut area = Rect::covering(stored);
    area.width /= divisor;
    area.height /= divisor;
    Ok(Picture { pixels, area })
}

/// The file without its leading application segments and comments.
fn after_metadata(file: &[u8]) -> &[u8] {
    let mut rest = file.get(2..).unwrap_or_default();
    while let [0xFF, 0xE0..=0xEF | 0xFE, high, low, ..] = *rest {
        let length = usize::from(u16::from_be_bytes([high, low]));
        rest = rest.get(2 + length..).unwrap_or_default();
    }
    rest
}

fn explain(error: DecodeErrors) -> anyhow::Error {
    match error {
        error if error.is_recoverable_eof() => anyhow!(TRUNCATED),
        DecodeErrors::Unsupported(kind) => anyhow!("this kind of JPEG cannot be read: {kind:?}"),
        error => damaged(error),
    }
}
