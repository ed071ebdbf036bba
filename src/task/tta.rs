//! Test-time augmentation: passes are averaged as answers, and turned back into outputs.

use anyhow::{Result, ensure};

use super::loss::{sigmoid, softmax};

/// The plain pass's share. The augmented passes split the rest.
const PLAIN_SHARE: f64 = 0.25;

/// The weighted mean of what `activate` makes of each pass.
fn mean(
    plain: &[f32],
    augmented: &[Vec<f32>],
    activate: impl Fn(&[f32]) -> Vec<f64>,
) -> Result<Vec<f64>> {
    ensure!(
        !augmented.is_empty() && augmented.iter().all(|pass| pass.len() == plain.len()),
        "test-time augmentation needs augmented passes over the same images as the plain one"
    );
    let share = (1.0 - PLAIN_SHARE) / augmented.len() as f64;
    let mut sums: Vec<f64> = activate(plain).iter().map(|x| PLAIN_SHARE * x).collect();
    for pass in augmented {
        for (sum, x) in sums.iter_mut().zip(activate(pass)) {
            *sum += share * x;
        }
    }
    Ok(sums)
}

/// The result is finite even for a probability that has underflowed.
pub(super) fn log(probability: f64) -> f64 {
    probability.max(f64::MIN_POSITIVE).ln()
}

pub fn blend_linear(plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>> {
    let means = mean(plain, augmented, |pass| pass.iter().map(|&x| x.into()).collect())?;
    Ok(means.into_iter().map(|mean| mean as f32).collect())
}

/// 1 − p is averaged in its own right, because subtracting would round it to 0 for a sure label.
pub fn blend_sigmoid(plain: &[f32], augmented: &[Vec<f32>]) -> Result<Vec<f32>> {
    let both = |pass: &[f32]| pass.iter().flat_map(|&x| [sigmoid(x), sigmoid(-x)]).collect();
    let means = mean(plain, augmented, both)?;
    Ok(means.chunks(2).map(|p| (log(p[0]) - log(p[1])) as f32).collect())
}

pub fn blend_softmax(plain: &[f32], augmented: &[Vec<f32>], classes: usize) -> Result<Vec<f32>> {
    let means = mean(plain, augmented, |pass| pass.chunks(classes).flat_map(softmax).collect())?;
    Ok(means.into_iter().map(|p| log(p) as f32).collect())
}
