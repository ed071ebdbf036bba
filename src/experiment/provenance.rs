//! Gathers what a model's file says of its training.

use anyhow::Result;

use super::load::reread;
use super::shareable;
use crate::run::Record;
use crate::task::{Provenance, Scores, headline};
use crate::train::Validation;

/// Describes the run that began with `record`, but leaves out the counts of its labels.
pub(super) fn of(record: &Record, validation: &Validation, scores: &Scores) -> Result<Provenance> {
    let config = reread(&record.config, &[])?;
    let metric = headline(config.data.task);
    let weights = config.model.weights_name();
    Ok(Provenance {
        data: record.data_name.clone().unwrap_or_else(|| shareable::source(&config.data.root)),
        weights: (weights != "none").then(|| shareable::location(&weights).to_owned()),
        images: validation.trained_on.len(),
        label_images: Default::default(),
        scored_images: validation.images.len(),
        cross_validated: validation.is_cross_validated,
        metric: metric.into(),
        score: scores.metrics.get(metric),
        // JSON has no number that is not finite, and a model must open whatever its score.
        interval: scores.intervals.get(metric).filter(|ends| ends.iter().all(|it| it.is_finite())),
        verdicts: scores.verdicts.clone(),
    })
}
