//! Which classes are taken for which.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::album::{Album, Link};
use super::mistakes::Mistakes;
use super::section::Section;
use super::{table, text};
use crate::format::{count, percent};
use crate::task::Confusion;

/// A matrix of more classes cannot be read, so it keeps the most confused of them.
const MATRIX_CLASSES: usize = 20;
const LISTED: usize = 100;
const HEADER: [&str; 4] = ["Class", "Taken for", "Images", "Share of the class"];

pub fn section(confusion: &Confusion, mistakes: &Mistakes, album: &mut Album) -> Section {
    let matrix = Matrix::of(confusion);
    let mut row = |(actual, given, images): (&str, &str, usize)| {
        let share = images as f64 / matrix.totals[actual] as f64;
        let link = album.link(mistakes.of_pair(actual, given));
        html! {
            tr {
                (table::heading(link.around(text::name(actual))))
                td.text { (link.around(text::name(given))) }
                (table::count(images))
                (table::cell(share, &percent(share, 0)))
            }
        }
    };
    let rows: Vec<_> = confusion.mistakes().into_iter().take(LISTED).map(&mut row).collect();
    let body = html! {
        p {
            "A row holds the images of one class, spread over the classes that the model took "
            "them for. Everything off the diagonal is a mistake. Choose a number to see its images."
            @if !matrix.is_whole() {
                " Of " (count(matrix.totals.len())) " classes, these are the "
                (matrix.classes.len()) " in the most frequent mistakes."
            }
        }
        .side-by-side {
            (matrix.draw(mistakes, album))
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

struct Matrix<'a> {
    confusion: &'a Confusion,
    /// Those that have a row and a column.
    classes: BTreeSet<&'a str>,
    /// How many images each of all the classes has.
    totals: HashMap<&'a str, usize>,
}

impl<'a> Matrix<'a> {
    fn of(confusion: &'a Confusion) -> Self {
        let all = confusion.classes();
        let mistakes = confusion.mistakes();
        let mut totals: HashMap<_, _> =
            all.iter().map(|&class| (class, confusion.count(class, class))).collect();
        for &(actual, _, images) in &mistakes {
            *totals.entry(actual).or_default() += images;
        }
        let mut classes = BTreeSet::new();
        let most_confused = mistakes.iter().flat_map(|&(actual, given, _)| [actual, given]);
        for class in most_confused.chain(all) {
            if classes.len() < MATRIX_CLASSES {
                classes.insert(class);
            }
        }
        Self { confusion, classes, totals }
    }

    fn is_whole(&self) -> bool {
        self.classes.len() == self.totals.len()
    }

    fn draw(&self, mistakes: &Mistakes, album: &mut Album) -> Markup {
        let is_small = self.classes.len() <= MATRIX_CLASSES / 2;
        html! {
            .scroll.matrix.roomy[is_small] tabindex="0" role="region" aria-label="Confusion matrix" {
                table {
                    thead {
                        tr {
                            td { "predicted →" br; "true ↓" }
                            @for class in &self.classes {
                                th scope="col" { span { (text::name(class)) } }
                            }
                            @if !self.is_whole() { th scope="col" { span { i { "any other" } } } }
                        }
                    }
                    tbody { @for actual in &self.classes { (self.row(actual, mistakes, album)) } }
                }
            }
        }
    }

    fn row(&self, actual: &str, mistakes: &Mistakes, album: &mut Album) -> Markup {
        let total = self.totals[actual];
        let cell = |verdict: &str, images: usize, link: Link| {
            // The root keeps a few mistakes visible beside a full diagonal.
            let shade = (images as f64 / total.max(1) as f64).sqrt();
            html! {
                @if images == 0 {
                    td {}
                } @else {
                    td.(verdict) style={ "--shade:" (percent(shade, 0)) } {
                        (link.around(html! { (images) }))
                    }
                }
            }
        };
        let images = |given: &str| self.confusion.count(actual, given);
        html! {
            tr {
                (table::heading(album.link(mistakes.of_label(actual)).around(text::name(actual))))
                @for &given in &self.classes {
                    @let verdict = if given == actual { "right" } else { "wrong" };
                    (cell(verdict, images(given), album.link(mistakes.of_pair(actual, given))))
                }
                @if !self.is_whole() {
                    @let within: usize = self.classes.iter().map(|given| images(given)).sum();
                    @let others = mistakes.of_others(actual, |given| !self.classes.contains(given));
                    (cell("wrong", total - within, album.link(others)))
                }
            }
        }
    }
}
