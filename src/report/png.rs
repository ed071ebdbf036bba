//! Pictures are saved with a mark, so that a later one can replace them and no photo.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use anyhow::{Context, Result};
use image::RgbImage;

/// PNG's standard keyword for the program that made a picture.
const KEYWORD: &str = "Software";
const PROGRAM: &str = env!("CARGO_PKG_NAME");

pub fn save(picture: &RgbImage, path: &Path) -> Result<()> {
    let write = || -> Result<()> {
        let file = BufWriter::new(File::create(path)?);
        let mut encoder = png::Encoder::new(file, picture.width(), picture.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk(KEYWORD.into(), PROGRAM.into())?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(picture)?;
        Ok(writer.finish()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether [`save`] wrote the file at `path`.
pub fn is_own(path: &Path) -> bool {
    let read = |file| png::Decoder::new(BufReader::new(file)).read_info().ok();
    File::open(path).ok().and_then(read).is_some_and(|reader| {
        let texts = &reader.info().uncompressed_latin1_text;
        texts.iter().any(|text| text.keyword == KEYWORD && text.text == PROGRAM)
    })
}
