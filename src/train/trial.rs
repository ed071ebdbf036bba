//! Judging a stage by training images that it did not learn from.

use anyhow::Result;

use super::Learner;
use super::inputs::Inputs;
use super::link::Link;
use crate::model::Model;
use crate::task::Sample;

/// A model with less than this share of a constant answer's error has little left to learn.
pub(super) const SOLVED: f64 = 0.01;
/// With so many training images, teaching a body is taken to be as likely to harm as to help.
const EVEN_ODDS: f64 = 400.0;

/// An image's error is the squared distance of its answers from its targets. For labels that is
/// bounded, unlike the cross-entropy, so a few sure mistakes cannot decide a trial.
pub(super) struct Errors {
    pub each: Vec<f64>,
    /// Their sum, as a share of a constant answer's.
    pub share: f64,
}

/// The errors of the images that are held aside.
pub(super) fn errors_aside(
    learner: &Learner,
    model: &mut Model,
    inputs: &Inputs,
) -> Result<Errors> {
    let seen = inputs.outputs(learner, model, &learner.aside.held, |_, _| Ok(()))?;
    errors(learner, &seen.samples(), &seen.outputs)
}

pub(super) fn errors(learner: &Learner, samples: &[Sample], outputs: &[f32]) -> Result<Errors> {
    let link = Link::of(learner.spec);
    let constant = link.answers(&learner.prior());
    let mut each = Vec::new();
    let mut of_constant = 0.0;
    for (outputs, &sample) in outputs.chunks(learner.task.outputs()).zip(samples) {
        let targets = learner.task.target(sample)?;
        let error = |answers: &[f64]| -> f64 {
            let cells = answers.iter().zip(&targets);
            cells.filter_map(|(answer, &target)| Some((answer - f64::from(target?)).powi(2))).sum()
        };
        each.push(error(&link.answers(outputs)));
        of_constant += error(&constant);
    }
    Ok(Errors { share: each.iter().sum::<f64>() / of_constant.max(f64::MIN_POSITIVE), each })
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
    /// A trial that learnt from many `images` gets the benefit of up to one standard error of doubt.
    /// One that learnt from few has to be that much better than `wanted`.
    pub(super) fn new(before: &[f64], after: &[f64], wanted: f64, images: usize) -> Self {
        let count = before.len() as f64;
        let total = before.iter().sum::<f64>();
        let gains = before.iter().zip(after).map(|(before, after)| (before - after) / total);
        let gain: f64 = gains.clone().sum();
        let standard_error = gains.map(|own| (own - gain / count).powi(2)).sum::<f64>().sqrt();
        let benefit = (images as f64 / EVEN_ODDS).log(4.0).clamp(-1.0, 1.0);
        // A NaN, from a trial that diverged, fails the comparison.
        Self { gain, standard_error, is_kept: gain + benefit * standard_error >= wanted }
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
    fn a_clear_result_decides_a_trial_and_the_number_of_images_an_unclear_one() {
        let verdicts = |after: [f64; 4], wanted| {
            [100, 2000].map(|images| Verdict::new(&[1.0; 4], &after, wanted, images).is_kept)
        };
        assert_eq!(verdicts([0.9; 4], 0.05), [true, true]);
        assert_eq!(verdicts([0.9; 4], 0.2), [false, false]);
        assert_eq!(verdicts([1.1; 4], 0.0), [false, false]);
        assert_eq!(verdicts([0.0, 0.0, 1.8, 1.8], 0.0), [false, true]);
        assert_eq!(verdicts([0.0, 0.0, 2.2, 2.2], 0.0), [false, true]);
        assert_eq!(verdicts([0.0, 0.0, 0.0, f64::NAN], 0.0), [false, false]);
    }
}
