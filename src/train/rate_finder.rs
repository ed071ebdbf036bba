//! The learning-rate finder: a short run at ever higher rates, until the loss takes off.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::inputs::Inputs;
use super::state::SmoothedLoss;
use super::step::take_step;
use super::{Learner, Plan, probe};
use crate::model::Model;
use crate::optim::Hyperparameters;
use crate::progress::{Progress, Unit};

const STEPS: usize = 100;
const FIRST_RATE: f64 = 1e-7;
const LAST_RATE: f64 = 10.0;
const BETA1: f32 = 0.9;
/// The search ends once the loss is this many times its lowest.
const DIVERGED: f64 = 4.0;
/// The first losses are noisy and the last ones diverged, so suggestions leave them out.
const SKIP_FIRST: usize = 10;
const SKIP_LAST: usize = 5;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RatePoint {
    pub lr: f64,
    /// The loss is smoothed over the steps so far.
    pub loss: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct RateCurve {
    /// A tenth of the rate at the lowest loss.
    pub minimum: f64,
    /// Where the loss falls fastest.
    pub steep: f64,
    /// Part of the way down the longest descent. `train.lr = "auto"` takes this one.
    pub valley: f64,
    pub curve: Vec<RatePoint>,
}

/// Searches as the first stage with a rate would train, after any solved probe before it. It
/// leaves `model` as it was.
pub fn find_rate(
    learner: &Learner,
    model: &mut Model,
    progress: &dyn Progress,
) -> Result<RateCurve> {
    let plan = Plan::new(learner, None);
    let stages = learner.config.stages(None);
    let first = learner
        .config
        .first_with_rate()
        .context("this run is a probe that is solved in closed form, so it has no rate to find")?;
    let before = model.tensors()?;
    if first > 0 || stages[first].probe {
        progress.note("running the body once, since the first stage is a probe");
    }
    let activations = &mut None;
    let mut calibration = None;
    if let Some(probe) = first.checked_sub(1)
        && let Inputs::Features(features) =
            Inputs::prepare(learner, model, &stages[probe..], activations, |_, _| Ok(()))?
    {
        let solution = probe::solve(learner, model, &features, plan.0[probe].items)?;
        calibration = stages[first].probe_loss.then_some(solution.calibration);
    }
    let mut optimiser = learner.optimiser(model, &stages[first])?;
    let inputs = Inputs::prepare(learner, model, &stages[first..], activations, |_, _| Ok(()))?;

    let images = learner.batch_size() as u64;
    progress.start("finding a learning rate", Some(STEPS as u64 * images), Unit::Images);
    let mut curve = Vec::new();
    let mut smoothed = SmoothedLoss::default();
    let mut lowest = f64::INFINITY;
    for (step, (items, pass)) in plan.0[first].batches(learner.seed, 0).take(STEPS).enumerate() {
        let lr = FIRST_RATE * (LAST_RATE / FIRST_RATE).powf(step as f64 / STEPS as f64);
        let adjustment =
            optimiser.next_step(Hyperparameters { rates: [lr as f32; 3], beta1: BETA1 })?;
        let loss = take_step(
            learner,
            model,
            &inputs.load(&items, pass)?,
            calibration.as_ref(),
            step as u64,
            adjustment,
        )?;
        smoothed.add(loss.read()?[0]);
        progress.advance(images);
        let loss = smoothed.get();
        if !loss.is_finite() {
            break;
        }
        curve.push(RatePoint { lr, loss });
        lowest = lowest.min(loss);
        if loss > DIVERGED * lowest {
            break;
        }
    }
    progress.finish();
    model.set_tensors(&before)?;
    RateCurve::new(curve)
}

impl RateCurve {
    fn new(curve: Vec<RatePoint>) -> Result<Self> {
        ensure!(
            curve.len() >= SKIP_FIRST + 2 + SKIP_LAST,
            "the loss diverged after {} steps, too soon to suggest a rate; \
             try a larger `train.batch_size`, or choose a rate yourself",
            curve.len()
        );
        let points = &curve[SKIP_FIRST..curve.len() - SKIP_LAST];
        let slope =
            |pair: &[RatePoint]| (pair[1].loss - pair[0].loss) / (pair[1].lr / pair[0].lr).ln();
        Ok(Self {
            minimum: points[lowest_at(points.iter().map(|point| point.loss))].lr / 10.0,
            steep: points[lowest_at(points.windows(2).map(slope))].lr,
            valley: points[valley_at(points)].lr,
            curve,
        })
    }
}

/// The first of equals wins.
fn lowest_at(values: impl Iterator<Item = f64>) -> usize {
    let lowest = values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
    lowest.map_or(0, |(index, _)| index)
}

/// fastai's rule: about halfway along the longest strictly falling subsequence of the losses.
fn valley_at(points: &[RatePoint]) -> usize {
    // The length of the longest such subsequence that ends at each point.
    let mut lengths: Vec<usize> = Vec::new();
    for point in points {
        let higher = points.iter().zip(&lengths).filter(|(earlier, _)| earlier.loss > point.loss);
        lengths.push(1 + higher.map(|(_, &length)| length).max().unwrap_or(0));
    }
    let end = lowest_at(lengths.iter().map(|&length| -(length as f64)));
    let length = lengths[end];
    (end + length / 3 + length / 6).saturating_sub(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Point `i` of `losses` has the rate 2^i, between ends that must be ignored.
    fn suggest(losses: &[f64]) -> Result<RateCurve> {
        let padded = [&[0.0; SKIP_FIRST], losses, &[0.0; SKIP_LAST]].concat();
        let points = (-(SKIP_FIRST as i32)..)
            .zip(padded)
            .map(|(index, loss)| RatePoint { lr: 2f64.powi(index), loss });
        RateCurve::new(points.collect())
    }

    #[test]
    fn suggestions_follow_their_rules() {
        // The longest descent skips 9.5, has seven points and ends at index 7.
        let found = suggest(&[9.0, 8.0, 9.5, 7.0, 3.0, 2.5, 2.0, 1.0, 4.0]).unwrap();
        assert_eq!((found.minimum, found.steep, found.valley), (12.8, 8.0, 8.0));
    }

    #[test]
    fn a_curve_that_hardly_falls_suggests_its_first_rate() {
        assert_eq!(suggest(&[1.0, 2.0, 3.0]).unwrap().valley, 1.0);
        assert_eq!(suggest(&[2.0, 1.0, 3.0]).unwrap().valley, 1.0);
        assert!(suggest(&[1.0]).is_err());
    }
}
