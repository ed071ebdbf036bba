//! The page's pictures, and how they share the room in its file.
//!
//! A few cards stand in the page itself. Every other mistake that the page names is a link to a
//! [`Subset`], whose cards wait in a `template` until `page.js` shows them.

use std::collections::HashSet;

use maud::{Markup, html};
use rayon::prelude::*;

use super::card::{Card, Drawn};
use super::content::{HeatMap, Page};
use crate::format::{count, counted};

/// The most that a picture takes of the file: about 570 pixels a side for one that stands in the
/// page, and 350 for one behind a link.
const SHOWN_BYTES: usize = 64_000;
const LINKED_BYTES: usize = 24_000;
/// The share of the room that goes to pictures. The rest is for their captions.
const PICTURE_SHARE: f64 = 0.7;
/// More cards than this are made only so that every link has one. Each costs reading its image.
const ENOUGH_CARDS: usize = 300;
/// The most cards that one part of a subset has.
const MOST_IN_PART: usize = 48;
/// So many cards of the weakest spot come before the second card of any other link.
const FAVOURED: usize = 24;

/// The images behind one link.
pub struct Subset<'a> {
    pub title: String,
    /// The index of the point to pick out in each picture.
    pub point: Option<usize>,
    pub parts: Vec<Part<'a>>,
}

pub struct Part<'a> {
    pub heading: &'static str,
    /// How many images there are, of which `cards` holds the worst in order.
    pub total: usize,
    pub cards: Vec<Card<'a>>,
}

/// Counts images, and remembers the worst of them.
#[derive(Clone, Default)]
pub struct Worst {
    total: usize,
    /// How bad each is, and its index among the page's images.
    images: Vec<(f64, usize)>,
}

impl Worst {
    pub fn add(&mut self, image: usize, badness: f64) {
        self.total += 1;
        self.images.push((badness, image));
        // A poor model of many labels makes too many mistakes to hold them all.
        if self.images.len() >= 4 * MOST_IN_PART {
            self.keep(MOST_IN_PART);
        }
    }

    pub fn merged<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.fold(Self::default(), |mut merged, worst| {
            merged.total += worst.total;
            merged.images.extend(&worst.images);
            merged
        })
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn part<'a>(&self, heading: &'static str) -> Part<'a> {
        self.first(MOST_IN_PART, heading)
    }

    pub fn first<'a>(&self, count: usize, heading: &'static str) -> Part<'a> {
        let mut worst = self.clone();
        worst.keep(count);
        let cards = worst.images.iter().map(|&(_, image)| Card::Answer(image)).collect();
        Part { heading, total: self.total, cards }
    }

    fn keep(&mut self, count: usize) {
        self.images.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        self.images.truncate(count);
    }
}

impl FromIterator<(usize, f64)> for Worst {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(images: I) -> Self {
        let mut worst = Self::default();
        images.into_iter().for_each(|(image, badness)| worst.add(image, badness));
        worst
    }
}

/// Opens a subset. One without images has no number.
#[derive(Clone, Copy)]
pub struct Link(Option<usize>);

impl Link {
    pub fn around(self, content: Markup) -> Markup {
        match self.0 {
            Some(subset) => html! { button.open data-subset=(subset) { (content) } },
            None => content,
        }
    }
}

pub struct Album<'a> {
    page: &'a Page<'a>,
    subsets: Vec<Subset<'a>>,
    favoured: Option<usize>,
    /// The keys of the cards that stand in the page.
    shown: HashSet<String>,
}

impl<'a> Album<'a> {
    pub fn new(page: &'a Page<'a>) -> Self {
        Self { page, subsets: Vec::new(), favoured: None, shown: HashSet::new() }
    }

    /// Draws cards that are to stand in the page.
    pub fn show(&mut self, cards: &[(Card, Option<&HeatMap>)]) -> Vec<Drawn> {
        self.shown.extend(cards.iter().map(|(card, _)| card.key()));
        cards.par_iter().map(|(card, heat)| card.draw(self.page, SHOWN_BYTES, *heat)).collect()
    }

    pub fn link(&mut self, mut subset: Subset<'a>) -> Link {
        subset.parts.retain(|part| part.total > 0);
        if subset.parts.is_empty() {
            return Link(None);
        }
        self.subsets.push(subset);
        Link(Some(self.subsets.len() - 1))
    }

    /// Gives the link of the model's weakest spot more cards than its turn would.
    pub fn favour(&mut self, link: Link) {
        self.favoured = link.0;
    }

    /// Every subset and as many of their cards as fit, in no more than `room` bytes.
    pub fn template(&self, room: usize) -> Markup {
        let wanted = self.wanted();
        let mut kept = self.shown.clone();
        kept.extend(wanted.iter().map(Card::key));
        // A subset is longest with all of its keys, and with the words that say that some are left out.
        let lists = self.lists(&kept).0.len() + self.lists(&HashSet::new()).0.len();
        let mut room = room.saturating_sub(lists);

        let each = PICTURE_SHARE * room as f64 / wanted.len().max(1) as f64;
        let bytes = LINKED_BYTES.min(each as usize);
        let drawn: Vec<_> =
            wanted.par_iter().map(|card| card.draw(self.page, bytes, None)).collect();
        let mut cards = Vec::new();
        for (card, Drawn { markup, .. }) in wanted.iter().zip(drawn) {
            if markup.0.len() <= room {
                room -= markup.0.len();
                cards.push(markup);
            } else {
                kept.remove(&card.key());
            }
        }
        html! { template #album { (self.lists(&kept)) @for card in cards { (card) } } }
    }

    /// The cards to draw, the most needed first. The subsets take turns, and so do their parts.
    fn wanted(&self) -> Vec<Card<'a>> {
        let mut turns = Vec::new();
        for (index, subset) in self.subsets.iter().enumerate() {
            let longest = subset.parts.iter().map(|part| part.cards.len()).max().unwrap_or(0);
            let cards = (0..longest)
                .flat_map(|rank| subset.parts.iter().filter_map(move |part| part.cards.get(rank)));
            let start = if self.favoured == Some(index) { FAVOURED - 1 } else { 0 };
            turns.extend(cards.enumerate().map(|(turn, &card)| (turn.saturating_sub(start), card)));
        }
        turns.sort_by_key(|&(turn, _)| turn);
        let mut seen = self.shown.clone();
        turns.retain(|(_, card)| seen.insert(card.key()));
        let first_turn = turns.partition_point(|&(turn, _)| turn == 0);
        turns.into_iter().map(|(_, card)| card).take(first_turn.max(ENOUGH_CARDS)).collect()
    }

    /// Each subset, with the keys of its cards that are among `kept`.
    fn lists(&self, kept: &HashSet<String>) -> Markup {
        let part = |Part { heading, total, cards }: &Part| {
            let keys = cards.iter().map(Card::key).filter(|key| kept.contains(key));
            let keys: Vec<_> = keys.collect();
            html! {
                h4 { (heading) ": " (counted(*total, "image")) }
                @match keys.len() {
                    0 => p.quiet { "None of them fits into this file." },
                    1 if *total > 1 => p.quiet { "One is shown." },
                    shown if shown < *total => p.quiet { (count(shown)) " are shown, the worst first." },
                    _ => {},
                }
                .cards data-keys=(keys.join(" ")) {}
            }
        };
        html! {
            @for (index, Subset { title, point, parts }) in self.subsets.iter().enumerate() {
                div #{ "subset-" (index) } data-title=(title) data-point=[point] {
                    @for each in parts { (part(each)) }
                }
            }
        }
    }
}
