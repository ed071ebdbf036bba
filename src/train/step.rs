//! One step of learning.

use anyhow::Result;
use candle_core::Tensor;

use super::Learner;
use super::inputs::Loaded;
use super::probe::{Calibration, offsets};
use crate::kernels::Pending;
use crate::model::{Adjustment, Labelled, Model, with_gradient_of};

/// Takes one step, and gives the task's loss. `step` counts through the whole run.
///
/// With a probe's `calibration`, it descends that probe's squared error instead. A solved probe
/// is so sure of its training images that the cross-entropy has a gradient on only a few, and
/// Adam's steps on those undo the rest. The squared error hears from every image, and holds the
/// outputs to the scale that was calibrated.
///
/// The batch's mean error is taken out, and is left to [`centre`](super::probe::centre). Every
/// weight moves that offset, so Adam would spend its steps on swinging it to and fro.
pub(super) fn take_step(
    learner: &Learner,
    model: &mut Model,
    loaded: &Loaded,
    calibration: Option<&Calibration>,
    step: u64,
    adjustment: Adjustment,
) -> Result<Pending> {
    let (batch, views) = loaded.open(model)?;
    let mut targets = learner.targets(&loaded.items, &views)?;
    if let Some(calibration) = calibration {
        targets = Tensor::cat(&[&targets, &calibration.squared_cells(&targets)?], 0)?;
    }
    let loss = &|outputs: &Tensor, cells: &Tensor| {
        if calibration.is_none() {
            return learner.task.loss(outputs, cells);
        }
        let wanted = cells.get(2)?;
        let weights = cells.get(3)?;
        let outputs = outputs.broadcast_sub(&offsets(outputs, &wanted, &weights)?)?;
        let squared = ((&outputs - wanted)?.sqr()? * weights)?.sum_all()?;
        with_gradient_of(&learner.task.loss(&outputs.detach(), cells)?, &squared)
    };
    model.learn(Labelled { batch, targets, loss, step }, adjustment)
}
