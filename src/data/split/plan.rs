//! Weighs the split that the config asks for against the sides that the data brings along.

use anyhow::{Result, bail, ensure};

use super::{given, groups};
use crate::data::files::below;
use crate::data::side::Side;
use crate::data::source::Listing;
use crate::data::table::roles;
use crate::data::{DataConfig, Fraction, Problem, SplitConfig, TaskKind};

/// The side of each item, or `None` where it cannot be read.
type Sides = Vec<Option<Side>>;

/// A split with nothing left to recognise.
#[derive(Clone)]
pub struct Plan {
    pub config: SplitConfig,
    /// `None` for a split that is drawn. Every item that does not train validates.
    pub sides: Option<Sides>,
    /// How many images of the test side were taken out of the listing.
    pub test: usize,
    pub test_validates: bool,
}

impl Plan {
    /// Takes the test side out of `listing`, unless it has to validate.
    pub fn for_training(data: &DataConfig, listing: &mut Listing) -> Result<Self> {
        let mut config = data.split.clone();
        if config.trains_on_all() {
            (config.column, config.folders, config.list) = (None, Vec::new(), None);
        }
        let given = [config.column.is_some(), !config.folders.is_empty(), config.list.is_some()];
        // Beside a given split, a group serves the intervals. Folds are always grouped and stratified.
        let shapes_a_draw = config.stratify || (config.group.is_some() && !config.is_given());
        let is_drawn = config.fraction.is_some() || (shapes_a_draw && config.folds.is_none());
        if given.into_iter().chain([is_drawn]).filter(|&way| way).count() > 1 {
            bail!(
                "data.split asks for two splits; keep `column`, or `folders`, or `list`, or `fraction` and `stratify`"
            );
        }
        ensure!(
            !config.stratify || matches!(data.task, TaskKind::SingleLabel | TaskKind::MultiLabel),
            "data.split.stratify needs labels, and this task has {}",
            data.task
        );

        let mut problems = Vec::new();
        let sides = marked(data, listing, &mut problems)?;
        let has = |side| sides.contains(&Some(side));
        let has_column = !own_columns(listing).is_empty();
        let may_validate = !is_drawn && config.folds.is_none() && !data.is_of_first_release();
        let test_validates = has(Side::Test) && !has(Side::Valid) && may_validate;
        // A column of nothing but `train` beside a test side says no more than folders would.
        let is_marked = has(Side::Valid) || test_validates || (has_column && !has(Side::Test));
        let is_given = config.is_given() || (!is_drawn && is_marked);
        if is_given {
            listing.problems.extend(problems);
        }
        // Folds need no other split, and without one they divide all images.
        if !is_given && config.folds.is_none() {
            config.fraction.get_or_insert_with(Fraction::default);
        }
        let left_out = (!test_validates).then_some(Side::Test);
        let mut plan = Self::without(left_out, sides, config, listing);
        plan.sides.take_if(|_| !is_given);
        if plan.config.group.is_none() && (!is_given || plan.config.folds.is_some()) {
            plan.config.group = groups::recognise(data, listing)?;
        }
        Ok(Self { test_validates, ..plan })
    }

    /// The config's split, or the data's own, if either marks images of this data; else every image
    /// validates.
    pub fn for_scoring(data: &DataConfig, listing: &mut Listing) -> Self {
        let config = scoring_config(data, listing);
        let own = DataConfig { split: config.clone(), ..data.clone() };
        let marks = [data, &own].into_iter().filter_map(|data| {
            let mut problems = Vec::new();
            Some((marked(data, listing, &mut problems).ok()?, problems))
        });
        let mut marks: Vec<_> = marks.collect();
        for (wanted, left_out) in [(Side::Valid, Some(Side::Test)), (Side::Test, None)] {
            if let Some(at) = marks.iter().position(|(sides, _)| sides.contains(&Some(wanted))) {
                let (sides, problems) = marks.swap_remove(at);
                listing.problems.extend(problems);
                return Self::without(left_out, sides, config, listing);
            }
        }
        Self::without(None, vec![Some(Side::Valid); listing.items.len()], config, listing)
    }

    /// The test side validates, and the validation side is taken out of `listing`.
    pub fn for_test(data: &DataConfig, listing: &mut Listing) -> Result<Self> {
        let config = scoring_config(data, listing);
        let own = DataConfig { split: config.clone(), ..data.clone() };
        let sides = marked(data, listing, &mut Vec::new());
        let sides = sides.or_else(|_| marked(&own, listing, &mut Vec::new()))?;
        ensure!(
            sides.contains(&Some(Side::Test)) || !listing.test_problems.is_empty(),
            "{} has no test side with labels: no `test` folder or table, and no `test` in a column \
             of sides. To score other images, name them with --data and leave out --test",
            listing.root.display()
        );
        Ok(Self { test: 0, ..Self::without(Some(Side::Valid), sides, config, listing) })
    }

    fn without(
        side: Option<Side>,
        mut sides: Sides,
        config: SplitConfig,
        listing: &mut Listing,
    ) -> Self {
        let is_kept: Vec<_> = sides.iter().map(|own| side.is_none() || *own != side).collect();
        listing.retain(&is_kept);
        sides.retain(|own| side.is_none() || *own != side);
        if side == Some(Side::Test) {
            // Nothing that is wrong with the test side keeps training from starting.
            listing.problems.extend(listing.test_problems.drain(..).map(Problem::of_test_side));
        }
        listing.problems.append(&mut listing.test_problems);
        Self {
            config,
            test: is_kept.len() - sides.len(),
            sides: Some(sides),
            test_validates: false,
        }
    }

    /// What groups the images, even if only the intervals use it.
    pub fn group(&self, data: &DataConfig, listing: &Listing) -> Option<String> {
        self.config.group.clone().or_else(|| groups::implied(data, listing))
    }

    /// The columns that hold the split, if the data's own is used.
    pub fn columns(&self, listing: &Listing) -> Vec<String> {
        match &self.config.column {
            None if self.sides.is_some() && !self.config.is_given() => own_columns(listing),
            named => named.iter().cloned().collect(),
        }
    }
}

/// Keeps of the config's split only a group that this data has too.
fn scoring_config(data: &DataConfig, listing: &Listing) -> SplitConfig {
    let group = data.split.group.clone();
    let group = group.filter(|name| groups::read(name, data.source, listing).is_ok());
    SplitConfig { group, version: data.split.version, ..SplitConfig::default() }
}

/// The sides that the config gives, or else the data. The data's test side stays one unless the
/// config has it validate.
fn marked(data: &DataConfig, listing: &Listing, problems: &mut Vec<Problem>) -> Result<Sides> {
    let split = &data.split;
    let mut own_problems = Vec::new();
    let own = own(listing, &mut own_problems)?;
    let given = if let Some(column) = &split.column {
        given::by_column(column, listing, problems)?
    } else if let Some(list) = &split.list {
        given::by_list(data, &below(&listing.root, list), &listing.items, problems)?
    } else if !split.folders.is_empty() {
        given::by_folders(&split.folders, listing, problems)
    } else {
        problems.extend(own_problems);
        return Ok(own);
    };
    let side = |(given, own)| match (given, own) {
        (Some(Side::Train), Some(Side::Test)) => own,
        _ => given,
    };
    Ok(given.into_iter().zip(own).map(side).collect())
}

fn own(listing: &Listing, problems: &mut Vec<Problem>) -> Result<Sides> {
    let columns = own_columns(listing);
    if columns.is_empty() {
        return Ok(listing.sides.iter().map(|side| side.or(Some(Side::Train))).collect());
    }
    let mut sides = vec![Some(Side::Train); listing.items.len()];
    // If there are both `is_valid` and `is_test`, the one that is true counts.
    for column in columns {
        for (side, marked) in sides.iter_mut().zip(given::by_column(&column, listing, problems)?) {
            *side = side.zip(marked).map(|(side, marked)| side.max(marked));
        }
    }
    Ok(sides)
}

fn own_columns(listing: &Listing) -> Vec<String> {
    let Some(sheet) = &listing.sheet else { return Vec::new() };
    let mut columns = roles::splits(sheet.table());
    columns.retain(|column| !sheet.targets.columns.contains(column));
    columns.into_iter().map(|column| sheet.table().names[column].clone()).collect()
}
