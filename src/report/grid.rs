//! Samples side by side, with their captions and points.

use anyhow::{Context, Result, anyhow};
use image::imageops::{self, FilterType};
use image::{ImageBuffer, Rgb, RgbImage};
use plotters::prelude::{BitMapBackend, DrawingBackend, RGBColor};

use super::font;
use crate::data::Annotation;
use crate::size::Size;

const GAP: u32 = 12;
const LINE: u32 = 18;
const FONT_PIXELS: f64 = 15.0;
/// A smaller sample is enlarged to at least this, so that captions and points have room.
const LEAST_SIDE: u32 = 256;
/// The rows that one line of a caption may wrap to.
const CAPTION_ROWS: usize = 2;

const PAPER: Rgb<u8> = Rgb([255; 3]);
const INK: RGBColor = RGBColor(30, 30, 30);
const OUTLINE: [u8; 3] = [0; 3];
// Told apart with any colour vision, and seen on any background inside their outlines.
const TARGET: [u8; 3] = [0, 229, 255];
const PREDICTION: [u8; 3] = [255, 120, 0];

/// One sample. Its points are in the sample's own coordinates, from -1 to 1.
pub struct Cell<'a> {
    /// Height x width x 3.
    pub pixels: &'a [u8],
    pub size: Size,
    pub caption: Vec<String>,
    pub targets: Vec<[f32; 2]>,
    /// With their confidences, by which they fade.
    pub predictions: Vec<([f32; 2], f32)>,
}

/// An image's targets in words. Points have none, since they are drawn.
pub fn caption(annotation: &Annotation) -> Option<String> {
    let words = match annotation {
        Annotation::Points(_) => return None,
        Annotation::Labels(labels) if labels.is_empty() => vec!["no label".to_owned()],
        Annotation::Labels(_) | Annotation::PartlyKnown { .. } => annotation.spelt_labels(),
        Annotation::Values(values) => values.iter().map(f64::to_string).collect(),
    };
    Some(words.join(", "))
}

/// The cells in reading order, in a grid that is about square.
pub fn draw(cells: &[Cell]) -> Result<RgbImage> {
    let tiles = cells.iter().map(tile).collect::<Result<Vec<_>>>()?;
    let width = tiles.iter().map(RgbImage::width).max().unwrap_or(0);
    let height = tiles.iter().map(RgbImage::height).max().unwrap_or(0);
    let column_width = width.max(LEAST_SIDE);
    let captions: Vec<Vec<String>> = cells
        .iter()
        .map(|cell| cell.caption.iter().flat_map(|line| wrap(line, column_width)).collect())
        .collect();
    let caption_rows = captions.iter().map(Vec::len).max().unwrap_or(0) as u32;
    let has_legend = cells.iter().any(|cell| !cell.predictions.is_empty());

    let columns = (cells.len() as f64).sqrt().ceil().max(1.0) as u32;
    let rows = (cells.len() as u32).div_ceil(columns);
    let top = GAP + if has_legend { LINE + GAP } else { 0 };
    let pitch = (column_width + GAP, height + caption_rows * LINE + GAP);
    let mut sheet = RgbImage::from_pixel(GAP + columns * pitch.0, top + rows * pitch.1, PAPER);
    if has_legend {
        legend(&mut sheet)?;
    }
    for (index, (tile, caption)) in (0..).zip(tiles.iter().zip(&captions)) {
        let x = GAP + index % columns * pitch.0;
        let y = top + index / columns * pitch.1;
        imageops::replace(&mut sheet, tile, x.into(), y.into());
        for (row, text) in (0..).zip(caption) {
            write(&mut sheet, text, x, y + height + 5 + row * LINE)?;
        }
    }
    Ok(sheet)
}

/// One cell with no margin, so that its picture begins at the top left corner. Any caption is below.
pub fn draw_alone(cell: &Cell) -> Result<RgbImage> {
    const INDENT: u32 = 4;
    let tile = tile(cell)?;
    if cell.caption.is_empty() {
        return Ok(tile);
    }
    let width = tile.width().max(LEAST_SIDE);
    let rows: Vec<_> = cell.caption.iter().flat_map(|line| wrap(line, width - INDENT)).collect();
    let top = tile.height() + INDENT;
    let mut sheet = RgbImage::from_pixel(width, top + rows.len() as u32 * LINE, PAPER);
    imageops::replace(&mut sheet, &tile, 0, 0);
    for (row, text) in (0..).zip(&rows) {
        write(&mut sheet, text, INDENT, top + row * LINE)?;
    }
    Ok(sheet)
}

/// A cell's picture with its points.
fn tile(cell: &Cell) -> Result<RgbImage> {
    let width = cell.size.width as u32;
    let height = cell.size.height as u32;
    let sample = ImageBuffer::<Rgb<u8>, _>::from_raw(width, height, cell.pixels)
        .context("a sample has fewer pixels than its size says")?;
    let zoom = LEAST_SIDE.div_ceil(width.max(height).max(1));
    let mut tile = imageops::resize(&sample, width * zoom, height * zoom, FilterType::Triangle);

    let extent = [tile.width() as f32, tile.height() as f32];
    let is_crowded = cell.targets.len().max(cell.predictions.len()) > 10;
    let radius = if is_crowded { 1.8 } else { 4.5 };
    let dot = |(point, confidence): ([f32; 2], f32)| Dot {
        centre: [0, 1].map(|axis| (point[axis] + 1.0) / 2.0 * extent[axis]),
        opacity: opacity(confidence),
    };
    let targets: Vec<_> = cell.targets.iter().map(|&point| dot((point, 1.0))).collect();
    dots(&mut tile, &targets, radius, TARGET);
    // Predictions are smaller, so that one on its target hides neither.
    dots(
        &mut tile,
        &Vec::from_iter(cell.predictions.iter().copied().map(dot)),
        0.7 * radius,
        PREDICTION,
    );
    Ok(tile)
}

/// Even a point with no confidence can just be made out.
pub(super) fn opacity(confidence: f32) -> f32 {
    1.0 - 0.85 * (1.0 - confidence)
}

#[derive(Clone, Copy)]
struct Dot {
    centre: [f32; 2],
    opacity: f32,
}

fn legend(sheet: &mut RgbImage) -> Result<()> {
    for (x, name, colour) in [(GAP, "target", TARGET), (GAP + 80, "prediction", PREDICTION)] {
        dots(
            sheet,
            &[Dot { centre: [x as f32 + 6.0, GAP as f32 + 7.0], opacity: 1.0 }],
            4.5,
            colour,
        );
        write(sheet, name, x + 16, GAP)?;
    }
    Ok(())
}

/// Outlined dots. All outlines come first, so that none covers a neighbour.
fn dots(image: &mut RgbImage, dots: &[Dot], radius: f32, colour: [u8; 3]) {
    for (radius, colour) in [(radius + 1.0, OUTLINE), (radius, colour)] {
        for &dot in dots {
            disc(image, dot, radius, colour);
        }
    }
}

fn disc(image: &mut RgbImage, Dot { centre: [x, y], opacity }: Dot, radius: f32, colour: [u8; 3]) {
    let span = |centre: f32, end: u32| {
        (centre - radius - 1.0) as u32..((centre + radius + 2.0) as u32).min(end)
    };
    for row in span(y, image.height()) {
        for column in span(x, image.width()) {
            let distance = (column as f32 + 0.5 - x).hypot(row as f32 + 0.5 - y);
            let cover = opacity * (radius + 0.5 - distance).clamp(0.0, 1.0);
            for (level, ink) in image[(column, row)].0.iter_mut().zip(colour) {
                *level = (f32::from(*level) * (1.0 - cover) + f32::from(ink) * cover).round() as u8;
            }
        }
    }
}

fn write(sheet: &mut RgbImage, text: &str, x: u32, y: u32) -> Result<()> {
    let size = sheet.dimensions();
    let style = font::sans(FONT_PIXELS).color(&INK);
    BitMapBackend::with_buffer(sheet, size)
        .draw_text(text, &style, (x as i32, y as i32))
        .map_err(|error| anyhow!("cannot draw a caption: {error}"))
}

/// `line` as rows no wider than `width`, broken after a space or a slash where there is one.
/// What does not fit the last row becomes an ellipsis.
fn wrap(line: &str, width: u32) -> Vec<String> {
    let font = font::sans(FONT_PIXELS);
    let fits = |text: &str| font.box_size(text).is_ok_and(|(taken, _)| taken <= width);
    let line = line.replace(char::is_control, " ");
    let mut rest = line.as_str();
    let mut rows = Vec::new();
    loop {
        let ends = rest.char_indices().map(|(end, _)| end).skip(1);
        let end = ends.take_while(|&end| fits(&format!("{}…", &rest[..end]))).last();
        let Some(end) = end.filter(|_| !fits(rest)) else {
            rows.push(rest.to_owned());
            return rows;
        };
        if rows.len() + 1 == CAPTION_ROWS {
            rows.push(format!("{}…", &rest[..end]));
            return rows;
        }
        let end = rest[..end].rfind([' ', '/']).map_or(end, |at| at + 1);
        rows.push(rest[..end].to_owned());
        rest = &rest[end..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREY: [u8; 64 * 32 * 3] = [128; 64 * 32 * 3];

    fn cell(caption: &str, targets: &[[f32; 2]], predictions: &[[f32; 2]]) -> Cell<'static> {
        Cell {
            pixels: &GREY,
            size: Size::new(32, 64),
            caption: vec![caption.to_owned()],
            targets: targets.to_vec(),
            predictions: predictions.iter().map(|&point| (point, 1.0)).collect(),
        }
    }

    #[test]
    fn points_are_drawn_where_they_are_and_those_outside_are_not() {
        let outside = [[-9.0, 0.0], [0.0, 1e30], [f32::NAN, 0.0]];
        let plain = tile(&cell("", &[], &[])).unwrap();
        assert_eq!(tile(&cell("", &outside, &outside)).unwrap(), plain);

        let marked = tile(&cell("", &[[-0.5, 0.5]], &[[0.5, -0.5]])).unwrap();
        assert_eq!(marked.dimensions(), (256, 128));
        assert_eq!(marked[(64, 96)].0, TARGET);
        assert_eq!(marked[(192, 32)].0, PREDICTION);
    }

    #[test]
    fn a_point_fades_with_its_confidence() {
        let red = |confidence| {
            let cell = Cell { predictions: vec![([0.0; 2], confidence)], ..cell("", &[], &[]) };
            tile(&cell).unwrap()[(128, 64)][0]
        };
        assert!(red(0.0) != 128 && red(0.0) < 140 && red(0.5) < 200 && red(1.0) == 255);
    }

    #[test]
    fn a_long_caption_stays_under_its_own_cell() {
        let long = "<b>=1+1 café\n".repeat(40);
        let sheet = draw(&[cell(&long, &[], &[]), cell("", &[], &[])]).unwrap();
        let below = sheet.enumerate_pixels().filter(|&(_, y, _)| y >= GAP + 128);
        let inked: Vec<u32> = below.filter(|(.., p)| **p != PAPER).map(|(x, ..)| x).collect();
        assert!(inked.len() > 500);
        assert!(inked.iter().all(|&x| x <= GAP + 256));
    }

    #[test]
    fn captions_wrap_between_words() {
        assert_eq!(wrap("cat dog", 256), ["cat dog"]);
        assert_eq!(wrap("aeroplane bicycle", 90), ["aeroplane ", "bicycle"]);
        let rows = wrap(&"猫".repeat(100), 90);
        assert!(rows.len() == CAPTION_ROWS && rows[1].ends_with('…'));
    }
}
