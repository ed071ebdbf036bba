//! A seeded split that keeps copies and groups together, and every label in training.

use super::units::{Tally, Unit, Units};

pub struct Draw {
    pub fraction: f64,
    pub stratify: bool,
}

impl Draw {
    /// Whether each of `items` items validates.
    pub fn validates(&self, mut units: Units, items: usize) -> Vec<Option<bool>> {
        if self.stratify {
            units.stratify();
        }
        let Units { units, all } = units;
        let mut held = Tally::default();
        let mut validates = vec![Some(false); items];
        let mut hold =
            |unit: &Unit| unit.items.iter().for_each(|&item| validates[item] = Some(true));
        for unit in &units {
            let (have, more, wanted) = match unit.stratum {
                Some(label) => (
                    held.count(label),
                    unit.tally.count(label),
                    self.fraction * all.count(label) as f64,
                ),
                None => {
                    (held.images, unit.tally.images, (self.fraction * all.images as f64).floor())
                }
            };
            let comes_closer = have as f64 + more as f64 / 2.0 < wanted;
            if comes_closer && all.can_spare(&held, &unit.tally) {
                held.add(&unit.tally);
                hold(unit);
            }
        }
        if held.images == 0 {
            let spare = units.iter().filter(|unit| all.can_spare(&held, &unit.tally));
            if let Some(smallest) = spare.min_by_key(|unit| unit.tally.images) {
                hold(smallest);
            }
        }
        validates
    }
}
