//! The limits on an image, and words for a file that cannot be decoded.

use std::fmt::Display;
use std::io;

use anyhow::{Result, anyhow, ensure};

use crate::size::Size;

const MAX_SIDE: usize = 65_535;
pub(super) const MAX_MEGAPIXELS: u64 = 256;
pub(super) const TRUNCATED: &str = "the file is truncated: it ends before the picture does";

pub(super) fn check_size(Size { height, width }: Size) -> Result<()> {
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

pub(super) fn unsupported(detail: impl Display) -> anyhow::Error {
    anyhow!("this variant of the format cannot be read: convert it to PNG ({detail})")
}

pub(super) fn damaged(detail: impl Display) -> anyhow::Error {
    anyhow!("the file is damaged or truncated: {detail}")
}

pub(super) fn explain_io(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => anyhow!("the file is missing"),
        io::ErrorKind::UnexpectedEof => anyhow!(TRUNCATED),
        io::ErrorKind::InvalidData => damaged(error),
        _ => anyhow!("the file cannot be read: {error}"),
    }
}
