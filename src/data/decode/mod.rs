//! From an image file to the picture that a viewer shows: upright, 8-bit RGB, on white.
//!
//! The format is told by the content. An error is the cause alone, for the caller to name the file.

mod common;
mod dicom;
mod format;
mod heic;
mod jpeg;
mod orientation;
mod panics;
mod raster;
mod room;
#[cfg(test)]
mod tests;
mod tiff;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageFormat, RgbImage};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::files::{RAW_EXTENSIONS, has_extension};
use super::geometry::Rect;
use super::range::{FLAT, Levels, Range};
use super::resample;
use crate::size::Size;
use format::Format;
pub(super) use format::{SIGNATURE_BYTES, is_image};

const MAX_SIDE: usize = 65_535;
const MAX_MEGAPIXELS: u64 = 256;
/// The least that a picture is decoded at for its sketch.
pub(super) const SKETCH_SOURCE: Size = Size { height: 24, width: 24 };
const TRUNCATED: &str = "the file is truncated: it ends before the picture does";

/// What is known about an image once it has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageInfo {
    /// Of the upright image, as is `height`.
    pub width: u32,
    pub height: u32,
    /// Equal for copies of an image, also where their metadata differ.
    pub digest: u128,
    /// Only an image of more than 8 bits has these.
    pub levels: Option<Levels>,
}

/// How a deep image is brought to 8 bits.
#[derive(Clone, Copy)]
pub(super) enum Contrast {
    /// By that range, or else as a viewer would show it.
    Stated(Option<Range>),
    /// So that it can be told from other images before the data set's range is known.
    Own,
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

    /// Whether no colour varies by more than noise does.
    pub fn is_blank(&self) -> bool {
        let pixels = self.pixels.as_chunks::<3>().0;
        let [mut least, mut most] = [pixels[0]; 2];
        pixels.iter().all(|pixel| {
            (0..3).all(|colour| {
                least[colour] = least[colour].min(pixel[colour]);
                most[colour] = most[colour].max(pixel[colour]);
                most[colour] - least[colour] <= FLAT
            })
        })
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
pub fn thumbnail(path: &Path, side: usize, range: Option<Range>) -> Result<(ImageInfo, RgbImage)> {
    let fitted = |full: Size| {
        let longest = full.width.max(full.height).max(side);
        let shrunk = |length: usize| (length * side).div_ceil(longest);
        Size::new(shrunk(full.height), shrunk(full.width))
    };
    let (info, picture) = decode_at_least(path, range, fitted)?;
    Ok((info, resample::resized(&picture, fitted(info.size()))?.pixels))
}

/// The image at `path`, reduced where that saves time, but not below what `needed` returns for
/// its full upright size.
pub(super) fn decode_at_least(
    path: &Path,
    range: Option<Range>,
    needed: impl FnOnce(Size) -> Size,
) -> Result<(ImageInfo, Picture)> {
    decode(path, Contrast::Stated(range), needed).map(|decoded| (decoded.info, decoded.picture))
}

pub(super) struct Decoded {
    pub info: ImageInfo,
    pub picture: Picture,
    /// Whether asking for [`SKETCH_SOURCE`] would have given this very picture.
    pub suits_sketch: bool,
    /// What the file holds that the picture does not show.
    pub remarks: Vec<String>,
}

impl Decoded {
    fn of(image: DynamicImage, orientation: Orientation) -> Self {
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

/// As [`decode_at_least`].
pub(super) fn decode(
    path: &Path,
    contrast: Contrast,
    needed: impl FnOnce(Size) -> Size,
) -> Result<Decoded> {
    // Opening a pipe would wait for its writer, and an image is read more than once.
    ensure!(
        fs::metadata(path).map_err(explain_io)?.is_file(),
        "it is a pipe, a device or a folder, and no file"
    );
    ensure!(
        !has_extension(path, RAW_EXTENSIONS),
        "a camera's raw files cannot be read: export it as JPEG or TIFF"
    );
    let mut file = BufReader::new(File::open(path).map_err(explain_io)?);
    let whole = |mut file: BufReader<File>| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(explain_io).map(|_| bytes)
    };
    match format::recognise(file.fill_buf().map_err(explain_io)?)? {
        Format::Common(ImageFormat::Jpeg) => jpeg::decode(whole(file)?, needed),
        Format::Common(ImageFormat::Tiff) => tiff::decode(file, contrast),
        Format::Common(ImageFormat::Png) => {
            let turn = orientation::of_png(&mut file);
            file.rewind().map_err(explain_io)?;
            common::decode(file, ImageFormat::Png, turn, contrast)
        }
        Format::Common(format) => common::decode(file, format, None, contrast),
        Format::Heic => heic::decode(&whole(file)?),
        Format::Dicom => dicom::decode(path, contrast),
    }
}

fn check_size(Size { height, width }: Size) -> Result<()> {
    let pixels = width as u64 * height as u64;
    ensure!(pixels > 0, "the image has no pixels");
    ensure!(
        pixels <= MAX_MEGAPIXELS * 1_000_000,
        "the image is {width} by {height} pixels, over the limit of {MAX_MEGAPIXELS} megapixels"
    );
    ensure!(
        width.max(height) <= MAX_SIDE,
        "the image is {width} by {height} pixels, over the limit of {MAX_SIDE} for a side"
    );
    Ok(())
}

/// With whether it has an alpha that is nowhere opaque.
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

fn is_sideways(orientation: Orientation) -> bool {
    use Orientation::*;
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

fn as_size((width, height): (u32, u32)) -> Size {
    Size::new(height as usize, width as usize)
}

fn unsupported(detail: impl Display) -> anyhow::Error {
    anyhow!("this variant of the format cannot be read: convert it to PNG ({detail})")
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
