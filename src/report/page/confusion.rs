//! Which classes are taken for which.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::{Section, table};
use crate::format::{count, percent};
use crate::task::Confusion;

/// A matrix of more classes cannot be read, so it keeps the most confused of them.
const MATRIX_CLASSES: usize = 20;
const MISTAKES: usize = 100;
const HEADER: [&str; 4] = ["Class", "Taken for", "Images", "Share"];

pub fn section(confusion: &Confusion) -> Section {
    let (all, mistakes) = (confusion.classes(), confusion.mistakes());
    let mut totals: HashMap<_, _> =
        all.iter().map(|&class| (class, confusion.count(class, class))).collect();
    for &(actual, _, images) in &mistakes {
        *totals.entry(actual).or_default() += images;
    }
    let mut shown = BTreeSet::new();
    let most_confused = mistakes.iter().flat_map(|&(actual, predicted, _)| [actual, predicted]);
    for class in most_confused.chain(all.iter().copied()) {
        if shown.len() < MATRIX_CLASSES {
            shown.insert(class);
        }
    }
    let is_whole = shown.len() == all.len();

    let row = |&(actual, predicted, images): &(&str, &str, usize)| {
        let share = images as f64 / totals[actual] as f64;
        html! {
            tr {
                (table::name(actual))
                td.text { (predicted) }
                (table::count(images))
                (table::cell(share, &percent(share, 0)))
            }
        }
    };
    let rows: Vec<_> = mistakes.iter().take(MISTAKES).map(row).collect();
    let body = html! {
        p {
            "A row holds the images of one class, spread over the classes that the model took "
            "them for. Everything off the diagonal is a mistake."
            @if !is_whole {
                " Of " (count(all.len())) " classes, these are the " (shown.len())
                " in the most frequent mistakes."
            }
        }
        .side-by-side {
            (matrix(confusion, &shown, &totals, is_whole))
            @if !rows.is_empty() {
                div {
                    h3 { "The most frequent mistakes" }
                    (table::sortable("Mistakes", &HEADER, &rows))
                }
            }
        }
    };
    Section { id: "confusion", title: "Confusion", body }
}

/// `totals` are the images of each class.
fn matrix(
    confusion: &Confusion,
    classes: &BTreeSet<&str>,
    totals: &HashMap<&str, usize>,
    is_whole: bool,
) -> Markup {
    let cell = |class: &str, actual: &str, images: usize| {
        // The root keeps a few mistakes visible beside a full diagonal.
        let shade = (images as f64 / totals[actual].max(1) as f64).sqrt();
        html! {
            @if images == 0 {
                td {}
            } @else {
                td.(class) style={ "--shade:" (percent(shade, 0)) } { (images) }
            }
        }
    };
    let elsewhere = |actual: &str| {
        totals[actual] - classes.iter().map(|given| confusion.count(actual, given)).sum::<usize>()
    };
    let is_small = classes.len() <= MATRIX_CLASSES / 2;
    html! {
        .scroll.matrix.roomy[is_small] tabindex="0" role="region" aria-label="Confusion matrix" {
            table {
                thead {
                    tr {
                        td { "predicted →" br; "true ↓" }
                        @for class in classes { th scope="col" title=(class) { span { (class) } } }
                        @if !is_whole { th scope="col" { span { i { "any other" } } } }
                    }
                }
                tbody {
                    @for &actual in classes {
                        tr {
                            th scope="row" title=(actual) { (actual) }
                            @for &given in classes {
                                @let verdict = if given == actual { "right" } else { "wrong" };
                                (cell(verdict, actual, confusion.count(actual, given)))
                            }
                            @if !is_whole { (cell("wrong", actual, elsewhere(actual))) }
                        }
                    }
                }
            }
        }
    }
}
