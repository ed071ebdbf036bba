//! The labels that are likely to be wrong, on both sides of the split.

use maud::{Markup, html};

use super::album::{Album, Part, Subset};
use super::card::Card;
use super::content::{Image, Page};
use super::section::Section;
use super::words::Word;
use super::{caption, table, text};
use crate::format::{chance, count, counted};
use crate::task::Suspect;

const SHOWN: usize = 8;
/// Each of these costs a picture.
const LISTED: usize = 50;
const HEADER: [&str; 4] = ["Image", "Labelled", "Doubt", "Probability"];

pub struct Doubts<'a> {
    page: &'a Page<'a>,
    /// `None` with cross-validation, where these would be the training images again.
    validation: Option<&'a [Suspect]>,
}

impl<'a> Doubts<'a> {
    /// `suspects` are among the validation images.
    pub fn new(page: &'a Page<'a>, suspects: &'a [Suspect]) -> Self {
        let is_repeat = page.is_cross_validated && page.doubted.is_some();
        Self { page, validation: (!is_repeat).then_some(suspects) }
    }

    pub fn count(&self) -> usize {
        let training = self.page.doubted.as_ref().map_or(0, |training| training.suspects.len());
        training + self.validation.map_or(0, <[_]>::len)
    }

    pub fn section(&self, album: &mut Album<'a>) -> Section {
        let page = self.page;
        let body = html! {
            p {
                "A label is listed here when a model that has not learnt from its image firmly "
                "disagrees with it. Either may be wrong, so look before you change one."
                @if page.doubted.is_none() { " Only the " (Word::Validation) " are searched." }
            }
            @if let Some(training) = &page.doubted {
                h3 { "Among the training images" }
                (list(page, &training.images, &training.suspects, 0, album))
                @if !training.suspects.is_empty() {
                    p { code { "doubted.csv" } " in the run's folder lists them all." }
                }
            }
            @if let Some(suspects) = self.validation {
                @if page.doubted.is_some() { h3 { "Among the " (Word::Validation) } }
                (list(page, &page.images, suspects, LISTED, album))
            }
        };
        Section { id: "suspects", title: "Likely wrong labels", body }
    }
}

/// The cards are numbered from `first`.
fn list<'a>(
    page: &Page,
    images: &'a [Image<'a>],
    suspects: &'a [Suspect],
    first: usize,
    album: &mut Album<'a>,
) -> Markup {
    let card = |rank: usize| {
        let suspect = &suspects[rank];
        Card::Doubt { number: first + rank, image: &images[suspect.image], suspect }
    };
    let shown: Vec<_> = (0..SHOWN.min(suspects.len())).map(|rank| (card(rank), None)).collect();
    let shown = album.show(&shown);
    let mut row = |(rank, suspect): (usize, &Suspect)| {
        let image = &images[suspect.image];
        let parts = vec![Part { heading: "Doubted", total: 1, cards: vec![card(rank)] }];
        let link = album.link(Subset { title: image.name.into(), point: None, parts });
        html! {
            tr {
                (table::heading(link.around(text::name(image.name))))
                td.text { (caption::given(image.sample.annotation.labels())) }
                td.text {
                    (caption::doubt(page, suspect)) " "
                    (text::mention(&page.spec.labels()[suspect.label]))
                }
                (table::cell(suspect.probability, &chance(suspect.probability)))
            }
        }
    };
    html! {
        p {
            @match suspects.len() {
                0 => "None stands out.",
                found => strong { (counted(found, "label")) " to check." }
            }
        }
        .cards { @for card in &shown { (card.markup) } }
        @if suspects.len() > SHOWN {
            @let rows: Vec<_> = suspects.iter().take(LISTED).enumerate().map(&mut row).collect();
            details {
                summary { "The " (count(rows.len())) " most doubtful as a table, with their pictures" }
                (table::sortable("Doubtful labels", &HEADER, &rows))
            }
        }
    }
}
