//! Which images validate.

mod clusters;
mod draw;
mod folds;
mod given;
mod groups;
mod paths;
mod plan;
mod redraw;
mod runs;

use anyhow::Result;

use super::likeness::{Fingerprint, Likeness};
use super::side::Side;
use super::source::Listing;
use super::{DataConfig, Item, Problem, SplitConfig, SplitVersion};
use clusters::Clusters;
use draw::Draw;
use folds::Folds;
pub use folds::Place;
pub use plan::Plan;

pub struct Splitter {
    rule: Rule,
    /// The folds divide what `rule` leaves for training.
    folds: Option<Folds>,
    /// Each item's group. It is empty for data without groups.
    pub groups: Vec<Option<String>>,
    draws_by_group: bool,
    seed: u64,
    version: SplitVersion,
    /// What is wrong with the groups.
    pub problems: Vec<Problem>,
}

enum Rule {
    /// Whether each item validates, or `None` where that cannot be read.
    Given(Vec<Option<bool>>),
    Drawn(Draw),
}

/// The lists hold indices of items.
pub struct Split {
    /// Both `train` and `valid` are ascending.
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
    /// For each item, the first that is a copy of it.
    pub copies: Vec<usize>,
    /// Each item's cluster, named by its first item.
    pub clusters: Vec<usize>,
    /// Whether scenes had to be cut into runs of frames.
    pub has_runs: bool,
    /// Each item's place among the folds. It is empty without folds.
    pub places: Vec<Place>,
}

impl Splitter {
    pub fn new(data: &DataConfig, plan: &Plan, listing: &Listing, seed: u64) -> Result<Self> {
        let split = &plan.config;
        let items = &listing.items;
        let mut problems = Vec::new();
        let rule = if let Some(sides) = &plan.sides {
            Rule::Given(sides.iter().map(|side| side.map(|side| side != Side::Train)).collect())
        } else if let Some(fraction) = split.fraction.filter(|it| it.get() > 0.0) {
            let SplitConfig { stratify, version, .. } = *split;
            Rule::Drawn(Draw { fraction: fraction.get(), stratify, version })
        } else {
            Rule::Given(vec![Some(false); items.len()])
        };
        let folds = Folds::of(split)?;
        let mut groups = Vec::new();
        if let Some(name) = plan.group(data, listing) {
            groups = groups::read(&name, data.source, listing)?;
            if plan.sides.is_none() || folds.is_some() {
                problems.extend(groups::blanks(&name, &groups, items));
            }
        }
        let draws_by_group = split.group.is_some();
        Ok(Self { rule, folds, groups, draws_by_group, seed, version: split.version, problems })
    }

    /// The items that validate, as far as that is known before their images are read.
    pub fn marked(&self) -> Vec<usize> {
        match (&self.rule, self.folds) {
            (Rule::Given(validates), None) => {
                (0..validates.len()).filter(|&item| validates[item] == Some(true)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// An item without a fingerprint is left out.
    pub fn split(&self, items: &[Item], mut images: Vec<Option<Fingerprint>>) -> Split {
        let is_first_version = self.version == SplitVersion::First;
        if is_first_version {
            images.iter_mut().flatten().for_each(|image| image.sketch = None);
        }
        let digests: Vec<_> = images.iter().map(|image| Some(image.as_ref()?.digest)).collect();
        let mut likeness = Likeness::of_items(items, &images);
        let has_runs = !is_first_version && runs::cut(&mut likeness, items, &digests, &self.groups);
        let Likeness { copies, scenes } = likeness;
        let shuffled = |groups: &[Option<String>], chosen: &[usize]| {
            let firsts = clusters::join(&scenes, groups);
            let lots = match self.version {
                SplitVersion::First => clusters::lots_by_position(&firsts, self.seed),
                SplitVersion::Second => {
                    clusters::lots_by_content(&firsts, &digests, groups, self.seed)
                }
            };
            Clusters::new(items, &firsts, &lots, chosen.iter().copied())
        };

        let readable: Vec<_> = (0..items.len()).filter(|&item| digests[item].is_some()).collect();
        let validates = match &self.rule {
            Rule::Given(validates) => validates.clone(),
            Rule::Drawn(draw) => {
                let groups = if self.draws_by_group { &self.groups[..] } else { &[] };
                draw.validates(shuffled(groups, &readable), items.len())
            }
        };
        let side =
            |side| readable.iter().copied().filter(|&item| validates[item] == Some(side)).collect();
        let mut split = Split {
            train: side(false),
            valid: side(true),
            copies,
            clusters: clusters::join(&scenes, &self.groups),
            has_runs,
            places: Vec::new(),
        };
        if let Some(folds) = self.folds {
            split.places = folds.deal(shuffled(&self.groups, &split.train), items.len());
            let validates = |&item: &usize| split.places[item] == Place::Fold(folds.validating);
            (split.valid, split.train) = split.train.iter().copied().partition(validates);
        }
        split
    }
}
