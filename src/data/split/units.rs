//! Images that go to one side together: copies, and those of one group.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use rand::RngExt;

use crate::data::Item;
use crate::random::{Purpose, generator};

/// For each item, the first item that it goes with.
pub fn join(digests: &[Option<u128>], groups: &[Option<String>]) -> Vec<usize> {
    let mut sets = DisjointSets((0..digests.len()).collect());
    sets.join_equal(digests.iter().copied());
    sets.join_equal(groups.iter().map(Option::as_ref));
    (0..digests.len()).map(|item| sets.first(item)).collect()
}

/// Items that go to one side together.
#[derive(Default)]
pub struct Unit<'a> {
    pub items: Vec<usize>,
    pub tally: Tally<'a>,
    /// The label whose share it counts towards.
    pub stratum: Option<&'a str>,
}

/// The units of some items, in a seeded order.
pub struct Units<'a> {
    pub units: Vec<Unit<'a>>,
    pub all: Tally<'a>,
}

impl<'a> Units<'a> {
    /// `firsts` is what [`join`] gives, and `chosen` are the items that take part.
    pub fn shuffled(
        items: &'a [Item],
        firsts: &[usize],
        chosen: impl Iterator<Item = usize>,
        seed: u64,
    ) -> Self {
        // A lot per item, so that finding two items to be copies moves few others.
        let mut random = generator(seed, Purpose::Split, [0, 0]);
        let lots: Vec<u64> = items.iter().map(|_| random.random()).collect();
        let mut units = BTreeMap::<_, Unit>::new();
        for item in chosen {
            let unit = units.entry((lots[firsts[item]], firsts[item])).or_default();
            unit.items.push(item);
            unit.tally.images += 1;
            for label in items[item].annotation.labels() {
                *unit.tally.labels.entry(label).or_default() += 1;
            }
        }
        let mut all = Tally::default();
        units.values().for_each(|unit| all.add(&unit.tally));
        Self { units: units.into_values().collect(), all }
    }

    /// A unit counts towards its rarest label's share. The rarest go first, while there is choice.
    pub fn stratify(&mut self) {
        let Self { units, all } = self;
        for unit in &mut *units {
            unit.stratum = unit.tally.labels.keys().copied().min_by_key(|label| all.count(label));
        }
        units.sort_by_key(|unit| unit.stratum.map_or(usize::MAX, |label| all.count(label)));
    }
}

/// A number of images, and how many of them have each label.
#[derive(Default)]
pub struct Tally<'a> {
    pub images: usize,
    labels: BTreeMap<&'a str, usize>,
}

impl<'a> Tally<'a> {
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
}

/// Union-find. Each item points at an earlier one of its set, and the first at itself.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn first(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }

    fn join_equal<K: Hash + Eq>(&mut self, keys: impl Iterator<Item = Option<K>>) {
        let mut seen = HashMap::new();
        for (item, key) in keys.enumerate() {
            let Some(key) = key else { continue };
            let (a, b) = (self.first(item), self.first(*seen.entry(key).or_insert(item)));
            self.0[a.max(b)] = a.min(b);
        }
    }
}
