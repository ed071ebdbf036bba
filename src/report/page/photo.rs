//! An image as the page embeds it, and its heat map.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::imageops::{self, FilterType};
use image::{DynamicImage, GrayImage, ImageFormat, Rgba, RgbaImage};
use maud::{Markup, html};

use super::content::{HeatMap, Image};
use crate::data::{Range, Size, thumbnail};

/// About what a photo takes in the page, for each pixel of the square on its longer side.
const BYTES_PER_PIXEL: f64 = 0.2;
/// A picture is not shrunk below this side, where its JPEG is mostly headers.
const LEAST_SIDE: u32 = 32;
/// The longer side of a heat map, which the browser stretches further.
const HEAT_SIDE: u32 = 56;
/// From where the network did not look to where it looked most. They grow lighter, so the map
/// can be read with any colour vision.
const HEAT_COLOURS: [[f32; 4]; 4] = [
    [10., 10., 50., 130.],
    [130., 20., 130., 130.],
    [250., 100., 30., 140.],
    [255., 240., 70., 160.],
];

/// A rectangle in the pixels of the upright file.
#[derive(Clone, Copy)]
pub struct Window {
    pub left: f32,
    pub top: f32,
    pub width: f32,
    pub height: f32,
}

impl Window {
    pub fn whole(size: Size) -> Self {
        Self { left: 0.0, top: 0.0, width: size.width as f32, height: size.height as f32 }
    }
}

pub struct Photo {
    /// The size of the upright file, in whose pixels everything over the picture is drawn.
    pub size: Size,
    address: String,
}

impl Photo {
    /// The picture is as large as fits into `bytes` of the page.
    pub fn read(image: &Image, range: Option<Range>, bytes: usize) -> Result<Self> {
        let attempt = || {
            // Points may be shown close up, and a plain arena has room for more pixels than a photo.
            let sharpness = if image.sample.annotation.points().len() > 1 { 2.0 } else { 1.0 };
            let side = (sharpness * (bytes as f64 / BYTES_PER_PIXEL).sqrt()) as usize;
            let (info, pixels) = thumbnail(image.path, side.max(LEAST_SIDE as usize), range)?;
            ensure!(info.digest == image.digest, "it has changed since it was scored");
            Ok(Self { size: info.size(), address: jpeg_within(pixels.into(), bytes)? })
        };
        attempt().with_context(|| image.name.to_owned())
    }

    /// The picture under `overlay`. With an `id`, [`heat_map`] can show it again without
    /// embedding it twice.
    pub fn through(&self, window: Window, id: Option<&str>, overlay: Markup) -> Markup {
        let Size { width, height } = self.size;
        let content = html! {
            image id=[id] href=(self.address) width=(width) height=(height)
                preserveAspectRatio="none" {}
            (overlay)
        };
        framed(window, "Enlarge the picture", content)
    }
}

/// The part of the picture `id` that the network was shown, under its heat map.
pub fn heat_map(image: &Image, id: &str, heat: &HeatMap) -> Result<Markup> {
    let [[left, top], [right, bottom]] =
        [-1.0, 1.0].map(|corner| image.sample.view.to_source([corner; 2]));
    let width = right - left;
    let height = bottom - top;
    let address = data_address(&painted(heat).into(), ImageFormat::Png)?;
    let content = html! {
        use href={ "#" (id) } {}
        image href=(address) x=(left) y=(top) width=(width) height=(height)
            preserveAspectRatio="none" {}
    };
    Ok(framed(Window { left, top, width, height }, "Enlarge the heat map", content))
}

/// A window onto `content`, which is SVG in the file's pixels.
fn framed(Window { left, top, width, height }: Window, label: &str, content: Markup) -> Markup {
    html! {
        button.photo aria-label=(label) {
            svg viewBox=(format!("{left} {top} {width} {height}"))
                style=(format!("--ratio:{:.4}", width / height)) { (content) }
        }
    }
}

fn painted(heat: &HeatMap) -> RgbaImage {
    let width = heat[0].len() as u32;
    let height = heat.len() as u32;
    let level = |x, y| [(255.0 * heat[y as usize][x as usize]) as u8].into();
    let zoom = HEAT_SIDE.div_ceil(width.max(height));
    let coarse = GrayImage::from_fn(width, height, level);
    let smooth = imageops::resize(&coarse, width * zoom, height * zoom, FilterType::CatmullRom);
    RgbaImage::from_fn(smooth.width(), smooth.height(), |x, y| colour(smooth[(x, y)].0[0]))
}

fn colour(level: u8) -> Rgba<u8> {
    let place = f32::from(level) / 256.0 * (HEAT_COLOURS.len() - 1) as f32;
    let below = HEAT_COLOURS[place as usize];
    let above = HEAT_COLOURS[place as usize + 1];
    Rgba(std::array::from_fn(|i| (below[i] + (above[i] - below[i]) * place.fract()) as u8))
}

/// A picture with much fine detail takes more bytes than was reckoned, and is shrunk until it fits.
fn jpeg_within(mut picture: DynamicImage, bytes: usize) -> Result<String> {
    loop {
        let address = data_address(&picture, ImageFormat::Jpeg)?;
        let side = picture.width().max(picture.height());
        if address.len() <= bytes || side <= LEAST_SIDE {
            return Ok(address);
        }
        let shrink = 0.95 * (bytes as f64 / address.len() as f64).sqrt();
        let side = LEAST_SIDE.max((f64::from(side) * shrink) as u32);
        picture = picture.thumbnail(side, side);
    }
}

fn data_address(image: &DynamicImage, format: ImageFormat) -> Result<String> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format)?;
    Ok(format!("data:{};base64,{}", format.to_mime_type(), BASE64_STANDARD.encode(bytes.get_ref())))
}
