//! From an image file to the picture that a viewer shows: upright, 8-bit RGB, on white.
//!
//! The format is told by the content. An error is the cause alone, for the caller to name the file.

mod jpeg;
mod room;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use image::metadata::Orientation;
use image::{
    ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage,
};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::geometry::Rect;
use super::resample;
use crate::kernels::Size;

const MAX_MEGAPIXELS: u64 = 256;
/// The least that a picture is decoded at for its sketch.
pub(super) const SKETCH_SOURCE: Size = Size { height: 24, width: 24 };
const TRUNCATED: &str = "the file is truncated: it ends before the picture does";

/// What is known about an image once it has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageInfo {
    /// Of the upright image, as is `height`.
    pub width: u32,
    pub height: u32,
    /// Equal for copies of an image, also where their metadata differ.
    pub digest: u128,
}

impl ImageInfo {
    pub fn size(&self) -> Size {
        as_size((self.width, self.height))
    }
}

/// An upright image at some scale.
pub(super) struct Picture {
    pub pixels: RgbImage,
    /// The part of `pixels` that the image covers. A reduced JPEG is rounded up to whole pixels,
    /// so this may fall short of an edge by a fraction of one.
    pub area: Rect,
}

impl Picture {
    pub fn new(pixels: RgbImage) -> Picture {
        let area = Rect::covering(as_size(pixels.dimensions()));
        Picture { pixels, area }
    }

    pub fn blank(size: Size) -> Picture {
        Picture::new(RgbImage::new(size.width as u32, size.height as u32))
    }

    pub fn size(&self) -> Size {
        as_size(self.pixels.dimensions())
    }

    fn oriented(self, orientation: Orientation) -> Picture {
        use Orientation::*;
        let mut image = DynamicImage::from(self.pixels);
        image.apply_orientation(orientation);
        let pixels = image.into_rgb8();
        let mut area = self.area;
        if is_sideways(orientation) {
            (area.width, area.height) = (area.height, area.width);
        }
        if let FlipHorizontal | Rotate90 | Rotate180 | Rotate270FlipH = orientation {
            area.x = f64::from(pixels.width()) - area.width;
        }
        if let FlipVertical | Rotate270 | Rotate180 | Rotate270FlipH = orientation {
            area.y = f64::from(pixels.height()) - area.height;
        }
        Picture { pixels, area }
    }
}

/// The image at `path`, with no side longer than `side`.
pub fn thumbnail(path: &Path, side: usize) -> Result<(ImageInfo, RgbImage)> {
    let fitted = |full: Size| {
        let longest = full.width.max(full.height).max(side);
        let shrunk = |length: usize| (length * side).div_ceil(longest);
        Size::new(shrunk(full.height), shrunk(full.width))
    };
    let (info, picture) = decode_at_least(path, fitted)?;
    Ok((info, resample::resized(&picture, fitted(info.size()))?.pixels))
}

/// The image at `path`, reduced where that saves time, but not below what `needed` returns for
/// its full upright size.
pub(super) fn decode_at_least(
    path: &Path,
    needed: impl FnOnce(Size) -> Size,
) -> Result<(ImageInfo, Picture)> {
    decode(path, needed).map(|decoded| (decoded.info, decoded.picture))
}

pub(super) struct Decoded {
    pub info: ImageInfo,
    pub picture: Picture,
    /// Whether asking for [`SKETCH_SOURCE`] would have given this very picture.
    pub suits_sketch: bool,
}

/// As [`decode_at_least`].
pub(super) fn decode(path: &Path, needed: impl FnOnce(Size) -> Size) -> Result<Decoded> {
    let mut file = BufReader::new(File::open(path).map_err(explain_io)?);
    let format = recognise(file.fill_buf().map_err(explain_io)?)?;
    if format == ImageFormat::Jpeg {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(explain_io)?;
        return jpeg::decode(bytes, needed);
    }

    let mut reader = ImageReader::with_format(file, format);
    let mut limits = Limits::default();
    // Room for the largest image, in four channels of 16 bits.
    limits.max_alloc = Some(MAX_MEGAPIXELS * 1_000_000 * 8);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(explain)?;
    let size = as_size(decoder.dimensions());
    check_size(size)?;
    let orientation = orientation(&mut decoder);
    let _room = room::reserve(size, peak_bytes(&decoder, format, orientation))?;
    let image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    let picture = Picture::new(on_white(image)).oriented(orientation);
    let (width, height) = picture.pixels.dimensions();
    let digest = xxh3_128_with_seed(&picture.pixels, width.into());
    let info = ImageInfo { width, height, digest };
    Ok(Decoded { info, picture, suits_sketch: true })
}

/// The most memory that a picture takes on its way to upright RGB.
fn peak_bytes(decoder: &impl ImageDecoder, format: ImageFormat, orientation: Orientation) -> u64 {
    let pixels = as_size(decoder.dimensions()).area() as u64;
    let converted = match decoder.color_type() {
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

fn recognise(start: &[u8]) -> Result<ImageFormat> {
    const READABLE: &str = "JPEG, PNG, WebP, BMP, TIFF or GIF";
    ensure!(!start.is_empty(), "the file is empty");
    match (image::guess_format(start), start.get(4..12)) {
        (Ok(format), _) if format.reading_enabled() => Ok(format),
        (Ok(ImageFormat::Avif), _) | (_, Some(b"ftypavif" | b"ftypavis")) => {
            bail!("AVIF images cannot be read: convert it to {READABLE}")
        }
        (_, Some([b'f', b't', b'y', b'p', b'h', b'e', ..] | b"ftypmif1" | b"ftypmsf1")) => {
            bail!("HEIC images cannot be read: convert it to {READABLE}")
        }
        _ => bail!("the content is not a {READABLE} image"),
    }
}

fn check_size(Size { height, width }: Size) -> Result<()> {
    let pixels = width as u64 * height as u64;
    ensure!(pixels > 0, "the image has no pixels");
    ensure!(
        pixels <= MAX_MEGAPIXELS * 1_000_000,
        "the image is {width} by {height} pixels, over the limit of {MAX_MEGAPIXELS} megapixels"
    );
    Ok(())
}

/// Broken metadata are no error, since a viewer shows the image all the same.
fn orientation(decoder: &mut impl ImageDecoder) -> Orientation {
    // Many WebP writers keep the prefix that belongs to JPEG, and `image` does not expect it.
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    match exif.strip_prefix(b"Exif\0\0") {
        Some(exif) => Orientation::from_exif_chunk(exif),
        None => decoder.orientation().ok(),
    }
    .unwrap_or(Orientation::NoTransforms)
}

fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    let mut opaque = RgbImage::new(image.width(), image.height());
    for (out, pixel) in opaque.pixels_mut().zip(image.pixels()) {
        let [red, green, blue, alpha] = pixel.0.map(u32::from);
        out.0 = [red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8);
    }
    opaque
}

fn is_sideways(orientation: Orientation) -> bool {
    use Orientation::*;
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

fn as_size((width, height): (u32, u32)) -> Size {
    Size::new(height as usize, width as usize)
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) => explain_io(error),
        ImageError::Unsupported(error) => {
            anyhow!("this variant of the format cannot be read: convert it to PNG ({error})")
        }
        error => damaged(error),
    }
}

fn damaged(detail: impl Display) -> anyhow::Error {
    anyhow!("the file is damaged or truncated: {detail}")
}

fn explain_io(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => anyhow!("the file is missing"),
        io::ErrorKind::UnexpectedEof => anyhow!(TRUNCATED),
        io::ErrorKind::InvalidData => damaged(error),
        _ => anyhow!("the file cannot be read: {error}"),
    }
}
