//! Which images validate.

mod draw;
mod folds;
mod given;
mod groups;
mod units;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::files::below;
use super::source::{Listing, Sheet};
use super::table::roles;
use super::{DataConfig, Fraction, Item, Problem, Source, SplitConfig, TaskKind};
use draw::Draw;
use folds::Folds;
pub use folds::Place;
use units::Units;

/// The person whom the book holds out.
const BIWI_FOLDER: &str = "13";

pub struct Splitter {
    rule: Rule,
    /// They divide what `rule` leaves for training.
    folds: Option<Folds>,
    /// Each item's, or empty for data without groups.
    groups: Vec<Option<String>>,
    seed: u64,
    /// What is wrong with the user's own split, or with the groups.
    pub problems: Vec<Problem>,
}

enum Rule {
    /// Whether each item validates, or `None` where that cannot be read.
    Given(Vec<Option<bool>>),
    Drawn {
        draw: Draw,
        by_group: bool,
    },
}

/// Indices of items.
pub struct Split {
    /// Ascending, as is `valid`.
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
    /// For each item, the first that is a copy of it or of its group.
    pub units: Vec<usize>,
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
            let draw = Draw { fraction: fraction.get(), stratify: split.stratify };
            Rule::Drawn { draw, by_group: split.group.is_some() }
        } else {
            Rule::Given(vec![Some(false); items.len()])
        };
        let folds = Folds::of(split)?;
        let mut groups = Vec::new();
        if let Some(name) = split.group.clone().or_else(|| groups::implied(data.source, listing)) {
            groups = groups::read(&name, listing)?;
            if split.is_drawn() || folds.is_some() {
                problems.extend(groups::blanks(&name, &groups, items));
            }
        }
        Ok(Self { rule, folds, groups, seed, problems })
    }

    /// `digests` identifies each item's content, and is `None` for an item to leave out.
    pub fn split(&self, items: &[Item], digests: &[Option<u128>]) -> Split {
        let readable = || (0..items.len()).filter(|&item| digests[item].is_some());
        let units = units::join(digests, &self.groups);
        let validates = match &self.rule {
            Rule::Given(validates) => validates.clone(),
            Rule::Drawn { draw, by_group } => {
                let firsts = if *by_group { units.clone() } else { units::join(digests, &[]) };
                draw.validates(Units::shuffled(items, &firsts, readable(), self.seed), items.len())
            }
        };
        let side = |side| readable().filter(|&item| validates[item] == Some(side)).collect();
        let (train, valid): (Vec<_>, _) = (side(false), side(true));
        let Some(folds) = self.folds else {
            return Split { train, valid, units, places: Vec::new() };
        };
        let shuffled = Units::shuffled(items, &units, train.iter().copied(), self.seed);
        let places = folds.deal(shuffled, items.len());
        let (valid, train) =
            train.into_iter().partition(|&item| places[item] == Place::Fold(folds.validating));
        Split { train, valid, units, places }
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
    if let (None, Some(sheet)) = (&split.group, &listing.sheet)
        && (split.is_drawn() || split.folds.is_some())
    {
        split.group = groups::column(sheet)?;
    }
    Ok(split)
}

/// The config's split, or the data's own, if either marks images of this data; else every image
/// validates.
pub fn for_scoring(config: &DataConfig, listing: &Listing) -> (SplitConfig, Splitter) {
    let group = (config.split.group.clone()).filter(|name| groups::read(name, listing).is_ok());
    let given = [Some(config.split.clone()), own(config.source, listing)];
    for split in given.into_iter().flatten().filter(|split| !split.is_drawn()) {
        let split = SplitConfig { group: group.clone(), folds: None, fold: None, ..split };
        if let Ok(splitter) = Splitter::new(config, &split, listing, 0)
            && matches!(&splitter.rule, Rule::Given(validates) if validates.contains(&Some(true)))
        {
            return (split, splitter);
        }
    }
    let group = group.or_else(|| groups::implied(config.source, listing));
    let splitter = Splitter {
        rule: Rule::Given(vec![Some(true); listing.items.len()]),
        folds: None,
        groups: group.and_then(|name| groups::read(&name, listing).ok()).unwrap_or_default(),
        seed: 0,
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
