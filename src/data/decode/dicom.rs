//! DICOM: the first frame, in the scanner's calibrated units. A file's own window is not applied,
//! since it differs from file to file and the data set gets one range.

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use dicom_dictionary_std::{tags, uids};
use dicom_object::{FileMetaTable, OpenFileOptions, open_file};
use dicom_parser::dataset::LazyDataToken;
use dicom_parser::dataset::lazy_read::LazyDataSetReader;
use dicom_pixeldata::{
    PhotometricInterpretation, PixelDecoder, PixelRepresentation, PlanarConfiguration,
};
use dicom_transfer_syntax_registry::{TransferSyntaxIndex, TransferSyntaxRegistry};
use image::metadata::Orientation;

use super::faults::{TRUNCATED, check_size, damaged};
use super::raster::{Alpha, Depth, Raster};
use super::{Contrast, Decoded, panics, room};
use crate::data::picture::as_size;

/// This covers the frame, its calibrated levels and its picture.
const BYTES_A_PIXEL: u64 = 24;

pub fn decode(path: &Path, contrast: Contrast) -> Result<Decoded> {
    ensure!(overruns(path).is_none(), damaged("one of its values is longer than the file"));
    // Some of the library's codecs panic on damaged pixels.
    panics::contain(|| first_frame(path, contrast))
        .unwrap_or_else(|| Err(damaged("its pixels cannot be decoded")))
}

/// `Some` if a value claims more bytes than the file has. The library would set aside all of them,
/// up to 4 GB, before reading any. Other faults are left for it to name.
fn overruns(path: &Path) -> Option<()> {
    /// The signature follows a preamble of this many bytes.
    const PREAMBLE: i64 = 128;
    let mut file = BufReader::new(File::open(path).ok()?);
    let length = path.metadata().ok()?.len();
    file.seek_relative(PREAMBLE).ok()?;
    let meta = FileMetaTable::from_reader(&mut file).ok()?;
    let syntax = Some(meta.transfer_syntax())
        .filter(|&it| it != uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN)?;
    let mut reader =
        LazyDataSetReader::new_with_ts(file, TransferSyntaxRegistry.get(syntax)?).ok()?;
    loop {
        let token = reader.advance()?.ok()?;
        let claimed = match &token {
            LazyDataToken::LazyValue { header, .. } => header.len.0,
            LazyDataToken::LazyItemValue { len, .. } => *len,
            _ => 0,
        };
        if u64::from(claimed) > length {
            return Some(());
        }
        token.skip().ok()?;
    }
}

fn first_frame(path: &Path, contrast: Contrast) -> Result<Decoded> {
    let header =
        OpenFileOptions::new().read_until(tags::PIXEL_DATA).open_file(path).map_err(explain)?;
    let number = |tag| header.get(tag)?.to_int::<u32>().ok();
    let sides = number(tags::COLUMNS).zip(number(tags::ROWS));
    let size = as_size(sides.context("this DICOM file holds no image")?);
    check_size(size)?;
    let _room = room::reserve(size, path.metadata()?.len() + BYTES_A_PIXEL * size.area() as u64)?;

    let file = open_file(path).map_err(explain)?;
    let frame = file.decode_pixel_data_frame(0).map_err(explain)?;
    let (colours, is_inverted) = match frame.photometric_interpretation() {
        PhotometricInterpretation::Monochrome1 => (1, true),
        PhotometricInterpretation::Monochrome2 => (1, false),
        PhotometricInterpretation::Rgb => (3, false),
        other => bail!("DICOM files in {other} colour cannot be read: convert it to PNG"),
    };
    let is_signed = frame.pixel_representation() == PixelRepresentation::Signed;
    let depth = if frame.bits_allocated() == 8 && !is_signed { Depth::Byte } else { Depth::Other };
    let levels: Vec<f32> = match depth {
        Depth::Byte => frame.data().iter().copied().map(f32::from).collect(),
        _ => frame.to_vec_frame(0).map_err(explain)?,
    };
    ensure!(levels.len() >= colours * size.area(), TRUNCATED);

    // Mirroring within the levels that the file could hold makes an inverted file like any other.
    let mirror = match (depth, frame.rescale().map_err(explain)?.first()) {
        (Depth::Other, Some(rescale)) => {
            let ends = if is_signed { -1.0 } else { f64::from(frame.bits_stored()).exp2() - 1.0 };
            rescale.slope * ends + 2.0 * rescale.intercept
        }
        _ => 255.0,
    };
    let is_planar = frame.planar_configuration() != PlanarConfiguration::Standard;
    let [pixel_step, band_step] = if is_planar { [1, size.area()] } else { [colours, 1] };
    let sample = |pixel: usize, band: usize| {
        let level = f64::from(levels[pixel * pixel_step + band * band_step]);
        if is_inverted { mirror - level } else { level }
    };
    let raster = Raster { size, colours, alpha: Alpha::None, depth, sample: &sample };
    let mut decoded = raster.decode(Orientation::NoTransforms, contrast);
    if let Some(frames @ 2..) = number(tags::NUMBER_OF_FRAMES) {
        decoded.remarks.push(format!("only the first of its {frames} frames is used"));
    }
    Ok(decoded)
}

fn explain(error: impl Error + Send + Sync + 'static) -> anyhow::Error {
    anyhow!(
        "this DICOM file is damaged, truncated or of a kind that cannot be read: {:#}",
        anyhow!(error)
    )
}
