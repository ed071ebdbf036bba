//! A probe in closed form: ridge regression from the features to the targets, and then a scale that
//! turns its scores into the task's outputs. Both are chosen by how well they predict training
//! images that they did not learn from.

mod doubts;
mod ridge;

use anyhow::Result;
use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};

pub(super) use doubts::Doubt;

use super::aside::shuffled_clusters;
use super::features::FeatureTable;
use super::inputs::Inputs;
use super::link::Link;
use super::trial::errors;
use super::{Aside, Learner};
use crate::model::Model;
use ridge::{Problem, Ridge};

/// The images that the penalties are chosen on. The cost grows with the cube of this.
const SAMPLE: usize = 1200;
/// No group may fill more of that sample than one part in so many.
const PARTS: usize = 10;

/// If places and earlier blocks take less than this share off a probe's error, the last blocks already
/// look for the right things.
const SLIGHT_GAIN: f32 = 0.03;
/// A probe with more than this share of a constant answer's error leaves much to be learnt.
const POOR: f64 = 0.3;
/// With fewer images for each label, teaching the body tends to do slight harm that no trial can see.
const FEW_PER_LABEL: usize = 20;

/// How a probe did on training images that it did not learn from.
pub(super) struct Solution {
    pub loss: f32,
    pub calibration: Calibration,
    /// Whether teaching the body is unlikely to pay. DINOv2's last blocks were made for telling
    /// kinds of things apart, so that is only ever said of labels.
    pub suffices: bool,
    pub doubts: Vec<Doubt>,
}

/// For each output, the scale and the shift that turn the ridge regression's score into it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Calibration(Vec<(f32, f32)>);

impl Calibration {
    fn tensors(&self) -> Result<[Tensor; 2]> {
        let (scales, shifts): (Vec<_>, Vec<_>) = self.0.iter().copied().unzip();
        Ok([Tensor::new(scales, &Device::Cpu)?, Tensor::new(shifts, &Device::Cpu)?])
    }

    /// Turns a task's `cells` into wanted outputs and weights, such that the outputs' weighted
    /// squared error equals the regression's.
    pub(super) fn squared_cells(&self, cells: &Tensor) -> Result<Tensor> {
        let [scales, shifts] = self.tensors()?;
        let outputs = cells.get(0)?.broadcast_mul(&scales)?.broadcast_add(&shifts)?;
        Ok(Tensor::stack(&[outputs, cells.get(1)?.broadcast_div(&scales.sqr()?)?], 0)?)
    }
}

/// Returns each column's mean excess of `outputs` over `wanted`, weighted by `weights`.
pub(super) fn offsets(outputs: &Tensor, wanted: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let excess = ((outputs.detach() - wanted)? * weights)?.sum_keepdim(0)?;
    // An output that no image has a target for has no excess.
    Ok((excess / (weights.sum_keepdim(0)? + 1e-30)?)?)
}

/// Gives the head the bias that suits some of `items` best, whatever it was before.
pub(super) fn centre(
    learner: &Learner,
    model: &mut Model,
    inputs: &Inputs,
    items: &[usize],
    calibration: &Calibration,
) -> Result<()> {
    /// The bias then errs by a sixteenth of an image's error.
    const ENOUGH: usize = 256;
    let items: Vec<_> = items.iter().copied().step_by(items.len().div_ceil(ENOUGH)).collect();
    model.start_at(&vec![0.0; learner.task.outputs()])?;
    let seen = inputs.outputs(learner, model, &items, |_, _| Ok(()))?;
    let cells = calibration.squared_cells(&learner.task.targets(&seen.samples())?.cells)?;
    let outputs = Tensor::from_vec(seen.outputs, (items.len(), ()), &Device::Cpu)?;
    model.start_at(
        &offsets(&outputs, &cells.get(0)?, &cells.get(1)?)?.neg()?.flatten_all()?.to_vec1()?,
    )
}

/// Fits the linear head to `items`.
pub(super) fn solve(
    learner: &Learner,
    model: &mut Model,
    features: &FeatureTable,
    items: &[usize],
) -> Result<Solution> {
    solve_with(learner, model, features, items, 1.0)
}

/// Whether the body learns better from [`solve_cautiously`]. Values are noisy, and their best
/// probe has used up what its training images have to say, with weights so large that the body's
/// steps overshoot. Labels gain nothing.
pub(super) fn wants_caution(learner: &Learner) -> bool {
    !learner.has_labels()
}

/// Does what [`solve`] does, with far larger penalties.
pub(super) fn solve_cautiously(
    learner: &Learner,
    model: &mut Model,
    features: &FeatureTable,
    items: &[usize],
) -> Result<Solution> {
    /// From 10 to 50 serve alike, and 250 does harm.
    const CAUTION: f32 = 20.0;
    solve_with(learner, model, features, items, CAUTION)
}

fn solve_with(
    learner: &Learner,
    model: &mut Model,
    features: &FeatureTable,
    items: &[usize],
    caution: f32,
) -> Result<Solution> {
    let mut clusters = shuffled_clusters(learner.dataset, items, learner.seed);
    // Leaving an image out of the probe does not take it out of a body that learnt from it.
    let is_new = |item: &usize| !learner.aside.taught.contains(item);
    clusters.sort_by_key(|cluster| !cluster.iter().all(is_new));
    let (order, [clusters, mut later_clusters]) = sample_first(clusters);
    let sampled: usize = clusters.iter().sum();
    if !learner.has_labels() {
        later_clusters.clear();
    }
    let cells = learner.targets(&order, &features.views(&order))?;
    let read =
        |rows: std::ops::Range<usize>| Ok(features.of(&order[rows])?.to_device(&Device::Cpu)?);
    let problem = Problem {
        features: &read,
        targets: filled(&cells)?,
        groups: model.feature_groups(),
        clusters,
        later_clusters,
        caution,
    };
    let Ridge { weights, bias, held_out, gain_of_others } = problem.solve()?;

    let new = order.iter().take(sampled).take_while(|item| is_new(item)).count();
    let sampled = if new >= Aside::LEAST { new } else { sampled };
    let link = Link::of(learner.spec);
    let scores = held_out.to_vec2()?;
    let targets = targets_or_nan(&cells)?;
    let calibration = Calibration(link.calibrate(&scores[..sampled], &targets[..sampled]));
    let [scales, shifts] = calibration.tensors()?;
    let bias = ((bias * &scales)? + &shifts)?.to_vec1()?;
    model.set_head(&weights.broadcast_mul(&scales)?.t()?, &bias)?;

    let outputs = held_out.broadcast_mul(&scales)?.broadcast_add(&shifts)?;
    let mut doubts = Vec::new();
    if learner.has_labels() && has_enough_to_doubt(items.len(), learner.task.outputs()) {
        let rows = order.iter().zip(outputs.to_vec2()?).zip(scores.iter().zip(&targets));
        for ((&item, outputs), (scores, targets)) in rows.filter(|((item, _), _)| is_new(item)) {
            doubts.extend(doubts::of_image(
                link,
                item,
                &features.views(&[item])[0],
                scores,
                &outputs,
                targets,
            ));
        }
    }
    let sample = &order[..sampled];
    let outputs = outputs.narrow(0, 0, sampled)?;
    let views = features.views(sample);
    let loss = learner.task.loss(&outputs, &learner.targets(sample, &views)?)?.to_scalar()?;
    let errors =
        errors(learner, &learner.samples(sample, &views), &outputs.flatten_all()?.to_vec1()?)?;
    let is_few = items.len() < FEW_PER_LABEL * learner.task.outputs();
    Ok(Solution {
        loss,
        calibration,
        suffices: learner.has_labels()
            && errors.share < POOR
            && (gain_of_others < SLIGHT_GAIN || is_few),
        doubts,
    })
}

/// Orders the images of `clusters` so that a sample comes first. It also returns the lengths of the
/// clusters within the sample, and of those after it.
fn sample_first(clusters: Vec<Vec<usize>>) -> (Vec<usize>, [Vec<usize>; 2]) {
    // With hardly any groups, leaving one out would leave too little to learn from.
    let is_grouped = clusters.len() >= PARTS / 2;
    let most = if is_grouped { SAMPLE / PARTS } else { SAMPLE / clusters.len() };
    let mut sample = Vec::new();
    let mut rest = Vec::new();
    let mut lengths = Vec::new();
    let mut later_lengths = Vec::new();
    for cluster in clusters {
        let (taken, left) = cluster.split_at(cluster.len().min(most).min(SAMPLE - sample.len()));
        sample.extend(taken);
        rest.extend(left);
        lengths.extend((!taken.is_empty()).then_some(taken.len()));
        later_lengths.extend(left.chunks(if is_grouped { most } else { 1 }).map(<[_]>::len));
    }
    if !is_grouped {
        lengths = vec![1; sample.len()];
    }
    ([sample, rest].concat(), [lengths, later_lengths])
}

/// With few images of a class, one that is left out is often just unlike the others.
fn has_enough_to_doubt(images: usize, labels: usize) -> bool {
    images >= 5 * labels.max(4)
}

/// The values of a task's `cells`, a row for each image, with NaN for each that is masked.
pub(super) fn targets_or_nan(cells: &Tensor) -> Result<Vec<Vec<f32>>> {
    Ok(with_masked(cells, &Tensor::new(f32::NAN, &Device::Cpu)?)?.to_vec2()?)
}

/// The values of a task's `cells`, with its column's mean in place of each that is masked.
fn filled(cells: &Tensor) -> Result<Tensor> {
    let values = cells.get(0)?;
    let known = cells.get(1)?.gt(0.0)?;
    let counts = known.to_dtype(values.dtype())?.sum(0)?.maximum(1.0)?;
    with_masked(cells, &(values.sum(0)? / counts)?)
}

/// The values of a task's `cells`, with `others` in place of those that are masked.
fn with_masked(cells: &Tensor, others: &Tensor) -> Result<Tensor> {
    let values = cells.get(0)?;
    Ok(cells.get(1)?.gt(0.0)?.where_cond(&values, &others.broadcast_as(values.shape())?)?)
}
