//! `report.html`: one file that needs no network, with a module for each of its sections.
//!
//! The whole page is rendered here, where `maud` escapes every piece of text. `page.js` only sorts,
//! searches, moves the slider and opens pictures, and the page can be read without it.

mod album;
mod caption;
mod card;
mod check;
mod command;
mod confusion;
mod content;
mod doubts;
mod gallery;
mod labels;
mod marks;
mod mistakes;
mod next;
mod photo;
mod points;
mod result;
mod section;
mod spread;
mod table;
mod text;
mod threshold;
mod tile;
mod training;
mod values;
mod words;

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::data::TaskKind;
use crate::format;
use crate::progress::Progress;
use crate::task::{Review, headline};
use album::Album;
use doubts::Doubts;
use section::{Findings, Section};

pub use check::DataCheck;
pub use content::{HeatMap, Image, Page, TrainingDoubts};
pub use training::{Epoch, History};

/// The size that the file keeps within, so that it can be mailed. Pictures take what the text
/// leaves, and the text of a thousand labels takes about a quarter.
pub const MOST_BYTES: usize = 10_000_000;

/// The page can load nothing from anywhere.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

impl Page<'_> {
    /// The images that get a heat map, by their index. Each has a weight for every output, which
    /// says what its map is to explain.
    pub fn wanted_heat_maps(&self) -> Vec<(usize, Vec<f32>)> {
        let images = gallery::chosen(self).into_iter();
        images.map(|image| (image, caption::direction(self, image))).collect()
    }

    /// `heat_maps` are those of [`Self::wanted_heat_maps`] that could be made. Pictures that cannot
    /// be read are left out, with a warning.
    pub fn html(
        &self,
        heat_maps: &BTreeMap<usize, HeatMap>,
        progress: &dyn Progress,
    ) -> Result<String> {
        let kind = self.spec.kind();
        let samples: Vec<_> = self.images.iter().map(|image| image.sample).collect();
        let review = Review::of(self.spec, self.outputs, &samples)?;
        let doubts = review.as_ref().map(|review| Doubts::new(self, &review.suspects));
        let mut album = Album::new(self);
        let Findings { mut sections, weakest } = match &review {
            Some(review) => labels::findings(self, review, &mut album),
            None if kind == TaskKind::Points => points::findings(self, &mut album),
            None => values::findings(self, &mut album),
        };
        sections
            .insert(0, result::section(self, weakest, doubts.as_ref().map_or(0, Doubts::count)));
        sections.push(gallery::section(self, heat_maps, &mut album, progress));
        sections.extend(doubts.map(|doubts| doubts.section(&mut album)));
        sections.extend(self.history.as_ref().and_then(|it| training::section(it, headline(kind))));
        sections.extend(self.check.as_ref().map(DataCheck::section));
        sections.extend(self.config.as_deref().map(config_section));
        sections.push(words::section(kind, self.history.is_some()));

        let room = MOST_BYTES.saturating_sub(self.document(&sections, html! {}).0.len());
        Ok(self.document(&sections, album.template(room)).into_string())
    }

    fn facts(&self) -> String {
        let seconds = |history: &History| history.epochs.iter().map(|epoch| epoch.seconds).sum();
        let task = match self.spec.kind() {
            TaskKind::SingleLabel => {
                format!("one of {} classes", format::count(self.task.outputs()))
            }
            TaskKind::MultiLabel => {
                format!("any of {}", format::counted(self.task.outputs(), "label"))
            }
            TaskKind::Points => format::counted(self.spec.answer_names().len(), "point"),
            TaskKind::Values => format::counted(self.task.outputs(), "value"),
        };
        let facts = [
            Some(format!("{task} for each image")),
            self.check.as_ref().map(|check| format::counted(check.train, "training image")),
            Some(format!("the network {} at {} px", self.arch, self.transforms.images.size)),
            (self.history.as_ref())
                .map(|history| format!("{} of training", format::duration(seconds(history)))),
            self.other_data.as_ref().map(|data| format!("scored on {data}")),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    fn document(&self, sections: &[Section], album: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    link rel="icon" href="data:,";
                    title { (self.title) " · onecycle report" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header { h1 { (text::name(&self.title)) } p.quiet { (self.facts()) } }
                    nav aria-label="Sections" {
                        @for section in sections { a href={ "#" (section.id) } { (section.title) } }
                    }
                    main {
                        @for Section { id, title, body } in sections {
                            section #(id) { h2 { (title) } (body) }
                        }
                    }
                    footer.quiet {
                        "Written by onecycle " (env!("CARGO_PKG_VERSION")) ". This file holds some "
                        "of your pictures, with their names and labels."
                    }
                    (self.dialog("subset", html! {}))
                    (self.dialog("enlarged", html! {
                        button #previous { "Previous" } button #following { "Next" }
                    }))
                    (album)
                    script type="module" { (PreEscaped(include_str!("page.js"))) }
                }
            }
        }
    }

    /// An empty window over the page, which `page.js` fills with cards.
    fn dialog(&self, id: &str, buttons: Markup) -> Markup {
        html! {
            dialog #(id) closedby="any" aria-labelledby={ (id) "-title" } {
                .toolbar {
                    h3 #{ (id) "-title" } {}
                    (buttons)
                    button.close { "Close" }
                }
                @if self.spec.kind() == TaskKind::Points { (gallery::key()) }
                .content {}
            }
        }
    }
}

fn config_section(config: &str) -> Section {
    let body = html! {
        p { "Every setting, with its defaults written out and each path cut to its last part." }
        details { summary { code { "config.toml" } } pre tabindex="0" { (config) } }
    };
    Section { id: "config", title: "Config", body }
}
