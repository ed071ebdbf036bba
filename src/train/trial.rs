//! Judging a stage by training images that it did not learn from.

use anyhow::Result;

use super::inputs::Inputs;
use super::probe::Link;
use super::{Learner, Validation};
use crate::model::Model;

/// A trial has to gain this many standard errors, beside the share that it asks for.
const DOUBT: f64 = 0.5;
/// A model with less than this share of a constant answer's error has little left to learn.
pub(super) const SOLVED: f64 = 0.01;

/// The errors of the images that are held aside.
pub(super) struct Errors {
    pub each: Vec<f64>,
    pub are_negligible: bool,
}

impl Learner<'_> {
    /// An image's error is the squared distance of its answers from its targets. Unlike the
    /// cross-entropy that is bounded, so a few sure mistakes cannot decide a trial.
    pub(super) fn errors_aside(&self, model: &mut Model, inputs: &Inputs) -> Result<Errors> {
        let seen = self.outputs(model, inputs, &self.aside.held, |_, _| Ok(()))?;
        let each = self.errors(&seen, &seen.outputs)?;
        let constant = self.errors(&seen, &self.prior().repeat(each.len()))?;
        let are_negligible = each.iter().sum::<f64>() <= SOLVED * constant.iter().sum::<f64>();
        Ok(Errors { each, are_negligible })
    }

    fn errors(&self, seen: &Validation, outputs: &[f32]) -> Result<Vec<f64>> {
        let link = Link::of(self.spec);
        let errors =
            outputs.chunks(self.task.outputs()).zip(seen.samples()).map(|(outputs, sample)| {
                let cells = link.answers(outputs).into_iter().zip(self.task.target(sample)?);
                Ok(cells
                    .filter_map(|(answer, target)| Some((answer - f64::from(target?)).powi(2)))
                    .sum())
            });
        errors.collect()
    }
}

/// What a trial did to the images that are held aside.
#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    /// The share of their error that it took off.
    pub gain: f64,
    standard_error: f64,
    pub is_kept: bool,
}

impl Verdict {
    pub(super) fn new(before: &[f64], after: &[f64], wanted: f64) -> Self {
        let (count, total) = (before.len() as f64, before.iter().sum::<f64>());
        let gains = before.iter().zip(after).map(|(before, after)| (before - after) / total);
        let gain: f64 = gains.clone().sum();
        let standard_error = gains.map(|own| (own - gain / count).powi(2)).sum::<f64>().sqrt();
        // A NaN, from a trial that diverged, fails both comparisons.
        Self { gain, standard_error, is_kept: gain >= wanted && gain >= DOUBT * standard_error }
    }

    pub(super) fn describe(&self, images: usize) -> String {
        format!(
            "the trial changed the error on {images} training images that it left out by {:+.0}% \
             (give or take {:.0}%), so it is {}",
            -100.0 * self.gain,
            100.0 * self.standard_error,
            if self.is_kept { "kept" } else { "undone" },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_is_kept_for_a_gain_that_is_large_enough_and_no_mere_chance() {
        let is_kept = |after: [f64; 4], wanted| Verdict::new(&[1.0; 4], &after, wanted).is_kept;
        assert!(is_kept([0.9; 4], 0.05));
        assert!(!is_kept([0.9; 4], 0.2));
        assert!(!is_kept([0.0, 0.0, 1.8, 1.8], 0.05));
        assert!(!is_kept([0.0, 0.0, 0.0, f64::NAN], 0.0));
    }
}
