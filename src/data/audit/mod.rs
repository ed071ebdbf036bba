//! What must be known about a split data set before the first step.

mod copies;
mod labels;
mod pictures;
mod points;

use super::{Dataset, Origin, ProblemKind, Severity, TaskKind};

/// Audits what any use of the data needs. Masks the points that cannot be learned, and takes
/// copies of training images out of validation.
pub fn for_scoring(dataset: &mut Dataset, whole: &Origin) {
    copies::audit(dataset);
    dataset.problems.extend(pictures::audit(dataset));
    if dataset.kind == TaskKind::Points {
        points::audit(dataset);
    }
    let needs_none = dataset.plan.config.trains_on_all() && !dataset.items.is_empty();
    if dataset.valid.is_empty() && !needs_none && !is_incomplete(dataset) {
        let cause = if dataset.items.is_empty() {
            "found no annotated image"
        } else if dataset.plan.config.folds.is_some() {
            "a fold is empty, since copies and groups stay together and training needs every label; use fewer folds"
        } else if dataset.plan.sides.is_none() {
            "no image can validate, since copies and groups stay together and training needs every label; each label needs images in several groups"
        } else {
            "no image validates; mark some that training does not have, or draw a split with data.split.fraction = 0.2"
        };
        dataset.problems.push(ProblemKind::BadSplit.error(whole, cause));
    }
}

/// Audits what training needs beyond what scoring does.
pub fn for_training(dataset: &mut Dataset, whole: &Origin) {
    if is_incomplete(dataset) && (dataset.train.is_empty() || dataset.valid.is_empty()) {
        return;
    }
    if dataset.train.is_empty() {
        dataset.problems.push(
            ProblemKind::BadSplit
                .error(whole, "every image validates, so none is left for training"),
        );
    } else if matches!(dataset.kind, TaskKind::SingleLabel | TaskKind::MultiLabel) {
        let problems = labels::audit(dataset, whole);
        dataset.problems.extend(problems);
    }
}

/// An empty side that follows from an earlier error is not worth a report of its own.
fn is_incomplete(dataset: &Dataset) -> bool {
    dataset.problems.iter().any(|problem| problem.severity == Severity::Error)
}
