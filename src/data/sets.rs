//! Sets of items that grow by joining.

use std::collections::HashMap;
use std::hash::Hash;

/// Union-find. Each item points at an earlier one of its set, and the first at itself.
#[derive(Clone)]
pub struct DisjointSets(Vec<usize>);

impl DisjointSets {
    pub fn new(items: usize) -> Self {
        Self((0..items).collect())
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let firsts = [a, b].map(|item| self.first(item));
        self.0[firsts[0].max(firsts[1])] = firsts[0].min(firsts[1]);
    }

    /// `keys` has one for each item. An item without a key is left as it is.
    pub fn join_equal<K: Hash + Eq>(&mut self, keys: impl IntoIterator<Item = Option<K>>) {
        let mut seen = HashMap::new();
        for (item, key) in keys.into_iter().enumerate() {
            if let Some(key) = key {
                self.join(item, *seen.entry(key).or_insert(item));
            }
        }
    }

    /// For each item, the first of its set.
    pub fn firsts(mut self) -> Vec<usize> {
        (0..self.0.len()).map(|item| self.first(item)).collect()
    }

    fn first(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }
}
