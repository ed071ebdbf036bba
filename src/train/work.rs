//! How far a run has come, and what is still before it.

use super::State;
use super::plan::{Plan, Planned};

/// Amounts of work, in a unit that is only good for comparing them with each other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    done: f64,
    /// What is left of this stage, and the later stages that always run.
    pub sure: f64,
    /// The later stages that may be skipped.
    pub optional: f64,
    /// What one more run of the same plan would take.
    another: Cost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Cost {
    /// A probe's pass through the body. Runs on the same images share it.
    features: f64,
    sure: f64,
    optional: f64,
}

impl Cost {
    fn of(planned: &Planned) -> Self {
        let work = f64::from(planned.stage.rows()) * planned.work_per_row();
        match &planned.stage {
            stage if stage.is_optional() => Self { optional: work, ..Self::default() },
            stage if stage.probe => Self { features: work, ..Self::default() },
            _ => Self { sure: work, ..Self::default() },
        }
    }

    fn sum(stages: &[Self]) -> Self {
        let sum = |part: fn(&Self) -> f64| stages.iter().map(part).sum();
        Self {
            features: sum(|stage| stage.features),
            sure: sum(|stage| stage.sure),
            optional: sum(|stage| stage.optional),
        }
    }

    fn whole(self) -> f64 {
        self.features + self.sure + self.optional
    }
}

impl Work {
    /// `forward` images of the current row have gone through the body without training.
    pub(super) fn new(plan: &Plan, state: &State, forward: usize) -> Self {
        let current = &plan.0[state.stage];
        let done =
            f64::from(state.epoch) * current.work_per_row() + current.work(state.batch, forward);
        Self::at(&Vec::from_iter(plan.0.iter().map(Cost::of)), state.stage, done)
    }

    /// `done` is the work that is finished within the `current` one of the `stages`.
    fn at(stages: &[Cost], current: usize, done: f64) -> Self {
        let later = Cost::sum(&stages[current + 1..]);
        Self {
            done: Cost::sum(&stages[..current]).whole() + done,
            sure: (stages[current].whole() - done).max(0.0) + later.features + later.sure,
            optional: later.optional,
            another: Cost::sum(stages),
        }
    }

    /// A cross-validated run has several `fits`. Given the work of number `fit`, counted from 0,
    /// this returns the work of the whole run.
    pub(super) fn of_fit(self, fit: usize, fits: usize) -> Self {
        let Cost { features, sure, optional } = self.another;
        Self {
            done: self.done + fit as f64 * sure,
            another: Cost { features, sure: fits as f64 * sure, optional: fits as f64 * optional },
            ..self.followed_by(fits - fit - 1, 0)
        }
    }

    /// Adds `runs` more runs like this one, of which `with_own_features` cannot reuse its features.
    pub fn followed_by(self, runs: usize, with_own_features: usize) -> Self {
        let Cost { features, sure, optional } = self.another;
        Self {
            sure: self.sure + runs as f64 * sure + with_own_features as f64 * features,
            optional: self.optional + runs as f64 * optional,
            ..self
        }
    }

    /// The share of the sure work that is done, from 0 to 1. It falls back when an optional stage
    /// begins.
    pub fn share_done(self) -> f64 {
        if self.sure > 0.0 { self.done / (self.done + self.sure) } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Cost = Cost { features: 0.0, sure: 0.0, optional: 0.0 };
    const PROBE: Cost = Cost { features: 100.0, ..NONE };
    const TRIAL: Cost = Cost { optional: 400.0, ..NONE };
    const MAIN: Cost = Cost { sure: 30.0, ..NONE };

    fn left(work: Work) -> [f64; 2] {
        [work.sure, work.optional]
    }

    #[test]
    fn a_stage_that_may_be_skipped_is_not_sure_until_it_begins() {
        let stages = [PROBE, TRIAL, TRIAL];
        assert_eq!(left(Work::at(&stages, 0, 25.0)), [75.0, 800.0]);
        assert_eq!(Work::at(&stages, 0, 25.0).share_done(), 0.25);
        assert_eq!(left(Work::at(&stages, 1, 50.0)), [350.0, 400.0]);
        assert_eq!(left(Work::at(&[PROBE, TRIAL, MAIN], 0, 100.0)), [30.0, 400.0]);
    }

    #[test]
    fn folds_and_the_runs_of_a_grid_repeat_all_but_the_features_that_they_share() {
        let work = Work::at(&[PROBE, MAIN, TRIAL], 1, 10.0);
        assert_eq!(left(work.followed_by(3, 1)), [20.0 + 90.0 + 100.0, 1600.0]);
        assert_eq!(left(work.of_fit(1, 4)), [20.0 + 60.0, 1200.0]);
        assert_eq!(left(work.of_fit(3, 4).followed_by(1, 0)), [20.0 + 120.0, 2000.0]);
    }
}
