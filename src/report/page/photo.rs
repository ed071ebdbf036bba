//! A validation image as the page embeds it, with its heat map and points.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::imageops::{self, FilterType};
use image::{DynamicImage, GrayImage, ImageFormat, Rgba, RgbaImage};
use maud::{Markup, html};

use super::Image;
use crate::data::{Range, Size, thumbnail};
use crate::format::chance;
use crate::report::grid::opacity;
use crate::task::Prediction;

/// The longer side of an embedded picture.
const SIDE: usize = 360;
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

pub struct Photo {
    /// Of the upright file.
    size: Size,
    address: String,
    heat_address: Option<String>,
}

impl Photo {
    pub fn read(image: &Image, range: Option<Range>) -> Result<Self> {
        let attempt = || {
            let (info, pixels) = thumbnail(image.path, SIDE, range)?;
            ensure!(info.digest == image.digest, "it has changed since it was scored");
            let address = data_address(pixels.into(), ImageFormat::Jpeg)?;
            Ok(Self { size: info.size(), address, heat_address: None })
        };
        attempt().with_context(|| image.name.to_owned())
    }

    /// `attention` holds rows of numbers from 0 to 1, over what the network was shown.
    pub fn set_heat(&mut self, attention: &[Vec<f32>]) -> Result<()> {
        let (width, height) = (attention[0].len() as u32, attention.len() as u32);
        let level = |x, y| [(255.0 * attention[y as usize][x as usize]) as u8].into();
        let zoom = HEAT_SIDE.div_ceil(width.max(height));
        let coarse = GrayImage::from_fn(width, height, level);
        let smooth = imageops::resize(&coarse, width * zoom, height * zoom, FilterType::CatmullRom);
        let heat =
            RgbaImage::from_fn(smooth.width(), smooth.height(), |x, y| colour(smooth[(x, y)].0[0]));
        self.heat_address = Some(data_address(heat.into(), ImageFormat::Png)?);
        Ok(())
    }

    /// The whole picture. `id` lets [`Self::heat_map`] show it again without embedding it twice.
    pub fn whole(&self, image: &Image, predicted: Option<&Prediction>, id: Option<&str>) -> Markup {
        let (width, height) = (self.size.width as f32, self.size.height as f32);
        let content = html! {
            image id=[id] href=(self.address) width=(width) height=(height)
                preserveAspectRatio="none" {}
            @if let Some(predicted) = predicted { (points(image.sample.annotation.points(), predicted)) }
        };
        framed([0.0, 0.0, width, height], image.name, content)
    }

    /// The part of the picture `id` that the network was shown, under its heat map.
    pub fn heat_map(&self, image: &Image, id: &str) -> Markup {
        let [[left, top], [right, bottom]] =
            [-1.0, 1.0].map(|corner| image.sample.view.to_source([corner; 2]));
        let (width, height) = (right - left, bottom - top);
        let content = html! {
            use href={ "#" (id) } {}
            image href=[&self.heat_address] x=(left) y=(top) width=(width) height=(height)
                preserveAspectRatio="none" {}
        };
        framed([left, top, width, height], "its heat map", content)
    }
}

/// A window onto `content`, which is SVG in the file's pixels, fitted into a square.
fn framed([left, top, width, height]: [f32; 4], label: &str, content: Markup) -> Markup {
    let fit = 100.0 * (width / height).min(1.0);
    html! {
        .photo {
            svg viewBox=(format!("{left} {top} {width} {height}")) role="img" aria-label=(label)
                style=(format!("width:{fit:.1}%;aspect-ratio:{width}/{height}")) { (content) }
        }
    }
}

/// In the file's pixels. A line ties each prediction to its target, and each dot tells its name.
fn points(targets: &[Option<[f32; 2]>], predicted: &Prediction) -> Markup {
    let Prediction::Points { points, names, confidences } = predicted else { return html! {} };
    let dot = |class: &str, [x, y]: [f32; 2], name: &str, confidence: Option<f32>| {
        let path = format!("M{x:.1},{y:.1}h.01");
        html! {
            g.(class) opacity=[confidence.map(|it| format!("{:.2}", opacity(it)))] {
                title { (name) @if let Some(confidence) = confidence { ", " (chance(confidence.into())) } }
                path.outline d=(path) {} path d=(path) {}
            }
        }
    };
    let tie = |(from, [x, y]): (&Option<[f32; 2]>, &[f32; 2])| {
        from.map(|[from_x, from_y]| format!("M{from_x:.1},{from_y:.1}L{x:.1},{y:.1}"))
    };
    let ties: String = targets.iter().zip(points).filter_map(tie).collect();
    html! {
        g.points.crowded[points.len() > 10] {
            path.tie d=(ties) {}
            @for (target, name) in targets.iter().zip(names) {
                @if let &Some(target) = target { (dot("target", target, name, None)) }
            }
            @for (index, (&point, name)) in points.iter().zip(names).enumerate() {
                (dot("prediction", point, name, confidences.get(index).copied()))
            }
        }
    }
}

fn colour(level: u8) -> Rgba<u8> {
    let place = f32::from(level) / 256.0 * (HEAT_COLOURS.len() - 1) as f32;
    let (below, above) = (HEAT_COLOURS[place as usize], HEAT_COLOURS[place as usize + 1]);
    Rgba(std::array::from_fn(|i| (below[i] + (above[i] - below[i]) * place.fract()) as u8))
}

fn data_address(image: DynamicImage, format: ImageFormat) -> Result<String> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format)?;
    Ok(format!("data:{};base64,{}", format.to_mime_type(), BASE64_STANDARD.encode(bytes.get_ref())))
}
