//! Telling a file's format by its first bytes.

use anyhow::{Result, bail, ensure};
use image::ImageFormat;

/// DICOM's signature follows a preamble of 128 bytes.
pub const SIGNATURE_BYTES: u64 = 132;

const READABLE: &str = "JPEG, PNG, WebP, BMP, TIFF, GIF, PNM, HEIC or DICOM";

pub enum Format {
    Common(ImageFormat),
    Heic,
    Dicom,
}

/// Whether a file that begins with `start` is an image, even if its format cannot be read.
pub fn is_image(start: &[u8]) -> bool {
    // Plain text may begin as BMP and PNM do.
    let is_text = match start {
        [b'B', b'M', ..] => !start.contains(&0),
        [b'P', _, after, ..] => !after.is_ascii_whitespace(),
        _ => false,
    };
    (recognise(start).is_ok() && !is_text) || unreadable(start).is_some()
}

pub fn recognise(start: &[u8]) -> Result<Format> {
    ensure!(!start.is_empty(), "the file is empty");
    if let Some(name) = unreadable(start) {
        bail!("{name} images cannot be read: convert it to {READABLE}");
    }
    // The preamble of a DICOM file may be a TIFF's header.
    match (start.get(128..132), start.get(4..12), image::guess_format(start)) {
        (Some(b"DICM"), ..) => Ok(Format::Dicom),
        (_, Some([b'f', b't', b'y', b'p', b'h', b'e', ..] | b"ftypmif1" | b"ftypmsf1"), _) => {
            Ok(Format::Heic)
        }
        (.., Ok(format)) if format.reading_enabled() => Ok(Format::Common(format)),
        (_, _, _) if start.starts_with(b"II+\0") || start.starts_with(b"MM\0+") => {
            Ok(Format::Common(ImageFormat::Tiff))
        }
        _ => bail!("the content is not a {READABLE} image"),
    }
}

fn unreadable(start: &[u8]) -> Option<&'static str> {
    match start {
        [_, _, _, _, b'f', b't', b'y', b'p', b'a', b'v', b'i', ..] => Some("AVIF"),
        [0, 0, 0, 12, b'j', b'P', ..] | [0xFF, 0x4F, 0xFF, 0x51, ..] => Some("JPEG 2000"),
        [0, 0, 0, 12, b'J', b'X', b'L', ..] | [0xFF, 0x0A, ..] => Some("JPEG XL"),
        [b'8', b'B', b'P', b'S', ..] => Some("Photoshop"),
        [0x76, 0x2F, 0x31, 0x01, ..] => Some("OpenEXR"),
        _ => None,
    }
}
