//! A seeded split that keeps each unit together, and every label in training.

use super::units::{Unit, Units};
use crate::data::SplitVersion;
use crate::data::tally::Tally;

/// A label on so many images gets one on each side.
const BOTH_SIDES_FROM: usize = 4;

pub struct Draw {
    pub fraction: f64,
    pub stratify: bool,
    pub version: SplitVersion,
}

impl Draw {
    /// Whether each of `items` items validates.
    pub fn validates(&self, mut units: Units, items: usize) -> Vec<Option<bool>> {
        if self.stratify {
            units.stratify();
        }
        let mut held =
            Held { all: &units.all, tally: Tally::default(), validates: vec![Some(false); items] };
        let is_first_version = self.version == SplitVersion::First;
        if self.stratify || is_first_version {
            self.by_quota(&units.units, &mut held);
        } else {
            self.by_lot(&units.units, &mut held);
        }
        if !is_first_version {
            held.take_missing_labels(&units.units);
        }
        if held.tally.images == 0 {
            let spare = units.units.iter().filter(|unit| held.can_take(unit));
            if let Some(smallest) = spare.min_by_key(|unit| unit.tally.images) {
                held.take(smallest);
            }
        }
        held.validates
    }

    /// Each unit's own lot decides, so it keeps its side as the data grows. The price is a share
    /// that is right only on average.
    fn by_lot<'a>(&self, units: &[Unit<'a>], held: &mut Held<'a>) {
        let highest_lot = (self.fraction * u64::MAX as f64) as u64;
        // Among a few large groups, luck alone could leave little to train on.
        let most = self.fraction.midpoint(1.0) * held.all.images as f64;
        for unit in units.iter().take_while(|unit| unit.lot <= highest_lot) {
            let fits = (held.tally.images + unit.tally.images) as f64 <= most;
            if fits && !unit.tally.dominates(held.all) && held.can_take(unit) {
                held.take(unit);
            }
        }
    }

    /// Takes units in their order until the share is reached, of all images or of each stratum.
    fn by_quota<'a>(&self, units: &[Unit<'a>], held: &mut Held<'a>) {
        for unit in units {
            let count = |tally: &Tally| {
                unit.stratum.map_or(tally.images, |label| tally.count(label)) as f64
            };
            let wanted = self.fraction * count(held.all);
            let wanted = if unit.stratum.is_some() { wanted } else { wanted.floor() };
            let comes_closer = count(&held.tally) + count(&unit.tally) / 2.0 < wanted;
            if comes_closer && held.can_take(unit) {
                held.take(unit);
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
    fn can_take(&self, unit: &Unit) -> bool {
        self.all.can_spare(&self.tally, &unit.tally)
    }

    fn take(&mut self, unit: &Unit<'a>) {
        self.tally.add(&unit.tally);
        unit.items.iter().for_each(|&item| self.validates[item] = Some(true));
    }

    /// Gives each label that validation lacks its unit of the lowest lot, if possible one that
    /// leaves most of every label to training.
    fn take_missing_labels(&mut self, units: &[Unit<'a>]) {
        for may_dominate in [false, true] {
            for unit in units {
                let is_missing = |label| {
                    self.tally.count(label) == 0 && self.all.count(label) >= BOTH_SIDES_FROM
                };
                if unit.tally.labels().any(is_missing)
                    && (may_dominate || !unit.tally.dominates(self.all))
                    && self.can_take(unit)
                {
                    self.take(unit);
                }
            }
        }
    }
}
