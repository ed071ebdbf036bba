//! What a model was trained on, kept so that later scores can allow for it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::Dataset;
use super::likeness::{Fingerprint, Likeness, Sketch};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exposure {
    /// Runs of release 0.1 have none.
    sketches: Vec<Sketch>,
    groups: BTreeSet<String>,
}

impl Exposure {
    /// Records `dataset`'s training images.
    pub fn of(dataset: &Dataset) -> Self {
        let prints = dataset.train.iter().filter_map(|&item| dataset.store.fingerprint(item));
        let groups = dataset.train.iter().filter_map(|&item| dataset.group(item));
        Self {
            sketches: prints.filter_map(|print| print.sketch.cloned()).collect(),
            groups: groups.map(String::from).collect(),
        }
    }

    /// Adds the training images of the `earlier` model, which this one went on from. `kept` has the
    /// indices of those to add.
    pub fn extend(&mut self, earlier: &Self, kept: &[usize]) {
        self.sketches.extend(kept.iter().filter_map(|&image| earlier.sketches.get(image)).cloned());
        self.groups.extend(earlier.groups.iter().cloned());
    }

    /// Whether copies that were resized or recompressed can be recognised.
    pub fn knows_near_copies(&self) -> bool {
        !self.sketches.is_empty()
    }

    /// Takes copies of the training images out of `dataset`'s validation images, and marks those
    /// that share a scene or a group with one. `digests` are those of the training images, in
    /// order. Returns how many images it took out.
    pub fn apply(&self, digests: &[u128], dataset: &mut Dataset) -> usize {
        let trained = (digests.iter().enumerate())
            .map(|(image, &digest)| Some(Fingerprint { digest, sketch: self.sketches.get(image) }));
        let new = dataset.valid.iter().map(|&item| dataset.store.fingerprint(item));
        let Likeness { copies, scenes } = Likeness::of(&trained.chain(new).collect::<Vec<_>>());

        // Training images come first, so a set that holds any is named by one of them.
        let known = digests.len();
        let has_known_group =
            |item| dataset.group(item).is_some_and(|name| self.groups.contains(name));
        let seen: HashSet<_> = (dataset.valid.iter().zip(&scenes[known..]))
            .filter(|&(&item, &scene)| scene < known || has_known_group(item))
            .map(|(&item, _)| dataset.clusters[item])
            .collect();
        // Where training left no sketches, the data's own training side is the best guess.
        if self.knows_near_copies() {
            dataset.seen_clusters = seen;
        }
        let kept = dataset.valid.iter().zip(&copies[known..]).filter(|&(_, &first)| first >= known);
        let kept: Vec<_> = kept.map(|(&item, _)| item).collect();
        let left_out = dataset.valid.len() - kept.len();
        dataset.valid = kept;
        left_out
    }
}
