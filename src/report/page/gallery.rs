//! The images worth a look: the worst, and some from the middle.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::album::Album;
use super::card::{Card, Drawn};
use super::command;
use super::content::{HeatMap, Page};
use super::section::Section;
use super::words::Word;
use crate::data::TaskKind;
use crate::format::counted;
use crate::progress::Progress;

// Each of these costs a pass through the network, for its heat map.
const WORST: usize = 12;
const MIDDLING: usize = 3;

/// The indices of the worst images, and then of those from the middle of the ranking by loss.
pub fn chosen(page: &Page) -> Vec<usize> {
    let losses = page.scores.losses.iter().enumerate();
    let mut ranked: Vec<_> = losses.filter_map(|(image, &loss)| Some((image, loss?))).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let middle = ranked.iter().skip((ranked.len() / 2).max(WORST)).take(MIDDLING);
    ranked.iter().take(WORST).chain(middle).map(|&(image, _)| image).collect()
}

pub fn section(
    page: &Page,
    heat_maps: &BTreeMap<usize, HeatMap>,
    album: &mut Album,
    progress: &dyn Progress,
) -> Section {
    let card = |image| (Card::Answer(image), heat_maps.get(&image));
    let cards = album.show(&Vec::from_iter(chosen(page).into_iter().map(card)));
    let trouble = trouble(&cards);
    if let Some(trouble) = &trouble {
        progress.note(&format!("warning: {trouble}; if the data has moved, name it with --data"));
    }
    let has_points = page.spec.kind() == TaskKind::Points;
    let (worst, middling) = cards.split_at(WORST.min(cards.len()));
    let grid = |cards: &[Drawn]| {
        html! { .cards.pairs.large[has_points] { @for card in cards { (card.markup) } } }
    };
    let body = html! {
        p {
            "The images with the highest " (Word::Loss) " show what the model finds hard, or where "
            "a label is wrong. Beside each is the part of it that the network was shown, under a "
            (Word::HeatMap) ". Choose a picture to enlarge it."
            @if has_points { " Points that lie close together are shown close up." }
            @if page.has_run && page.other_data.is_none() {
                " " code { "valid.csv" } " in the run's folder ranks all the images."
            }
        }
        @if let Some(trouble) = &trouble {
            .notice {
                p {
                    strong { "Pictures are missing: " } (trouble) ". If the data has moved, this "
                    "writes a report with them. Put its new folder in place of DATA."
                }
                (command::with_model(page, "report", &["--data DATA"]))
            }
        }
        @if has_points { (key()) }
        h3 { "The worst" }
        (grid(worst))
        @if !middling.is_empty() {
            h3 { "From the middle of the ranking" }
            (grid(middling))
        }
    };
    Section { id: "images", title: "Images", body }
}

/// What the dots on a picture stand for.
pub fn key() -> Markup {
    html! {
        p.keys {
            span.key.target { "labelled" } " " span.key.prediction { "predicted" }
        }
    }
}

/// Why some pictures are missing.
fn trouble(cards: &[Drawn]) -> Option<String> {
    let causes: Vec<_> = cards.iter().filter_map(|card| card.trouble.as_ref()).collect();
    let cause = causes.first()?;
    let all = counted(cards.len(), "picture");
    Some(format!("{} of the report's {all} cannot be shown, such as {cause:#}", causes.len()))
}
