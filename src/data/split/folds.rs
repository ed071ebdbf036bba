//! Seeded folds that keep copies and groups together, and every label in training.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::clusters::Clusters;
use crate::data::SplitConfig;
use crate::data::tally::Tally;

/// More folds than this would be leaving one out, which no network is quick enough for.
const MAX_FOLDS: usize = 100;

#[derive(Clone, Copy)]
pub struct Folds {
    count: usize,
    /// The fold that validates, counted from 0.
    pub validating: usize,
}

/// What an item is to the folds.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Place {
    /// It is unreadable, or in the data's own validation split.
    Outside,
    /// No fold can take it without taking a label out of training.
    AlwaysTrains,
    Fold(usize),
}

impl Folds {
    /// These folds serve only for dealing, where each validates in turn.
    pub fn all(count: usize) -> Self {
        Self { count, validating: 0 }
    }

    pub fn of(config: &SplitConfig) -> Result<Option<Self>> {
        let (count, fold) = match (config.folds, config.fold) {
            (None, None) => return Ok(None),
            (Some(count), Some(fold)) => (count, fold),
            _ => bail!(
                "data.split.folds and data.split.fold go together; `train --folds K` sets both, \
                 and trains every fold"
            ),
        };
        ensure!(
            (2..=MAX_FOLDS).contains(&count),
            "data.split.folds must be from 2 to {MAX_FOLDS}, not {count}"
        );
        ensure!(
            (1..=count).contains(&fold),
            "data.split.fold must be from 1 to {count}, not {fold}"
        );
        Ok(Some(Self { count, validating: fold - 1 }))
    }

    /// Returns each item's place, where `items` is their number. Each cluster goes to the fold that
    /// has least of its rarest label, and then fewest images.
    pub fn deal(self, mut clusters: Clusters, items: usize) -> Vec<Place> {
        // Large groups go first, so that small ones can even out the folds.
        clusters.clusters.sort_by_key(|cluster| Reverse(cluster.tally.images));
        clusters.stratify();
        let mut folds: Vec<_> = (0..self.count).map(|_| Tally::default()).collect();
        let mut places = vec![Place::Outside; items];
        for cluster in &clusters.clusters {
            let open = (0..self.count)
                .filter(|&fold| clusters.all.can_spare(&folds[fold], &cluster.tally));
            let emptiest = open.min_by_key(|&fold| {
                (cluster.stratum.map(|label| folds[fold].count(label)), folds[fold].images)
            });
            if let Some(fold) = emptiest {
                folds[fold].add(&cluster.tally);
            }
            for &item in &cluster.items {
                places[item] = emptiest.map_or(Place::AlwaysTrains, Place::Fold);
            }
        }
        places
    }
}
