//! The training images that a trial is judged on.

use std::collections::{BTreeMap, HashMap, HashSet};

use rand::seq::SliceRandom;

use crate::data::Dataset;
use crate::random::{Purpose, generator};

/// The training images in two parts, each ascending.
pub struct Aside {
    pub(super) held: Vec<usize>,
    pub(super) rest: Vec<usize>,
    /// The body learnt from these images in an earlier run, so they can judge nothing.
    pub(super) taught: HashSet<usize>,
}

impl Aside {
    /// One image in so many is held aside.
    const ONE_IN: usize = 8;
    /// More would cost time and tell little more.
    const MOST: usize = 300;
    /// Fewer cannot judge anything.
    pub(super) const LEAST: usize = 8;

    /// Copies and groups stay together, and every label stays among the rest. `taught` are the digests
    /// of the images that the body has already learnt from. Where folds judge the stages, none is held.
    pub fn draw(dataset: &Dataset, seed: u64, taught: &HashSet<u128>) -> Self {
        let is_taught =
            |&item: &usize| dataset.digest_of(item).is_some_and(|it| taught.contains(&it));
        let taught: HashSet<_> = dataset.train.iter().copied().filter(is_taught).collect();
        let most = if dataset.folds.is_empty() { Self::MOST } else { 0 };
        let wanted = (dataset.train.len() / Self::ONE_IN).min(most);
        let labels = |item: &usize| dataset.items[*item].annotation.labels();
        let count = |items: &[usize]| {
            let mut counts = HashMap::<_, usize>::new();
            items.iter().flat_map(labels).for_each(|label| *counts.entry(label).or_default() += 1);
            counts
        };
        let mut left = count(&dataset.train);
        let mut held = Vec::new();
        let mut rest = Vec::new();
        for cluster in shuffled_clusters(dataset, &dataset.train, seed) {
            let own = count(&cluster);
            let fits = held.len() < wanted && held.len() + cluster.len() <= 2 * wanted;
            let is_new = !cluster.iter().any(|item| taught.contains(item));
            if fits && is_new && own.iter().all(|(label, count)| left[label] > *count) {
                for (label, count) in own {
                    left.insert(label, left[label] - count);
                }
                held.extend(cluster);
            } else {
                rest.extend(cluster);
            }
        }
        held.sort_unstable();
        rest.sort_unstable();
        Self { held, rest, taught }
    }

    /// If an earlier run taught the body, this lists up to [`Self::MOST`] images that it did not
    /// learn from. Otherwise it lists none.
    pub(super) fn untaught(&self, dataset: &Dataset) -> Vec<usize> {
        let others = dataset.train.iter().copied().filter(|item| !self.taught.contains(item));
        others.take(if self.taught.is_empty() { 0 } else { Self::MOST }).collect()
    }

    pub(super) fn can_judge(&self) -> bool {
        self.held.len() >= Self::LEAST
    }
}

/// Shuffles `items` by cluster, which keeps copies and the images of a group together.
pub(super) fn shuffled_clusters(dataset: &Dataset, items: &[usize], seed: u64) -> Vec<Vec<usize>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for &item in items {
        clusters.entry(dataset.clusters[item]).or_default().push(item);
    }
    let mut clusters: Vec<_> = clusters.into_values().collect();
    clusters.shuffle(&mut generator(seed, Purpose::HoldAside, [0, 0]));
    clusters
}
