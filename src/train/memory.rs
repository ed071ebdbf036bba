//! Refusing a batch that would not fit, before the system kills the process for it.

use anyhow::{Result, bail};

use crate::kernels::Size;

/// `bytes` gives the memory that training needs at a batch size, which the user sets after `flag`.
pub(super) fn require_room(
    batch: usize,
    size: Size,
    available: u64,
    flag: &str,
    bytes: impl Fn(usize) -> u64,
) -> Result<()> {
    if bytes(batch) <= available {
        return Ok(());
    }
    // With a tenth to spare, so that the advice still holds a minute later.
    let mut powers_of_two = (1..=batch.ilog2()).rev().map(|power| 1 << power);
    let advice = match powers_of_two.find(|&smaller| bytes(smaller) <= available / 10 * 9) {
        Some(fits) => format!("a batch of {fits} fits: add {flag}{fits}"),
        None => "no batch size fits: choose a smaller `images.size` or `model.arch`".to_owned(),
    };
    bail!(
        "a batch of {batch} images at {size} needs {:.1} GB of memory, and {:.1} GB is free; {advice}",
        bytes(batch) as f64 / 1e9,
        available as f64 / 1e9,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_batch_that_fits() {
        let size = Size::square(8);
        let attempt = |batch, available| {
            require_room(batch, size, available, "train.batch_size=", |n| 100 + 10 * n as u64)
        };
        assert!(attempt(64, 740).is_ok());
        let refusal = |available| attempt(64, available).unwrap_err().to_string();
        assert!(refusal(400).contains("train.batch_size=16"));
        assert!(refusal(110).contains("no batch size fits"));
    }
}
