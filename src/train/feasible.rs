//! Refusing a run whose stages would not fit in memory, before it has begun.

use anyhow::{Result, ensure};

use super::Learner;
use super::activations::Cut;
use crate::model::{Model, memory_name, require_room};

/// Refuses a run that cannot make a batch, or cannot hold one in any of its stages.
pub fn require_feasible(learner: &Learner, model: &Model) -> Result<()> {
    ensure!(
        learner.batch_size() >= 2,
        "training needs at least two images: a batch of one cannot be normalised"
    );
    let available = learner.compute.free_memory()?;
    let images = (learner.dataset.train.len() + learner.dataset.valid.len()) as u64;
    // A probe's features stay until another's replace them.
    let mut kept = 0;
    for stage in learner.config.stages(None) {
        let size = learner.size(&stage);
        if stage.probe {
            let numbers: usize = model.feature_shape(size).iter().product();
            kept = images * (numbers * size_of::<f32>()) as u64;
            ensure!(
                kept < available,
                "a probe keeps {:.1} GB of features for these {images} images, and {:.1} GB \
                 of {} is free; replace that stage's `probe = true` with `frozen = true`",
                kept as f64 / 1e9,
                available as f64 / 1e9,
                memory_name(learner.compute),
            );
        }
        let bytes = |batch| {
            let step = model.bytes(batch, learner.step_size(&stage), learner.learning(&stage));
            step.max(model.inference_bytes(batch, size))
        };
        let activations = Cut::of(learner, &stage).map_or(0, |cut| {
            let (images, each) = cut.room(learner, model);
            images as u64 * each
        });
        let available = available.saturating_sub(kept + activations);
        let flag = "--set train.batch_size=";
        require_room(learner.batch_size(), size, available, learner.compute, flag, bytes)?;
    }
    Ok(())
}
