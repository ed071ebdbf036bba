//! The images worth a look: the worst, and some typical ones.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{Device, Tensor};
use maud::{Markup, html};
use rayon::prelude::*;

use super::photo::Photo;
use super::{Page, Section, answer};
use crate::data::{Pass, TaskKind};
use crate::format::counted;
use crate::kernels::Images;
use crate::model::Model;

// Each of the worst and the typical costs a pass through the network.
const WORST: usize = 12;
const TYPICAL: usize = 3;
/// Small enough for any machine that could train the model.
const BATCH: usize = 8;

/// Images are named by their index among the page's.
pub struct Gallery<'a> {
    page: &'a Page<'a>,
    worst: Vec<usize>,
    typical: Vec<usize>,
    photos: BTreeMap<usize, Photo>,
    /// Why some photos are missing.
    pub trouble: Option<String>,
}

impl<'a> Gallery<'a> {
    pub fn new(page: &'a Page, model: &mut Model) -> Result<Self> {
        let losses = &page.scores.losses;
        let mut ranked: Vec<_> =
            (0..losses.len()).filter(|&image| losses[image].is_some()).collect();
        ranked.sort_by(|&a, &b| losses[b].unwrap_or(0.0).total_cmp(&losses[a].unwrap_or(0.0)));
        let worst: Vec<_> = ranked.iter().copied().take(WORST).collect();
        let middle = (ranked.len() / 2).max(WORST);
        let typical: Vec<_> = ranked.iter().copied().skip(middle).take(TYPICAL).collect();

        let wanted = [&worst[..], &typical].concat();
        let range = page.transforms.images.range;
        let read: Vec<_> = (wanted.par_iter())
            .map(|&image| Photo::read(&page.images[image], range).map(|photo| (image, photo)))
            .collect();
        let lost = read.iter().filter(|photo| photo.is_err()).count();
        let trouble = read.iter().find_map(|photo| photo.as_ref().err()).map(|cause| {
            format!(
                "{} of the report's {} cannot be shown, such as {cause:#}",
                lost,
                counted(wanted.len(), "picture")
            )
        });
        let photos = read.into_iter().flatten().collect();
        let mut gallery = Self { page, worst, typical, photos, trouble };
        let found: Vec<_> =
            wanted.into_iter().filter(|image| gallery.photos.contains_key(image)).collect();
        for images in found.chunks(BATCH) {
            gallery.add_heat(images, model)?;
        }
        Ok(gallery)
    }

    fn add_heat(&mut self, images: &[usize], model: &mut Model) -> Result<()> {
        let page = self.page;
        let size = page.transforms.images.size;
        let mut pixels = vec![0; images.len() * size.area() * 3];
        pixels.par_chunks_mut(size.area() * 3).zip(images).try_for_each(|(out, &image)| {
            page.transforms.render_file(page.images[image].path, Pass::Valid, out).map(drop)
        })?;
        let direction: Vec<_> =
            images.iter().flat_map(|&image| answer::direction(page, image)).collect();
        let direction = Tensor::from_vec(direction, (images.len(), ()), &Device::Cpu)?;
        let maps =
            model.heat_maps(Images { pixels: &pixels, count: images.len(), size }, &direction)?;
        for (image, rows) in images.iter().zip(maps.to_vec3()?) {
            self.photos.get_mut(image).map(|photo| photo.set_heat(&rows)).transpose()?;
        }
        Ok(())
    }

    pub fn images_section(&self) -> Section {
        let has_points = self.page.spec.kind() == TaskKind::Points;
        let card = |image| self.card(image);
        let cards = |images: &[usize]| {
            html! { .cards.pairs.large[has_points] { @for &image in images { (card(image)) } } }
        };
        let body = html! {
            p {
                "The images with the highest loss show what the model finds hard, or where the "
                "data is wrong. Beside each is the part of it that the network was shown, with a "
                "heat map that is brightest where it looked. "
                code { "valid.csv" } " in the run's folder ranks all of its validation images."
            }
            @if let Some(trouble) = &self.trouble {
                p.notice {
                    strong { "Pictures are missing: " } (trouble) ". If the data has moved, run "
                    code { "onecycle report --data FOLDER" } "."
                }
            }
            @if has_points {
                p.keys { span.key.target { "target" } " " span.key.prediction { "prediction" } }
            }
            h3 { "The worst" }
            (cards(&self.worst))
            @if !self.typical.is_empty() {
                h3 { "Typical ones, from the middle of the ranking" }
                (cards(&self.typical))
            }
        };
        Section { id: "images", title: "Images", body }
    }

    fn card(&self, image: usize) -> Markup {
        let (shown, prediction) = (&self.page.images[image], self.page.prediction(image));
        let id = format!("photo-{image}");
        html! {
            figure.card {
                @if let Some(photo) = self.photos.get(&image) {
                    (photo.whole(shown, Some(&prediction), Some(&id)))
                    (photo.heat_map(shown, &id))
                }
                figcaption { (answer::markup(self.page, image)) p.file { (shown.name) } }
            }
        }
    }
}
