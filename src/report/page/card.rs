//! A picture with its caption.

use anyhow::{Error, Result};
use maud::{Markup, html};

use super::content::{HeatMap, Image, Page};
use super::marks::{self, Mark};
use super::photo::{self, Photo};
use super::{caption, text};
use crate::task::Suspect;

#[derive(Clone, Copy)]
pub enum Card<'a> {
    /// The model's answer for the page's image with this index.
    Answer(usize),
    /// A label that may be wrong. `number` is unique among the page's doubts.
    Doubt { number: usize, image: &'a Image<'a>, suspect: &'a Suspect },
}

pub struct Drawn {
    pub markup: Markup,
    /// Why the card has no picture.
    pub trouble: Option<Error>,
}

impl Card<'_> {
    /// `page.js` finds the card by this.
    pub fn key(&self) -> String {
        match self {
            Self::Answer(image) => format!("a{image}"),
            Self::Doubt { number, .. } => format!("d{number}"),
        }
    }

    /// The picture takes at most `bytes` of the page.
    pub fn draw(&self, page: &Page, bytes: usize, heat: Option<&HeatMap>) -> Drawn {
        let (image, prediction, rows) = match *self {
            Self::Answer(index) => {
                let image = &page.images[index];
                let prediction = page.prediction(index);
                let rows = caption::of_answer(page, image, &prediction, heat.is_some());
                (image, Some(prediction), rows)
            }
            Self::Doubt { image, suspect, .. } => {
                (image, None, caption::of_doubt(page, image, suspect))
            }
        };
        let pictures = || -> Result<Markup> {
            let photo = Photo::read(image, page.transforms.images.range, bytes)?;
            let targets = image.sample.annotation.points();
            let marks = prediction.as_ref().map_or(vec![], |it| Mark::all(targets, it));
            let id = format!("photo-{}", self.key());
            let window = marks::window(&marks, photo.size);
            Ok(html! {
                (photo.through(window, heat.map(|_| id.as_str()), marks::overlay(&marks, window)))
                @if let Some(heat) = heat { (photo::heat_map(image, &id, heat)?) }
            })
        };
        let pictures = pictures();
        let markup = html! {
            figure.card data-key=(self.key()) aria-label=(image.name) {
                @match &pictures {
                    Ok(pictures) => (pictures),
                    Err(_) => p.lost { "No picture: the file has moved or changed." },
                }
                figcaption { dl { (rows) } p.file { (text::file(image.name)) } }
            }
        };
        Drawn { markup, trouble: pictures.err() }
    }
}
