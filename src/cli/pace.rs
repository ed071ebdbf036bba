//! How long the rest of some work will take, at the speed that it has had lately.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::HumanDuration;

/// The speed is measured over stretches of at least this length.
const STRETCH: Duration = Duration::from_secs(1);
/// The estimate rests on the median speed of so many stretches. Unlike a mean, that is not misled
/// by a pause, or by work that a cache made free.
const STRETCHES: usize = 31;

/// What is still to do, in any one unit.
#[derive(Clone, Copy, Default)]
pub struct Left {
    pub sure: f64,
    /// What follows only if more training pays.
    pub optional: f64,
    /// What the sure part is known to take, however little work it counts as.
    pub at_least: Duration,
}

#[derive(Default)]
pub struct Pace {
    /// The first report begins the first stretch, which leaves out warming up.
    stretch: Option<Stretch>,
    /// In units a second, the latest last.
    speeds: VecDeque<f64>,
}

struct Stretch {
    began: Instant,
    done: f64,
    /// The sure work at the latest report.
    left: f64,
}

impl Pace {
    /// Takes in a report, and gives words for the time that is left, once that is known.
    pub fn estimate(&mut self, left: Left, now: Instant) -> Option<String> {
        self.observe(left.sure, now);
        let time = |work: f64| Duration::try_from_secs_f64(work / self.speed()?).ok();
        let sure = time(left.sure).unwrap_or_default().max(left.at_least);
        if sure < STRETCH {
            return None;
        }
        let most = sure.saturating_add(time(left.optional).unwrap_or_default());
        let [sure, most] = [sure, most].map(|time| HumanDuration(time).to_string());
        Some(match sure == most {
            true => format!("about {sure} left"),
            false => format!("about {sure} left, or up to {most} if more training pays"),
        })
    }

    fn observe(&mut self, left: f64, now: Instant) {
        let fresh = || Stretch { began: now, done: 0.0, left };
        let stretch = self.stretch.get_or_insert_with(fresh);
        // The sure work grows when an optional stage begins.
        stretch.done += (stretch.left - left).max(0.0);
        stretch.left = left;
        let lasted = now - stretch.began;
        if lasted >= STRETCH {
            if self.speeds.len() == STRETCHES {
                self.speeds.pop_front();
            }
            self.speeds.push_back(stretch.done / lasted.as_secs_f64());
            *stretch = fresh();
        }
    }

    fn speed(&self) -> Option<f64> {
        let mut speeds = Vec::from(self.speeds.clone());
        let middle = speeds.len().checked_sub(1)? / 2;
        Some(*speeds.select_nth_unstable_by(middle, f64::total_cmp).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate after a report each second, with so much sure work left at each.
    fn after(reports: &[f64], rest: Left) -> Option<String> {
        let mut pace = Pace::default();
        let start = Instant::now();
        let mut estimate = None;
        for (second, &sure) in (0..).zip(reports) {
            estimate = pace.estimate(Left { sure, ..rest }, start + Duration::from_secs(second));
        }
        estimate
    }

    #[test]
    fn what_is_sure_is_told_apart_from_what_may_follow() {
        let rest = Left { optional: 540.0, ..Left::default() };
        assert_eq!(after(&[64.0], rest), None);
        assert_eq!(
            after(&[64.0, 62.0, 60.0], rest).unwrap(),
            "about 30 seconds left, or up to 5 minutes if more training pays"
        );
        assert_eq!(after(&[64.0, 62.0, 60.0], Left::default()).unwrap(), "about 30 seconds left");
    }

    #[test]
    fn cached_work_a_pause_and_a_further_stage_leave_the_speed_as_it_is() {
        let reports = [5000.0, 6.0, 4.0, 2.0, 2.0, 44.0, 42.0, 40.0];
        assert_eq!(after(&reports, Left::default()).unwrap(), "about 20 seconds left");
    }

    #[test]
    fn work_that_stands_still_or_is_over_gets_no_estimate_but_a_known_least_time() {
        assert_eq!(after(&[9.0, 9.0, 9.0], Left::default()), None);
        assert_eq!(after(&[2.0, 1.0, 0.0], Left::default()), None);
        let rest = Left { at_least: Duration::from_secs(600), ..Left::default() };
        assert_eq!(after(&[0.0], rest).unwrap(), "about 10 minutes left");
    }
}
