//! HEIC, which phones write. The container's own boxes turn it upright, and the format says to
//! ignore the orientation in EXIF.
//!
//! The decoder's steps are called one by one, because its `decode` takes a file that does not
//! describe its colours for video of limited range. An iPhone's photo is such a file, and would
//! lose its shadows and highlights.

use anyhow::{Context as _, Result, anyhow};
use heic_rs::context::Context;
use heic_rs::hevc::{self, Frame};
use heic_rs::{Error, MatrixCoefficients, Nclx, PixelLayout, Range, color, grid, transform};
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};

use super::faults::{MAX_MEGAPIXELS, check_size};
use super::{Decoded, room};
use crate::data::picture::as_size;

const MAX_PIXELS: u64 = MAX_MEGAPIXELS * 1_000_000;
/// This covers the tiles, the picture that they are joined into, and its turned copy.
const BYTES_A_PIXEL: u64 = 20;

pub fn decode(file: &[u8]) -> Result<Decoded> {
    let info = heic_rs::probe(file).map_err(explain)?;
    let size = as_size((info.coded_width, info.coded_height));
    check_size(size)?;
    let _room = room::reserve(size, BYTES_A_PIXEL * size.area() as u64)?;
    let heic_rs::Image { data, width, height, layout } = picture(file).map_err(explain)?;
    let image = match layout.has_alpha() {
        true => ImageBuffer::from_raw(width, height, data).map(DynamicImage::ImageRgba8),
        false => ImageBuffer::from_raw(width, height, data).map(DynamicImage::ImageRgb8),
    };
    Ok(Decoded::of(image.context("this HEIC file lacks pixels")?, Orientation::NoTransforms))
}

fn picture(file: &[u8]) -> Result<heic_rs::Image, Error> {
    let context = Context::open(file)?;
    let primary = context.meta.primary;
    let properties = context.props(primary)?;
    let as_jpeg = Nclx { matrix: MatrixCoefficients::Bt601, range: Range::Full, ..Nclx::default() };
    let first_tile = context.grid(primary)?.and_then(|(_, tiles)| tiles.first().copied());
    let of_tile = first_tile.and_then(|tile| context.props(tile).ok()?.nclx);
    let colours = properties.nclx.or(of_tile).unwrap_or(as_jpeg);

    let alpha = context.alpha_item(primary)?.map(|item| joined(&context, item)).transpose()?;
    let layout = if alpha.is_some() { PixelLayout::Rgba8 } else { PixelLayout::Rgb8 };
    let frame = joined(&context, primary)?;
    let image = color::convert(&frame, alpha.as_ref(), colours, layout, MAX_PIXELS, None)?;
    transform::apply_all(image, &properties.transforms)
}

/// An item's picture, which may be a grid of tiles.
fn joined(context: &Context, item: u32) -> Result<Frame, Error> {
    let Some((grid, tiles)) = context.grid(item)? else { return coded(context, item) };
    let tiles = tiles.into_iter().map(|tile| coded(context, tile));
    grid::compose(&grid, &tiles.collect::<Result<Vec<_>, _>>()?, MAX_PIXELS)
}

fn coded(context: &Context, item: u32) -> Result<Frame, Error> {
    let settings = context.props(item)?.hvcc.ok_or(Error::MissingBox("hvcC"))?;
    let data = context.item_data(item)?;
    let frame = hevc::decode_still(&settings.parameter_sets(), &settings.split_nals(&data)?)?;
    frame.validate().map(|()| frame)
}

fn explain(error: Error) -> anyhow::Error {
    anyhow!("this HEIC file is damaged, truncated or of a kind that cannot be read: {error}")
}
