//! TIFF. Its pages, its bands and its kinds of sample are read from the decoder that `image` uses
//! too, since `image` knows only the first page of a few kinds.

use std::fs::File;
use std::io::{BufReader, Seek};

use anyhow::{Result, bail, ensure};
use image::ImageFormat;
use image::metadata::Orientation;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::faults::{check_size, damaged, explain_io, unsupported};
use super::raster::{Alpha, Depth, Raster};
use super::{Contrast, Decoded, common, orientation, room};
use crate::data::picture::as_size;

const XMP: Tag = Tag::Unknown(700);
/// The values of `ExtraSamples` for alpha, and that of `SampleFormat` for unsigned numbers.
const PREMULTIPLIED: u16 = 1;
const STRAIGHT: u16 = 2;
const UNSIGNED: u16 = 1;
/// Counting stops at this many pages.
const MOST_PAGES: usize = 1000;

type Tiff<'a> = Decoder<&'a mut BufReader<File>>;

pub fn decode(mut file: BufReader<File>, contrast: Contrast) -> Result<Decoded> {
    let mut limits = Limits::default();
    // The size is checked against the memory that is left instead.
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (usize::MAX, 1 << 31);
    let mut tiff = Decoder::new(&mut file).map_err(explain)?.with_limits(limits);
    let dimensions = tiff.dimensions().map_err(explain)?;
    check_size(as_size(dimensions))?;
    let tagged = first(&mut tiff, Tag::Orientation).and_then(|it| Orientation::from_exif(it as u8));
    let turn = tagged.or_else(|| orientation::of_xmp(&tiff.get_tag_u8_vec(XMP).ok()?));
    let decoded = of_bands(&mut tiff, turn.unwrap_or(Orientation::NoTransforms), contrast)?;

    // A smaller page is a thumbnail, or a level of a pyramid.
    let mut pages = 1;
    for _ in 1..MOST_PAGES {
        if !tiff.more_images() || tiff.next_image().is_err() {
            break;
        }
        pages += usize::from(tiff.dimensions().is_ok_and(|other| other.0 >= dimensions.0));
    }
    let mut decoded = match decoded {
        Some(decoded) => decoded,
        None => {
            file.rewind().map_err(explain_io)?;
            common::decode(file, ImageFormat::Tiff, turn, contrast)?
        }
    };
    if pages > 1 {
        decoded.remarks.push(format!("only the first of its {pages} pages is used"));
    }
    Ok(decoded)
}

/// Returns `None` for a plain picture, which is left to `image`.
fn of_bands(
    tiff: &mut Tiff,
    orientation: Orientation,
    contrast: Contrast,
) -> Result<Option<Decoded>> {
    let size = as_size(tiff.dimensions().map_err(explain)?);
    let stored = usize::from(first(tiff, Tag::SamplesPerPixel).unwrap_or(1));
    let extra = first(tiff, Tag::ExtraSamples);
    let (bits, colours, has_alpha) = match tiff.colortype().map_err(explain)? {
        ColorType::Gray(bits) => (bits, 1, false),
        ColorType::RGB(bits) => (bits, 3, false),
        ColorType::RGBA(bits) => (bits, 3, true),
        ColorType::Multiband { bit_depth, num_samples: 2 } => {
            (bit_depth, 1, matches!(extra, Some(PREMULTIPLIED | STRAIGHT)))
        }
        ColorType::Multiband { bit_depth, .. } => (bit_depth, 3, false),
        _ => return Ok(None),
    };
    let alpha = match extra {
        _ if !has_alpha => Alpha::None,
        Some(PREMULTIPLIED) => Alpha::Premultiplied,
        _ => Alpha::Straight,
    };
    let used = colours + usize::from(has_alpha);
    let is_plain = first(tiff, Tag::SampleFormat).is_none_or(|format| format == UNSIGNED)
        && !matches!(tiff.colortype(), Ok(ColorType::Multiband { .. }))
        && alpha != Alpha::Premultiplied
        && used == stored;
    if bits < 8 || (bits == 8 && is_plain) {
        return Ok(None);
    }
    ensure!(
        bits.is_power_of_two(),
        "samples packed into {bits} bits cannot be read: save it with 16"
    );

    let _room =
        room::reserve(size, size.area() as u64 * (stored as u64 * u64::from(bits / 8) + 10))?;
    let mut buffer = DecodingResult::U8(Vec::new());
    let layout = tiff.read_image_to_buffer(&mut buffer).map_err(explain)?;
    let bands = buffer.as_buffer(0).byte_len() / usize::from(bits / 8) / size.area();
    if bands < used {
        bail!(damaged("it has fewer bands than it says"));
    }
    let (depth, at): (_, &dyn Fn(usize) -> f64) = match &buffer {
        DecodingResult::U8(all) => (Depth::Byte, &|at| all[at].into()),
        DecodingResult::U16(all) => (Depth::Word, &|at| all[at].into()),
        DecodingResult::U32(all) => (Depth::Other, &|at| all[at].into()),
        DecodingResult::U64(all) => (Depth::Other, &|at| all[at] as f64),
        DecodingResult::I8(all) => (Depth::Other, &|at| all[at].into()),
        DecodingResult::I16(all) => (Depth::Other, &|at| all[at].into()),
        DecodingResult::I32(all) => (Depth::Other, &|at| all[at].into()),
        DecodingResult::I64(all) => (Depth::Other, &|at| all[at] as f64),
        DecodingResult::F16(all) => (Depth::Float, &|at| all[at].into()),
        DecodingResult::F32(all) => (Depth::Float, &|at| all[at].into()),
        DecodingResult::F64(all) => (Depth::Float, &|at| all[at]),
    };
    // Maps mark what was not measured by a level such as -9999.
    let blank = tiff.get_tag_ascii_string(Tag::GdalNodata).ok();
    let blank = blank.and_then(|text| text.trim().parse::<f32>().ok());
    let [pixel_step, band_step] = if layout.planes > 1 { [1, size.area()] } else { [bands, 1] };
    let sample = |pixel: usize, band: usize| {
        let level = at(pixel * pixel_step + band * band_step);
        if Some(level as f32) == blank { f64::NAN } else { level }
    };
    let mut decoded =
        Raster { size, colours, alpha, depth, sample: &sample }.decode(orientation, contrast);
    if used < stored {
        let which = if colours == 1 {
            "is used, as grey"
        } else {
            "three are used, as red, green and blue"
        };
        decoded.remarks.push(format!("of its {stored} bands only the first {which}"));
    }
    Ok(Some(decoded))
}

fn first(tiff: &mut Tiff, tag: Tag) -> Option<u16> {
    tiff.find_tag_unsigned_vec(tag).ok()??.first().copied()
}

fn explain(error: TiffError) -> anyhow::Error {
    match error {
        TiffError::IoError(error) => explain_io(error),
        TiffError::UnsupportedError(error) => unsupported(error),
        error => damaged(error),
    }
}
