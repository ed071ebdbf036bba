//! Whether one model is better than another, judged on the images that validate both.
//!
//! Hard images are hard for both, so their difference is far surer than either score. Its error
//! is the jackknife's: the images are dealt into blocks, and each block is left out in turn.

use std::collections::HashMap;

use anyhow::Result;

use super::statistics::{student, variance};
use super::{Evidence, Groups, Metrics, Task};

const BLOCKS: usize = 20;
/// With fewer independent images, even winning on all of them can be chance.
const FEWEST_GROUPS: usize = 6;

/// One run's validation. The folds of a config are several of these.
pub struct ScoredRun<'a> {
    pub task: &'a dyn Task,
    pub evidence: Evidence<'a>,
    /// Identifies each of its images.
    pub digests: Vec<u128>,
}

/// How much better one model scores than another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lead {
    /// The number of images that both validate on.
    pub images: usize,
    /// It is negative if the model is behind.
    pub amount: f64,
    /// Whether the lead's 95% interval leaves out 0.
    pub is_clear: bool,
}

impl Lead {
    /// The lead of `ours` over `theirs` by the metric called `name`, or `None` if they share
    /// nothing to score.
    pub fn of(ours: &[ScoredRun], theirs: &[ScoredRun], name: &str) -> Option<Self> {
        let our_groups = groups_by_digest(ours);
        let their_groups = groups_by_digest(theirs);
        let mut shared: Vec<_> =
            our_groups.keys().copied().filter(|digest| their_groups.contains_key(digest)).collect();
        shared.sort_unstable();
        let groups = Groups::new(shared.iter().map(|digest| our_groups[digest]));
        let count = BLOCKS.min(groups.count());
        let blocks: HashMap<_, _> = shared.iter().copied().zip(groups.deal(count.max(1))).collect();

        let sign = if Metrics::is_error(name) { -1.0 } else { 1.0 };
        let lead = |left_out: Option<usize>| {
            let counts = |digest: &u128| blocks.get(digest).is_some_and(|&at| Some(at) != left_out);
            Some(sign * (score(ours, name, counts)? - score(theirs, name, counts)?))
        };
        let amount = lead(None)?;
        let leads: Option<Vec<_>> = (0..count).map(|block| lead(Some(block))).collect();
        let is_clear = leads.is_some_and(|leads| {
            let error = ((count - 1) as f64 * variance(&leads)).sqrt();
            count >= FEWEST_GROUPS && amount.abs() > student(count as f64) * error
        });
        Some(Self { images: shared.len(), amount, is_clear })
    }
}

/// No group straddles two folds, so each run's groups are distinct from the others'.
fn groups_by_digest(runs: &[ScoredRun]) -> HashMap<u128, usize> {
    let mut groups = HashMap::new();
    for (index, run) in runs.iter().enumerate() {
        let own = run.evidence.groups.of_image().iter().map(|group| group * runs.len() + index);
        groups.extend(run.digests.iter().copied().zip(own));
    }
    groups
}

/// The mean over `runs`, each weighted by how many of its images count.
fn score(runs: &[ScoredRun], name: &str, counts: impl Fn(&u128) -> bool) -> Option<f64> {
    let mut total = 0.0;
    let mut weight = 0.0;
    for run in runs {
        let images: Vec<_> =
            (0..run.digests.len()).filter(|&at| counts(&run.digests[at])).collect();
        if let Ok(Some(value)) = measure(run, &images, name) {
            total += images.len() as f64 * value;
            weight += images.len() as f64;
        }
    }
    (weight > 0.0).then(|| total / weight)
}

fn measure(run: &ScoredRun, images: &[usize], name: &str) -> Result<Option<f64>> {
    let (outputs, samples) = run.evidence.part(images);
    super::check_outputs(&outputs, samples.len(), run.task.outputs())?;
    Ok(run.task.measure(&outputs, &samples, None)?.metrics.get(name))
}
