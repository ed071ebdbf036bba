//! A seeded split that keeps each cluster together, and every label in training.

use super::clusters::{Cluster, Clusters};
use crate::data::SplitVersion;
use crate::data::tally::Tally;

/// A label that is on at least this many images gets one on each side.
const BOTH_SIDES_FROM: usize = 4;

pub struct Draw {
    pub fraction: f64,
    pub stratify: bool,
    pub version: SplitVersion,
}

impl Draw {
    /// Says for each item whether it validates. `items` is their number.
    pub fn validates(&self, mut clusters: Clusters, items: usize) -> Vec<Option<bool>> {
        if self.stratify {
            clusters.stratify();
        }
        let mut held = Held {
            all: &clusters.all,
            tally: Tally::default(),
            validates: vec![Some(false); items],
        };
        let is_first_version = self.version == SplitVersion::First;
        if self.stratify || is_first_version {
            self.by_quota(&clusters.clusters, &mut held);
        } else {
            self.by_lot(&clusters.clusters, &mut held);
        }
        if !is_first_version {
            held.take_missing_labels(&clusters.clusters);
        }
        if held.tally.images == 0 {
            let spare = clusters.clusters.iter().filter(|cluster| held.can_take(cluster));
            if let Some(smallest) = spare.min_by_key(|cluster| cluster.tally.images) {
                held.take(smallest);
            }
        }
        held.validates
    }

    /// Each cluster's own lot decides, so it keeps its side as the data grows. The price is a share
    /// that is right only on average.
    fn by_lot<'a>(&self, clusters: &[Cluster<'a>], held: &mut Held<'a>) {
        let highest_lot = (self.fraction * u64::MAX as f64) as u64;
        // Among a few large groups, luck alone could leave little to train on.
        let most = self.fraction.midpoint(1.0) * held.all.images as f64;
        for cluster in clusters.iter().take_while(|cluster| cluster.lot <= highest_lot) {
            let fits = (held.tally.images + cluster.tally.images) as f64 <= most;
            if fits && !cluster.tally.dominates(held.all) && held.can_take(cluster) {
                held.take(cluster);
            }
        }
    }

    /// Takes clusters in their order until the share is reached, of all images or of each stratum.
    fn by_quota<'a>(&self, clusters: &[Cluster<'a>], held: &mut Held<'a>) {
        for cluster in clusters {
            let count = |tally: &Tally| {
                cluster.stratum.map_or(tally.images, |label| tally.count(label)) as f64
            };
            let wanted = self.fraction * count(held.all);
            let wanted = if cluster.stratum.is_some() { wanted } else { wanted.floor() };
            let comes_closer = count(&held.tally) + count(&cluster.tally) / 2.0 < wanted;
            if comes_closer && held.can_take(cluster) {
                held.take(cluster);
            }
        }
    }
}

/// What validates so far.
struct Held<'a> {
    all: &'a Tally<'a>,
    tally: Tally<'a>,
    validates: Vec<Option<bool>>,
}

impl<'a> Held<'a> {
    fn can_take(&self, cluster: &Cluster) -> bool {
        self.all.can_spare(&self.tally, &cluster.tally)
    }

    fn take(&mut self, cluster: &Cluster<'a>) {
        self.tally.add(&cluster.tally);
        cluster.items.iter().for_each(|&item| self.validates[item] = Some(true));
    }

    /// Gives each label that validation lacks its cluster of the lowest lot, if possible one that
    /// leaves most of every label to training.
    fn take_missing_labels(&mut self, clusters: &[Cluster<'a>]) {
        for may_dominate in [false, true] {
            for cluster in clusters {
                let is_missing = |label| {
                    self.tally.count(label) == 0 && self.all.count(label) >= BOTH_SIDES_FROM
                };
                if cluster.tally.labels().any(is_missing)
                    && (may_dominate || !cluster.tally.dominates(self.all))
                    && self.can_take(cluster)
                {
                    self.take(cluster);
                }
            }
        }
    }
}
