//! Refusing a batch that would not fit, before the system kills the process for it.

use anyhow::{Result, bail};

use crate::kernels::Compute;
use crate::size::Size;

/// `bytes` gives the memory that training needs at a batch size, which the user sets after `flag`.
pub(crate) fn require_room(
    batch: usize,
    size: Size,
    available: u64,
    compute: &Compute,
    flag: &str,
    bytes: impl Fn(usize) -> u64,
) -> Result<()> {
    if bytes(batch) <= available {
        return Ok(());
    }
    // A tenth is left spare, so that the advice still holds a minute later.
    let advice = match largest_batch(batch, available / 10 * 9, &bytes) {
        1 => "no batch size fits: choose a smaller `images.size` or `model.arch`".to_owned(),
        fits => format!("a batch of {fits} fits: add {flag}{fits}"),
    };
    bail!(
        "a batch of {batch} images at {size} needs {:.1} GB of {}, and {:.1} GB is free; {advice}",
        bytes(batch) as f64 / 1e9,
        memory_name(compute),
        available as f64 / 1e9,
    )
}

/// Returns `most` if that batch fits in `available`. Otherwise it returns the largest smaller power
/// of two that fits, or 1.
pub(crate) fn largest_batch(most: usize, available: u64, bytes: impl Fn(usize) -> u64) -> usize {
    let powers_of_two = (1..=most.ilog2()).rev().map(|power| 1 << power);
    [most].into_iter().chain(powers_of_two).find(|&batch| bytes(batch) <= available).unwrap_or(1)
}

pub(crate) fn memory_name(compute: &Compute) -> &'static str {
    if compute.device().is_cpu() { "memory" } else { "GPU memory" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_batch_that_fits() {
        let size = Size::square(8);
        let cpu = Compute::all().next().unwrap();
        let attempt = |batch, available| {
            require_room(batch, size, available, &cpu, "train.batch_size=", |n| 100 + 10 * n as u64)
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
