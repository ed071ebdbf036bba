//! Counting images and their labels.

use std::collections::BTreeMap;

use super::Item;

/// A number of images, and how many of them have each label.
#[derive(Default)]
pub struct Tally<'a> {
    pub images: usize,
    labels: BTreeMap<&'a str, usize>,
}

impl<'a> Tally<'a> {
    pub fn of(items: &'a [Item], chosen: impl Iterator<Item = usize>) -> Self {
        let mut tally = Self::default();
        for item in chosen {
            tally.images += 1;
            for label in items[item].annotation.labels() {
                *tally.labels.entry(label).or_default() += 1;
            }
        }
        tally
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a str> {
        self.labels.keys().copied()
    }

    pub fn count(&self, label: &str) -> usize {
        self.labels.get(label).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Tally<'a>) {
        self.images += other.images;
        for (label, count) in &other.labels {
            *self.labels.entry(label).or_default() += count;
        }
    }

    /// Whether an image of every label is left once `held` and `more` are taken out.
    pub fn can_spare(&self, held: &Tally, more: &Tally) -> bool {
        held.images + more.images < self.images
            && more
                .labels
                .iter()
                .all(|(label, count)| held.count(label) + count < self.count(label))
    }

    /// Whether these are most of `all` the images, or most of those with some label.
    pub fn dominates(&self, all: &Tally) -> bool {
        2 * self.images > all.images
            || self.labels.iter().any(|(label, count)| 2 * count > all.count(label))
    }
}
