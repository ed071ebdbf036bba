//! The labels that are likely to be wrong, on both sides of the split.

use maud::{Markup, html};
use rayon::prelude::*;

use super::photo::Photo;
use super::{Image, Page, Section, answer, table};
use crate::data::TaskKind;
use crate::format::{chance, count, counted};
use crate::task::Suspect;

const SHOWN: usize = 8;
const LISTED: usize = 200;
const HEADER: [&str; 4] = ["Image", "Labelled", "Doubt", "Probability"];

/// Among the training images. Each suspect names one of `images`.
pub struct TrainingDoubts<'a> {
    pub images: Vec<Image<'a>>,
    pub suspects: Vec<Suspect>,
}

/// `suspects` are among the validation images.
pub fn section(page: &Page, suspects: &[Suspect]) -> Section {
    let body = html! {
        p {
            "A label is listed here when a model that has not learnt from its image firmly "
            "disagrees with it. Either may be wrong, so look before you change one."
            @if page.doubted.is_none() { " Only the validation images are searched." }
        }
        @if let Some(training) = &page.doubted {
            h3 { "Among the training images" }
            (list(page, &training.images, &training.suspects))
            @if !training.suspects.is_empty() {
                p { code { "doubted.csv" } " in the run's folder lists them all." }
            }
        }
        // With cross-validation these are the training images again.
        @if !(page.is_cross_validated && page.doubted.is_some()) {
            @if page.doubted.is_some() { h3 { "Among the validation images" } }
            (list(page, &page.images, suspects))
        }
    };
    Section { id: "suspects", title: "Likely wrong labels", body }
}

fn list(page: &Page, images: &[Image], suspects: &[Suspect]) -> Markup {
    let label = |suspect: &Suspect| &page.scores.breakdown[suspect.label].name;
    let doubt = |suspect: &Suspect| match (page.spec.kind(), suspect.is_given) {
        (_, true) => "may not show",
        (TaskKind::SingleLabel, false) => "may really be",
        (_, false) => "may also show",
    };
    let given = |suspect: &Suspect| answer::given(images[suspect.image].sample.annotation.labels());
    let row = |suspect: &Suspect| {
        html! {
            tr {
                (table::name(images[suspect.image].name))
                td.text { (given(suspect)) }
                td.text { (doubt(suspect)) " " b { (label(suspect)) } }
                (table::cell(suspect.probability, &chance(suspect.probability)))
            }
        }
    };
    // The gallery says so when pictures are missing.
    let range = page.transforms.images.range;
    let shown = &suspects[..SHOWN.min(suspects.len())];
    let photos: Vec<_> =
        shown.par_iter().map(|it| Photo::read(&images[it.image], range).ok()).collect();
    html! {
        p {
            @match suspects.len() {
                0 => "None stands out.",
                found => strong { (counted(found, "label")) " to check." }
            }
        }
        .cards {
            @for (suspect, photo) in shown.iter().zip(photos) {
                @let image = &images[suspect.image];
                figure.card {
                    @if let Some(photo) = photo { (photo.whole(image, None, None)) }
                    figcaption {
                        dl {
                            dt { "labelled" } dd { (given(suspect)) }
                            dt { (doubt(suspect)) }
                            dd { (answer::chip(label(suspect), Some(suspect.probability), "doubt")) }
                        }
                        p.file { (image.name) }
                    }
                }
            }
        }
        @if suspects.len() > SHOWN {
            @let rows: Vec<_> = suspects.iter().take(LISTED).map(row).collect();
            details {
                summary { "The first " (count(rows.len())) " as a table" }
                (table::sortable("Doubtful labels", &HEADER, &rows))
            }
        }
    }
}
