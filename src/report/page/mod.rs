//! `report.html`: one file that needs no network, with a module for each of its sections.
//!
//! The whole page is rendered here, where `maud` escapes every piece of text. `page.js` only
//! sorts, searches and moves the slider, and the page can be read without it.

mod answer;
mod check;
mod confusion;
mod doubts;
mod errors;
mod gallery;
mod labels;
mod photo;
mod plot;
mod result;
mod table;
mod threshold;
mod tile;
mod training;

use std::path::Path;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::data::{TaskKind, Transforms};
use crate::format;
use crate::model::{Arch, Model};
use crate::progress::Progress;
use crate::task::{Prediction, Review, Sample, Scores, Task, TaskSpec, headline};
use gallery::Gallery;

pub use check::DataCheck;
pub use doubts::TrainingDoubts;
pub use training::{History, Round};

/// The page can load nothing from anywhere.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// What a report tells. A model outside its run has no history, check or config.
pub struct Page<'a> {
    pub title: String,
    pub arch: Arch,
    pub spec: &'a TaskSpec,
    pub task: &'a dyn Task,
    pub transforms: &'a Transforms,
    pub images: Vec<Image<'a>>,
    /// `None` if the training labels were not looked into.
    pub doubted: Option<TrainingDoubts<'a>>,
    /// Whether `images` are training images, each scored by a model that left it out.
    pub is_cross_validated: bool,
    /// Raw, a row for each of `images`.
    pub outputs: &'a [f32],
    pub scores: &'a Scores,
    /// Whether it is known that the model was trained on none of `images`.
    pub is_held_out: bool,
    /// Where `images` come from, if they are not the run's own.
    pub other_data: Option<String>,
    pub history: Option<History>,
    pub check: Option<DataCheck>,
    pub config: Option<String>,
}

/// A validation image.
pub struct Image<'a> {
    pub name: &'a str,
    pub path: &'a Path,
    /// Of the picture that was scored.
    pub digest: u128,
    pub sample: Sample<'a>,
}

struct Section {
    id: &'static str,
    title: &'static str,
    body: Markup,
}

impl Page<'_> {
    /// `model` draws the heat maps. Pictures that cannot be read are left out, with a warning.
    pub fn html(&self, model: &mut Model, progress: &dyn Progress) -> Result<String> {
        let samples: Vec<_> = self.images.iter().map(|image| image.sample).collect();
        let review = Review::of(self.spec, self.outputs, &samples)?;
        let gallery = Gallery::new(self, model)?;
        if let Some(trouble) = &gallery.trouble {
            progress
                .note(&format!("warning: {trouble}; if the data has moved, name it with --data"));
        }
        let (kind, review) = (self.spec.kind(), review.as_ref());
        let sections = [
            Some(result::section(self)),
            self.history.as_ref().and_then(|history| training::section(history, headline(kind))),
            review.and_then(|review| threshold::section(self, review)),
            review.map(|review| labels::section(self, review)),
            self.scores.confusion.as_ref().map(confusion::section),
            (kind == TaskKind::Points).then(|| errors::of_points(self)),
            (kind == TaskKind::Values).then(|| errors::of_values(self)),
            Some(gallery.images_section()),
            review.map(|review| doubts::section(self, &review.suspects)),
            self.check.as_ref().map(DataCheck::section),
            self.config.as_deref().map(config_section),
        ];
        let sections: Vec<_> = sections.into_iter().flatten().collect();
        Ok(self.document(&self.facts(), &sections).into_string())
    }

    fn facts(&self) -> String {
        let seconds = |history: &History| history.rounds.iter().map(|round| round.seconds).sum();
        let facts = [
            Some(self.spec.kind().to_string()),
            Some(format!("{} at {} px", self.arch, self.transforms.images.size)),
            self.check.as_ref().map(|check| format::counted(check.train, "training image")),
            (self.history.as_ref())
                .map(|history| format!("{} of training", format::duration(seconds(history)))),
            self.other_data.as_ref().map(|data| format!("scored on {data}")),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    fn document(&self, facts: &str, sections: &[Section]) -> Markup {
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
                    header { h1 { (self.title) } p.quiet { (facts) } }
                    nav aria-label="Sections" {
                        @for section in sections { a href={ "#" (section.id) } { (section.title) } }
                    }
                    main {
                        @for Section { id, title, body } in sections {
                            section #(id) { h2 { (title) } (body) }
                        }
                    }
                    footer.quiet { "Written by onecycle " (env!("CARGO_PKG_VERSION")) }
                    script type="module" { (PreEscaped(include_str!("page.js"))) }
                }
            }
        }
    }

    fn outputs_of(&self, image: usize) -> &[f32] {
        &self.outputs[image * self.task.outputs()..][..self.task.outputs()]
    }

    fn prediction(&self, image: usize) -> Prediction {
        self.task.predict(self.outputs_of(image), self.images[image].sample.view)
    }
}

fn config_section(config: &str) -> Section {
    let body = html! {
        p { "Every setting, with its defaults written out and each path cut to its last part." }
        details { summary { code { "config.toml" } } pre tabindex="0" { (config) } }
    };
    Section { id: "config", title: "Config", body }
}
