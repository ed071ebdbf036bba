//! What the scores mean for someone who wants to rely on the model.

use super::vocabulary::list;
use super::{Metric, Metrics, Scores};
use crate::data::TaskKind;

/// With fewer independent images, even a perfect accuracy may truly be under 86%.
const FEW_IMAGES: usize = 30;

/// The metric that a task is judged by.
pub fn headline(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::MultiLabel => "map",
        TaskKind::SingleLabel => "accuracy",
        TaskKind::Points => "pixel_error",
        TaskKind::Values => "rmse",
    }
}

/// Gives each reason not to rely on the model. `independent` is the effective number of the
/// `images`.
pub(super) fn of(
    scores: &Scores,
    kind: TaskKind,
    images: usize,
    independent: usize,
) -> Vec<String> {
    let never_found = (scores.breakdown.iter())
        .filter(|label| label.counts.support() > 0.0 && label.counts.true_positives == 0.0);
    let never_found: Vec<_> = never_found.map(|label| label.name.clone()).collect();
    let too_few = || {
        let groups = if independent < images {
            format!(", in {independent} groups,")
        } else {
            String::new()
        };
        format!(
            "the validation images{groups} are too few to tell how good the model is: there are {images}"
        )
    };
    let verdicts = [
        against_baseline(scores, headline(kind)),
        (!never_found.is_empty()).then(|| format!("the model never finds {}", list(&never_found))),
        (independent < FEW_IMAGES).then(too_few),
    ];
    verdicts.into_iter().flatten().collect()
}

/// `None` if the whole of the metric's interval lies on the good side of the baseline.
fn against_baseline(scores: &Scores, name: &str) -> Option<String> {
    let baseline = scores.baseline.metrics.get(name)?;
    let beats =
        |value: f64| if Metrics::is_error(name) { value < baseline } else { value > baseline };
    let metric = Metric::named(name);
    let trivial = &scores.baseline.description;
    if !beats(scores.metrics.get(name)?) {
        return Some(format!("by {metric}, the model is no better than {trivial}"));
    }
    let is_doubtful = !scores.intervals.get(name)?.into_iter().all(beats);
    is_doubtful.then(|| {
        format!("by {metric}, the model may be no better than {trivial}: its lead is within chance")
    })
}
