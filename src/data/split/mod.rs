//! Which images validate.

mod draw;
mod folds;
mod given;
mod groups;
mod paths;
mod runs;
mod units;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::files::below;
use super::likeness::{Fingerprint, Likeness};
use super::source::{Listing, Sheet};
use super::table::roles;
use super::{DataConfig, Fraction, Item, Problem, Source, SplitConfig, SplitVersion, TaskKind};
use draw::Draw;
use folds::Folds;
pub use folds::Place;
pub use groups::PATH;
use units::Units;

/// The person whom the book holds out.
const BIWI_FOLDER: &str = "13";

pub struct Splitter {
    rule: Rule,
    /// They divide what `rule` leaves for training.
    folds: Option<Folds>,
    /// Each item's, or empty for data without groups.
    pub groups: Vec<Option<String>>,
    draws_by_group: bool,
    seed: u64,
    version: SplitVersion,
    /// What is wrong with the user's own split, or with the groups.
    pub problems: Vec<Problem>,
}

enum Rule {
    /// Whether each item validates, or `None` where that cannot be read.
    Given(Vec<Option<bool>>),
    Drawn(Draw),
}

/// Indices of items.
pub struct Split {
    /// Ascending, as is `valid`.
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
    /// For each item, the first that is a copy of it.
    pub copies: Vec<usize>,
    /// For each item, the first that is of its scene or its group.
    pub units: Vec<usize>,
    /// Whether scenes had to be cut into runs of frames.
    pub has_runs: bool,
    /// Each item's, or empty without folds.
    pub places: Vec<Place>,
}

impl Splitter {
    /// `split` is settled.
    pub fn new(
        data: &DataConfig,
        split: &SplitConfig,
        listing: &Listing,
        seed: u64,
    ) -> Result<Self> {
        let (items, mut problems) = (&listing.items, Vec::new());
        let rule = if let Some(column) = &split.column {
            Rule::Given(given::by_column(column, listing, &mut problems)?)
        } else if let Some(list) = &split.list {
            Rule::Given(given::by_list(data, &below(&listing.root, list), items, &mut problems)?)
        } else if !split.folders.is_empty() {
            Rule::Given(given::by_folders(&split.folders, listing, &mut problems))
        } else if let Some(fraction) = split.fraction {
            let SplitConfig { stratify, version, .. } = *split;
            Rule::Drawn(Draw { fraction: fraction.get(), stratify, version })
        } else {
            Rule::Given(vec![Some(false); items.len()])
        };
        let folds = Folds::of(split)?;
        let mut groups = Vec::new();
        if let Some(name) = split.group.clone().or_else(|| groups::implied(data, listing)) {
            groups = groups::read(&name, data.source, listing)?;
            if split.is_drawn() || folds.is_some() {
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
            let firsts = units::join(&scenes, groups);
            let lots = match self.version {
                SplitVersion::First => units::lots_by_position(&firsts, self.seed),
                SplitVersion::Second => {
                    units::lots_by_content(&firsts, &digests, groups, self.seed)
                }
            };
            Units::new(items, &firsts, &lots, chosen.iter().copied())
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
            units: units::join(&scenes, &self.groups),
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

/// The split that `config` asks for, with nothing left to recognise.
pub fn settle(config: &DataConfig, listing: &Listing) -> Result<SplitConfig> {
    let mut split = config.split.clone();
    let given = [split.column.is_some(), !split.folders.is_empty(), split.list.is_some()];
    // Beside a given split, a group serves the intervals. Folds are always grouped and stratified.
    let shapes_a_draw = split.stratify || (split.group.is_some() && split.is_drawn());
    let drawn = split.fraction.is_some() || (shapes_a_draw && split.folds.is_none());
    match given.into_iter().chain([drawn]).filter(|&way| way).count() {
        0 => {
            let own = own(config.source, listing).unwrap_or_default();
            (split.column, split.folders) = (own.column, own.folders);
        }
        1 => {}
        _ => bail!(
            "data.split asks for two splits; keep `column`, or `folders`, or `list`, or `fraction` and `stratify`"
        ),
    }
    ensure!(
        !split.stratify || matches!(config.task, TaskKind::SingleLabel | TaskKind::MultiLabel),
        "data.split.stratify needs labels, and this task has {}",
        config.task
    );
    // Folds need no other split, and without one they divide all images.
    if split.is_drawn() && split.folds.is_none() {
        split.fraction.get_or_insert_with(Fraction::default);
    }
    if split.group.is_none() && (split.is_drawn() || split.folds.is_some()) {
        split.group = groups::recognise(config, listing)?;
    }
    Ok(split)
}

/// The config's split, or the data's own, if either marks images of this data; else every image
/// validates.
pub fn for_scoring(config: &DataConfig, listing: &Listing) -> (SplitConfig, Splitter) {
    let read = |name: &String| groups::read(name, config.source, listing).ok();
    let group = config.split.group.clone().filter(|name| read(name).is_some());
    let version = config.split.version;
    let given = [Some(config.split.clone()), own(config.source, listing)];
    for split in given.into_iter().flatten().filter(|split| !split.is_drawn()) {
        let split = SplitConfig { group: group.clone(), folds: None, fold: None, version, ..split };
        if let Ok(splitter) = Splitter::new(config, &split, listing, 0)
            && matches!(&splitter.rule, Rule::Given(validates) if validates.contains(&Some(true)))
        {
            return (split, splitter);
        }
    }
    let group = group.or_else(|| groups::implied(config, listing));
    let splitter = Splitter {
        rule: Rule::Given(vec![Some(true); listing.items.len()]),
        folds: None,
        groups: group.as_ref().and_then(read).unwrap_or_default(),
        draws_by_group: false,
        seed: 0,
        version,
        problems: Vec::new(),
    };
    (SplitConfig::default(), splitter)
}

/// The split that the data brings along, if any.
fn own(source: Source, listing: &Listing) -> Option<SplitConfig> {
    if let Some(Sheet { table, .. }) = &listing.sheet
        && let Some(column) = roles::split(table)
    {
        return Some(SplitConfig {
            column: Some(table.names[column].clone()),
            ..SplitConfig::default()
        });
    }
    let top: BTreeSet<_> =
        listing.items.iter().filter_map(|item| Some(item.name.split_once('/')?.0)).collect();
    let validates = |folder: &&str| match source {
        Source::Biwi => *folder == BIWI_FOLDER && top.len() > 1,
        // Without a training folder, `valid` is the name of a class.
        _ => {
            roles::side(folder) == Some(true)
                && top.iter().any(|other| roles::side(other) == Some(false))
        }
    };
    let folders: Vec<_> = top.iter().copied().filter(validates).map(String::from).collect();
    (!folders.is_empty()).then(|| SplitConfig { folders, ..SplitConfig::default() })
}
