//! Refusing a batch that would not fit, before the system kills the process for it.

use anyhow::{Result, bail, ensure};

use super::Learner;
use crate::kernels::{Compute, Size};
use crate::model::Model;

impl Learner<'_> {
    /// Refuses a run that cannot make a batch, or cannot hold one in any of its stages.
    pub fn require_feasible(&self, model: &Model) -> Result<()> {
        ensure!(
            self.batch_size() >= 2,
            "training needs at least two images: a batch of one cannot be normalised"
        );
        let available = self.compute.free_memory()?;
        let images = (self.dataset.train.len() + self.dataset.valid.len()) as u64;
        // A probe's features stay until another's replace them.
        let mut kept = 0;
        for stage in self.config.stages(None) {
            let size = self.size(&stage);
            if stage.probe {
                let numbers: usize = model.feature_shape(size).iter().product();
                kept = images * (numbers * size_of::<f32>()) as u64;
                ensure!(
                    kept < available,
                    "a probe keeps {:.1} GB of features for these {images} images, and {:.1} GB \
                     of {} is free; replace that stage's `probe = true` with `frozen = true`",
                    kept as f64 / 1e9,
                    available as f64 / 1e9,
                    name(self.compute),
                );
            }
            let bytes = |batch| {
                let step = model.bytes(batch, self.step_size(&stage), self.learning(&stage));
                step.max(model.inference_bytes(batch, size))
            };
            let activations = self.cut(&stage).map_or(0, |cut| {
                let (images, each) = self.activation_room(model, cut);
                images as u64 * each
            });
            let available = available.saturating_sub(kept + activations);
            let flag = "--set train.batch_size=";
            require_room(self.batch_size(), size, (available, self.compute), flag, bytes)?;
        }
        Ok(())
    }
}

/// `bytes` gives the memory that training needs at a batch size, which the user sets after `flag`.
pub(super) fn require_room(
    batch: usize,
    size: Size,
    (available, compute): (u64, &Compute),
    flag: &str,
    bytes: impl Fn(usize) -> u64,
) -> Result<()> {
    if bytes(batch) <= available {
        return Ok(());
    }
    // With a tenth to spare, so that the advice still holds a minute later.
    let advice = match largest_batch(batch, available / 10 * 9, &bytes) {
        1 => "no batch size fits: choose a smaller `images.size` or `model.arch`".to_owned(),
        fits => format!("a batch of {fits} fits: add {flag}{fits}"),
    };
    bail!(
        "a batch of {batch} images at {size} needs {:.1} GB of {}, and {:.1} GB is free; {advice}",
        bytes(batch) as f64 / 1e9,
        name(compute),
        available as f64 / 1e9,
    )
}

/// `most` if its `bytes` are `available`, else the largest power of two below it whose are, or 1.
pub(super) fn largest_batch(most: usize, available: u64, bytes: impl Fn(usize) -> u64) -> usize {
    let powers_of_two = (1..=most.ilog2()).rev().map(|power| 1 << power);
    [most].into_iter().chain(powers_of_two).find(|&batch| bytes(batch) <= available).unwrap_or(1)
}

fn name(compute: &Compute) -> &'static str {
    if compute.device().is_cpu() { "memory" } else { "GPU memory" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_batch_that_fits() {
        let (size, cpu) = (Size::square(8), Compute::all().next().unwrap());
        let attempt = |batch, available| {
            require_room(batch, size, (available, &cpu), "train.batch_size=", |n| {
                100 + 10 * n as u64
            })
        };
        assert!(attempt(64, 740).is_ok());
        let refusal = |available| attempt(64, available).unwrap_err().to_string();
        assert!(refusal(400).contains("train.batch_size=16"));
        assert!(refusal(110).contains("no batch size fits"));
    }

    #[test]
    fn a_batch_shrinks_only_as_far_as_it_must() {
        let fitted = [48, 47, 31, 1, 0].map(|room| largest_batch(48, room, |batch| batch as u64));
        assert_eq!(fitted, [48, 32, 16, 1, 1]);
    }
}
