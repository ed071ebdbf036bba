//! An open data set: its images, their sides and its problems.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::split::{Place, Plan};
use super::{ImageStore, Item, Problem, ProblemGroup, ProblemKind, Range, Severity, TaskKind};

const TEST_VALIDATES: &str = "the data has no validation side, so its test side validates";

#[derive(Clone)]
pub struct Dataset {
    pub kind: TaskKind,
    /// This includes images that are on neither side: skipped ones, validation's copies of training
    /// images, and those that folds set aside.
    pub items: Vec<Item>,
    /// The names of the values, for a task of values.
    pub columns: Vec<String>,
    /// The names of the points, for a task of points. Empty where the data names none.
    pub point_names: Vec<String>,
    /// Indices into `items`, ascending.
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
    /// If there is no validation side, these parts of `train` validate in turn. Each is ascending.
    pub folds: Vec<Vec<usize>>,
    /// How many images the test side keeps apart. They are not among `items`.
    pub test: usize,
    /// How many images the data holds without a target. They are on neither side.
    pub unlabelled: usize,
    /// The levels that span the deep training images, unless they span their format's own.
    pub range: Option<Range>,
    /// How the sides were chosen.
    pub(super) plan: Plan,
    /// Each item's cluster, named by its first item. A cluster holds the images that share a scene
    /// or a group, and copies share a scene.
    pub clusters: Vec<usize>,
    /// For each item, the first that is a copy of it.
    pub(super) copies: Vec<usize>,
    /// Each item's group. It is empty for data without groups.
    pub(super) groups: Vec<Option<String>>,
    /// The clusters that the model trains on.
    pub(super) seen_clusters: HashSet<usize>,
    /// Each item's place among the folds. It is empty without folds.
    pub(super) places: Vec<Place>,
    /// Has the same indices as `items`.
    pub store: Arc<ImageStore>,
    pub problems: Vec<Problem>,
}

/// How many images of each side have a label.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LabelCount {
    pub train: usize,
    pub valid: usize,
    #[serde(skip)]
    pub(super) first_item: usize,
}

impl Dataset {
    /// Fails with one error that lists whatever keeps training from starting.
    pub fn require_usable(&self) -> Result<()> {
        self.require(|_| true)
    }

    /// Requires only that the images can be looked at. Unlike [`Self::require_usable`], it accepts
    /// any split and any number of labels.
    pub fn require_readable(&self) -> Result<()> {
        self.require(|kind| {
            self.train.is_empty() && self.valid.is_empty()
                || !matches!(kind, ProblemKind::BadSplit | ProblemKind::LabelCount)
        })
    }

    fn require(&self, matters: impl Fn(ProblemKind) -> bool) -> Result<()> {
        const SHOWN: usize = 100;
        let errors = self
            .problems
            .iter()
            .filter(|problem| problem.severity == Severity::Error && matters(problem.kind));
        let groups: Vec<_> =
            ProblemGroup::all(errors, SHOWN).map(|group| group.to_string()).collect();
        if !groups.is_empty() {
            bail!("the data cannot be used as it is\n{}", groups.join("\n"));
        }
        Ok(())
    }

    /// What to tell the user before the first step.
    pub fn warnings(&self) -> impl Iterator<Item = ProblemGroup<'_>> {
        const SHOWN: usize = 5;
        ProblemGroup::all(
            self.problems.iter().filter(|problem| problem.severity == Severity::Warning),
            SHOWN,
        )
    }

    /// What a reader of any score on this split must know.
    pub fn caveats(&self) -> impl Iterator<Item = String> {
        let problems = self.problems.iter().filter(|problem| problem.kind == ProblemKind::OneScene);
        let test = self.plan.test_validates.then(|| TEST_VALIDATES.to_owned());
        problems.map(|problem| problem.message.clone()).chain(test)
    }

    /// Whether the model trains on an image of the same group or scene.
    pub fn is_seen(&self, item: usize) -> bool {
        self.seen_clusters.contains(&self.clusters[item])
    }

    pub(super) fn group(&self, item: usize) -> Option<&str> {
        self.groups.get(item)?.as_deref()
    }

    pub fn label_counts(&self) -> BTreeMap<&str, LabelCount> {
        let mut counts = BTreeMap::new();
        for (side, validates) in [(&self.train, false), (&self.valid, true)] {
            for &item in side {
                for label in self.items[item].annotation.labels() {
                    let count = counts.entry(label.as_str()).or_insert(LabelCount {
                        train: 0,
                        valid: 0,
                        first_item: item,
                    });
                    *(if validates { &mut count.valid } else { &mut count.train }) += 1;
                }
            }
        }
        counts
    }

    /// `None` for an image that cannot be read.
    pub fn digest_of(&self, item: usize) -> Option<u128> {
        self.store.info(item).ok().map(|info| info.digest)
    }

    pub fn digest(&self) -> DataDigest {
        let images: Vec<_> = (0..self.items.len()).map(|item| self.digest_of(item)).collect();
        let annotations: Vec<_> = self.items.iter().map(|item| &item.annotation).collect();
        DataDigest {
            images: fingerprint(&images),
            annotations: fingerprint(&(&self.columns, annotations)),
            // The folds of one division share a digest: the config says which of them validates.
            split: match &self.places[..] {
                [] => fingerprint(&(&self.train, &self.valid)),
                places => fingerprint(&places),
            },
        }
    }
}

/// Identifies a data set by content, wherever it lies and however its table was saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataDigest {
    pub images: String,
    pub annotations: String,
    pub split: String,
}

impl DataDigest {
    /// The names of the parts that differ.
    pub fn changes(&self, other: &Self) -> Vec<&'static str> {
        let parts = [
            ("images", self.images != other.images),
            ("annotations", self.annotations != other.annotations),
            ("split", self.split != other.split),
        ];
        parts.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
    }
}

fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("lists of numbers and text serialise");
    format!("{:032x}", xxh3_128(&json))
}
