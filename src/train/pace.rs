//! How far a run has come, and how long the rest will take.

use std::time::Duration;

use indicatif::HumanDuration;

use super::State;
use super::plan::Plan;

/// The estimate waits for this much measured work, after a first batch that allocates memory.
const SAMPLE_SECONDS: f64 = 1.5;
/// A shorter wait is not worth a line.
const LEAST_SECONDS: f64 = 3.0;

/// Measures the speed of the first batches.
#[derive(Default)]
pub(super) enum Pace {
    #[default]
    Cold,
    Timing {
        first_work: f64,
        seconds: f64,
    },
    Told,
}

/// Amounts of work, as a [`Plan`] counts it.
pub(super) struct Work {
    done: f64,
    /// Up to the next stage that may be skipped.
    certain: f64,
    whole: f64,
}

impl Work {
    /// `forward` images of the current row have gone through the body without training.
    pub(super) fn new(plan: &Plan, state: &State, forward: usize) -> Self {
        let (current, end) = (&plan.0[state.stage], plan.0.len());
        let optional = |&index: &usize| plan.0[index].stage.is_optional();
        Self {
            done: plan.work_before(state.stage)
                + f64::from(state.epoch) * current.work_per_row()
                + current.work(state.batch, forward),
            certain: plan.work_before((state.stage + 1..end).find(optional).unwrap_or(end)),
            whole: plan.work_before(end),
        }
    }

    pub(super) fn share_done(&self) -> f64 {
        self.done / self.whole
    }
}

impl Pace {
    /// Takes in a batch that lasted `lasted` seconds. Once in a run, it gives the estimate.
    pub(super) fn estimate(&mut self, work: &Work, lasted: f64) -> Option<String> {
        let Self::Timing { first_work, seconds } = self else {
            if matches!(self, Self::Cold) {
                *self = Self::Timing { first_work: work.done, seconds: 0.0 };
            }
            return None;
        };
        *seconds += lasted;
        if work.done <= *first_work {
            // A head alone says nothing of the body's speed.
            *seconds = 0.0;
        }
        if *seconds < SAMPLE_SECONDS {
            return None;
        }
        let rate = *seconds / (work.done - *first_work);
        *self = Self::Told;
        if (work.whole - work.done) * rate < LEAST_SECONDS {
            return None;
        }
        let [certain, whole] = [work.certain, work.whole].map(|goal| {
            let left = Duration::try_from_secs_f64((goal - work.done).max(0.0) * rate);
            HumanDuration(left.unwrap_or(Duration::from_secs(u32::MAX.into()))).to_string()
        });
        Some(match certain == whole {
            true => format!("this will take about {certain}"),
            false => {
                format!("this will take about {certain}, or up to {whole} if more training pays")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_comes_once_and_leaves_out_the_first_batch() {
        let mut pace = Pace::default();
        let mut batch =
            |done, lasted| pace.estimate(&Work { done, certain: 33.0, whole: 303.0 }, lasted);
        assert_eq!([batch(1.0, 50.0), batch(2.0, 1.0)], [None, None]);
        let estimate = batch(3.0, 1.0).unwrap();
        assert!(estimate.contains("about 30 seconds, or up to 5 minutes"), "{estimate}");
        assert_eq!(batch(4.0, 2.0), None);
    }

    #[test]
    fn a_run_that_is_nearly_over_gets_no_estimate() {
        let mut pace = Pace::default();
        let batch = |done| pace.estimate(&Work { done, certain: 4.0, whole: 4.0 }, 1.0);
        assert_eq!([1.0, 2.0, 3.0].map(batch), [None, None, None]);
    }
}
