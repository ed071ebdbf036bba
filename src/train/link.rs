//! The link function, which takes a head's raw outputs to the scale of the targets, and the
//! calibration that goes back.

use rayon::prelude::*;

use crate::task::{TaskSpec, UNBOUNDED_GAIN, YRange};

#[derive(Clone, Copy)]
pub enum Link {
    Softmax,
    /// A sigmoid that spans `width` from `low`.
    Sigmoid {
        low: f64,
        width: f64,
    },
    Linear {
        gain: f64,
    },
}

/// What is believed of a parameter before any image is seen: a normal distribution.
#[derive(Clone, Copy)]
struct Prior {
    mean: f64,
    deviation: f64,
}

/// The prior of the scale that takes a score near 0 or 1 to a logit. Without one, scores that make
/// no mistake would be scaled without end.
const SCALE: Prior = Prior { mean: 8.0, deviation: 8.0 };
/// A smaller scale would turn the ranking round, where the scores are no better than chance.
const LEAST_SCALE: f64 = 1.0;

impl Link {
    pub fn of(spec: &TaskSpec) -> Self {
        let within = |range: YRange| Self::Sigmoid { low: range.low(), width: range.width() };
        match spec {
            TaskSpec::SingleLabel { .. } => Self::Softmax,
            TaskSpec::MultiLabel { .. } => Self::Sigmoid { low: 0.0, width: 1.0 },
            TaskSpec::Points { y_range, .. } => y_range.map_or(Self::Linear { gain: 1.0 }, within),
            TaskSpec::Values { bounded: true, .. } => within(YRange::UNIT),
            TaskSpec::Values { bounded: false, .. } => Self::Linear { gain: UNBOUNDED_GAIN },
        }
    }

    /// Applies the link to one image's outputs.
    pub fn answers(self, outputs: &[f32]) -> Vec<f64> {
        let outputs = outputs.iter().copied().map(f64::from);
        match self {
            Self::Softmax => softmax(outputs),
            Self::Sigmoid { low, width } => outputs.map(|it| low + width * sigmoid(it)).collect(),
            Self::Linear { gain } => outputs.map(|it| gain * it).collect(),
        }
    }

    /// Finds for each output the scale and the shift that turn `scores` into the outputs with the
    /// least loss. The scores estimate `targets`. Both have a row for each image, and a target that
    /// is masked is NaN.
    pub fn calibrate(self, scores: &[Vec<f32>], targets: &[Vec<f32>]) -> Vec<(f32, f32)> {
        let outputs = targets[0].len();
        match self {
            Self::Linear { gain } => vec![(gain.recip() as f32, 0.0); outputs],
            Self::Softmax => {
                let scale = self.best_scale(scores, targets, SCALE, LEAST_SCALE);
                vec![(scale as f32, 0.0); outputs]
            }
            Self::Sigmoid { low, width } => {
                let share = |value: f32| (f64::from(value) - low) / width;
                let column = |output: usize| {
                    scores
                        .iter()
                        .zip(targets)
                        .filter(move |(_, target)| !target[output].is_nan())
                        .map(move |(score, target)| [share(score[output]), share(target[output])])
                };
                let shift = Prior { mean: -SCALE.mean / 2.0, ..SCALE };
                let [scale, shift] = logistic((0..outputs).flat_map(column), [SCALE, shift]);
                // A rare label has too few images for a curve of its own, and stays near the common one.
                let priors = [
                    Prior { mean: scale, deviation: scale / 2.0 },
                    Prior { mean: shift, deviation: 2.0 },
                ];
                let own =
                    (0..outputs).into_par_iter().map(|output| logistic(column(output), priors));
                own.map(|[scale, shift]| {
                    ((scale / width) as f32, (shift - scale * low / width) as f32)
                })
                .collect()
            }
        }
    }

    /// Temperature scaling: finds the one factor that calibrates `outputs` again after the body has
    /// learnt. The arguments are as for [`Self::calibrate`].
    pub fn rescale(self, outputs: &[Vec<f32>], targets: &[Vec<f32>]) -> f64 {
        self.best_scale(outputs, targets, Prior { mean: 1.0, deviation: 0.2 }, 0.1)
    }

    /// The loss of labels is convex in the scale, so bisection finds where its slope is zero.
    fn best_scale(
        self,
        scores: &[Vec<f32>],
        targets: &[Vec<f32>],
        prior: Prior,
        least: f64,
    ) -> f64 {
        let slope = |scale: f64| {
            let each = scores.par_iter().zip(targets).map(|(scores, targets)| {
                let outputs: Vec<_> = scores.iter().map(|score| scale as f32 * score).collect();
                let cells = self.answers(&outputs).into_iter().zip(scores).zip(targets);
                (cells.filter(|(_, target)| !target.is_nan()))
                    .map(|((share, &score), &target)| {
                        (share - f64::from(target)) * f64::from(score)
                    })
                    .sum::<f64>()
            });
            each.collect::<Vec<_>>().iter().sum::<f64>()
                + (scale - prior.mean) / prior.deviation.powi(2)
        };
        let mut low = least;
        let mut high = 1e3;
        while high / low > 1.001 {
            let middle = (low * high).sqrt();
            *(if slope(middle) < 0.0 { &mut low } else { &mut high }) = middle;
        }
        low
    }
}

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

fn softmax(logits: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let largest = logits.clone().fold(f64::MIN, f64::max);
    let weights: Vec<_> = logits.map(|logit| (logit - largest).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

/// The scale and the shift of a logistic regression on `pairs` of a score and a target, by Newton's
/// method with steps of a bounded length.
fn logistic(pairs: impl Iterator<Item = [f64; 2]> + Clone, priors: [Prior; 2]) -> [f64; 2] {
    let [mut scale, mut shift] = priors.map(|prior| prior.mean);
    let firmness = priors.map(|prior| prior.deviation.powi(-2));
    for _ in 0..100 {
        let mut slope =
            [firmness[0] * (scale - priors[0].mean), firmness[1] * (shift - priors[1].mean)];
        let [mut first, mut mixed, mut second] = [firmness[0], 0.0, firmness[1]];
        for [score, target] in pairs.clone() {
            let share = sigmoid(scale * score + shift);
            let curvature = share * (1.0 - share);
            slope = [slope[0] + (share - target) * score, slope[1] + share - target];
            first += curvature * score * score;
            mixed += curvature * score;
            second += curvature;
        }
        let of_scale = (second * slope[0] - mixed * slope[1]) / (first * second - mixed * mixed);
        let of_scale = of_scale.clamp(-2.0, 2.0).min(scale - LEAST_SCALE);
        let of_shift = ((slope[1] - mixed * of_scale) / second).clamp(-1.0, 1.0);
        (scale, shift) = (scale - of_scale, shift - of_shift);
        if of_scale.abs() + of_shift.abs() < 1e-4 {
            break;
        }
    }
    [scale, shift]
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::{Purpose, generator};

    /// Scores from 0 to 1, and targets that are drawn from what `link` makes of `outputs(scores)`.
    fn draw(link: Link, outputs: fn([f32; 2]) -> [f32; 2]) -> Vec<(f32, f32)> {
        let mut draws = generator(0, Purpose::Weights, [0, 0]);
        let image = |_| {
            let scores: [f32; 2] = draws.random();
            let shares = link.answers(&outputs(scores));
            let first = draws.random_bool(shares[0]);
            let second =
                if matches!(link, Link::Softmax) { !first } else { draws.random_bool(shares[1]) };
            (scores.to_vec(), vec![f32::from(first), f32::from(second)])
        };
        let (scores, targets): (Vec<_>, Vec<_>) = (0..8000).map(image).unzip();
        link.calibrate(&scores, &targets)
    }

    #[test]
    fn calibration_recovers_the_curves_that_drew_the_targets() {
        let labels =
            draw(Link::Sigmoid { low: 0.0, width: 1.0 }, |[a, b]| [6.0 * a - 3.0, 12.0 * b - 9.0]);
        let classes = draw(Link::Softmax, |scores| scores.map(|score| 5.0 * score));
        let expected = [(6.0, -3.0), (12.0, -9.0), (5.0, 0.0), (5.0, 0.0)];
        for (found, expected) in labels.into_iter().chain(classes).zip(expected) {
            let error = (found.0 - expected.0).abs().max((found.1 - expected.1).abs());
            assert!(error < 0.08 * expected.0, "{found:?} is not {expected:?}");
        }
    }

    #[test]
    fn outputs_that_grew_too_sure_are_scaled_back() {
        // Three answers in four are right, which a logit of ln 3 would say.
        let outputs = vec![vec![2.0 * 3f32.ln(), 0.0]; 2000];
        let target = |image| if image % 4 == 0 { vec![0.0, 1.0] } else { vec![1.0, 0.0] };
        let targets: Vec<_> = (0..2000).map(target).collect();
        for link in [Link::Softmax, Link::Sigmoid { low: 0.0, width: 1.0 }] {
            assert!((link.rescale(&outputs, &targets) - 0.5).abs() < 0.02);
        }
    }

    #[test]
    fn a_masked_target_changes_no_calibration() {
        let link = Link::Sigmoid { low: 0.0, width: 1.0 };
        let scores = [0.9, 0.2, 0.6, 0.8].map(|score| vec![score]);
        let targets = [1.0, 0.0, 0.0, f32::NAN].map(|target| vec![target]);
        assert_eq!(link.calibrate(&scores, &targets), link.calibrate(&scores[..3], &targets[..3]));
    }

    #[test]
    fn scores_that_are_perfect_or_perverse_get_a_finite_positive_scale() {
        let targets = vec![vec![1.0, 0.0], vec![0.0, 1.0]];
        for link in [Link::Softmax, Link::Sigmoid { low: 0.0, width: 1.0 }] {
            for scores in [targets.clone(), vec![targets[1].clone(), targets[0].clone()]] {
                assert!(
                    link.calibrate(&scores, &targets)
                        .iter()
                        .all(|(scale, _)| (1.0..20.0).contains(scale))
                );
            }
        }
    }
}
