//! From an image file to the picture that a viewer shows: upright, 8-bit RGB, on white.
//!
//! The format is told by the content. An error is the cause alone, for the caller to name the file.

mod common;
mod decoded;
mod dicom;
mod faults;
mod heic;
mod jpeg;
mod orientation;
mod panics;
mod raster;
mod room;
#[cfg(test)]
mod tests;
mod tiff;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Result, ensure};
use image::{ImageFormat, RgbImage};

use super::files::{RAW_EXTENSIONS, has_extension};
use super::format::{self, Format};
use super::picture::Picture;
use super::range::Range;
use super::resample;
use crate::size::Size;
pub use decoded::ImageInfo;
pub(super) use decoded::{Contrast, Decoded, SKETCH_SOURCE};
use faults::explain_io;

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

/// This is [`decode_at_least`] with a choice of contrast, and with all that the decoder found.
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
