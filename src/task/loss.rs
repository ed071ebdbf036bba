//! The losses, term by term, and the activations that turn outputs into answers.

use anyhow::Result;
use candle_core::{D, Tensor};

use super::YRange;

/// What an output without a range is multiplied by. A fresh head's outputs have a deviation of
/// about 2 under dropout, and that noise would drown targets whose deviation is 1.
pub const UNBOUNDED_GAIN: f64 = 0.1;

/// max(x, 0) − x·t + ln(1 + e^−|x|), which no logit overflows. Candle's own version takes the
/// logarithm of a sigmoid, and is NaN past a logit of 17.
///
/// At 0 candle differentiates `relu` and `abs` from the same side, so their kinks cancel and the
/// gradient is ½ − t.
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let bend = (logits.abs()?.neg()?.exp()? + 1.0)?.log()?;
    Ok(((logits.relu()? - (logits * targets)?)? + bend)?)
}

/// The terms are scaled by the number of classes, so that the *mean* of a row is that image's
/// cross-entropy.
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let classes = logits.dim(D::Minus1)? as f64;
    let log_probabilities = candle_nn::ops::log_softmax(logits, D::Minus1)?;
    Ok(((log_probabilities * targets)? * -classes)?)
}

pub fn squared_error(outputs: &Tensor, targets: &Tensor, range: Option<YRange>) -> Result<Tensor> {
    let answers = match range {
        Some(range) => candle_nn::ops::sigmoid(outputs)?.affine(range.width(), range.low())?,
        None => (outputs * UNBOUNDED_GAIN)?,
    };
    Ok((answers - targets)?.sqr()?)
}

pub fn sigmoid(logit: f32) -> f64 {
    1.0 / (1.0 + f64::from(-logit).exp())
}

pub fn softmax(logits: &[f32]) -> Vec<f64> {
    let normaliser = log_sum_exp(logits);
    logits.iter().map(|&logit| (f64::from(logit) - normaliser).exp()).collect()
}

pub fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
    let total: f64 = logits.iter().map(|&logit| (f64::from(logit) - largest).exp()).sum();
    largest + total.ln()
}

/// The answer that [`squared_error`] reads into an output.
pub fn answer(output: f32, range: Option<YRange>) -> f64 {
    range.map_or(UNBOUNDED_GAIN * f64::from(output), |range| {
        range.low() + range.width() * sigmoid(output)
    })
}
