//! A seeded split that keeps copies and groups together, and every label in training.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use rand::Rng;

use crate::data::Item;
use crate::random::{Purpose, generator};

pub struct Draw {
    pub seed: u64,
    pub fraction: f64,
    pub stratify: bool,
    /// Each item's group.
    pub groups: Option<Vec<String>>,
}

impl Draw {
    /// Whether each item validates. Items without a digest take no part.
    pub fn validates(&self, items: &[Item], digests: &[Option<u128>]) -> Vec<Option<bool>> {
        let mut units = self.shuffled_units(items, digests);
        let mut all = Tally::default();
        units.iter().for_each(|unit| all.add(&unit.tally));

        // A unit counts towards its rarest label's share. The rarest go first, while there is choice.
        if self.stratify {
            for unit in &mut units {
                unit.stratum =
                    unit.tally.labels.keys().copied().min_by_key(|label| all.count(label));
            }
            units.sort_by_key(|unit| unit.stratum.map_or(usize::MAX, |label| all.count(label)));
        }

        let mut held = Tally::default();
        let mut validates = vec![Some(false); items.len()];
        let mut hold =
            |unit: &Unit| unit.items.iter().for_each(|&item| validates[item] = Some(true));
        for unit in &units {
            let (have, more, wanted) = match unit.stratum {
                Some(label) => (
                    held.count(label),
                    unit.tally.count(label),
                    self.fraction * all.count(label) as f64,
                ),
                None => {
                    (held.images, unit.tally.images, (self.fraction * all.images as f64).floor())
                }
            };
            let comes_closer = have as f64 + more as f64 / 2.0 < wanted;
            if comes_closer && all.can_spare(&held, &unit.tally) {
                held.add(&unit.tally);
                hold(unit);
            }
        }
        if held.images == 0 {
            let spare = units.iter().filter(|unit| all.can_spare(&held, &unit.tally));
            if let Some(smallest) = spare.min_by_key(|unit| unit.tally.images) {
                hold(smallest);
            }
        }
        validates
    }

    fn shuffled_units<'a>(&self, items: &'a [Item], digests: &[Option<u128>]) -> Vec<Unit<'a>> {
        let mut sets = DisjointSets((0..items.len()).collect());
        sets.join_equal(digests.iter().copied());
        sets.join_equal(self.groups.iter().flatten().map(Some));

        // A lot per item, so that finding two items to be copies moves few others.
        let mut random = generator(self.seed, Purpose::Split, [0, 0]);
        let lots: Vec<u64> = items.iter().map(|_| random.random()).collect();
        let mut units = BTreeMap::<_, Unit>::new();
        for item in (0..items.len()).filter(|&item| digests[item].is_some()) {
            let first = sets.first(item);
            let unit = units.entry((lots[first], first)).or_default();
            unit.items.push(item);
            unit.tally.images += 1;
            for label in items[item].annotation.labels() {
                *unit.tally.labels.entry(label).or_default() += 1;
            }
        }
        units.into_values().collect()
    }
}

/// Items that go to one side together.
#[derive(Default)]
struct Unit<'a> {
    items: Vec<usize>,
    tally: Tally<'a>,
    stratum: Option<&'a str>,
}

/// A number of images, and how many of them have each label.
#[derive(Default)]
struct Tally<'a> {
    images: usize,
    labels: BTreeMap<&'a str, usize>,
}

impl<'a> Tally<'a> {
    fn count(&self, label: &str) -> usize {
        self.labels.get(label).copied().unwrap_or(0)
    }

    fn add(&mut self, other: &Tally<'a>) {
        self.images += other.images;
        for (label, count) in &other.labels {
            *self.labels.entry(label).or_default() += count;
        }
    }

    /// Whether an image of every label is left once `held` and `more` are taken out.
    fn can_spare(&self, held: &Tally, more: &Tally) -> bool {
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
