//! The few plain statistics that metrics and their intervals share.

/// The normal distribution's quantile at 97.5%.
pub(super) const Z: f64 = 1.96;

/// Returns 0 where the ratio is undefined.
pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// The index of the first maximum.
pub(super) fn largest<T: PartialOrd>(values: &[T]) -> usize {
    (1..values.len()).fold(0, |best, i| if values[i] > values[best] { i } else { best })
}

/// `None` for no values.
pub(super) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_usize), |(sum, count), x| (sum + x, count + 1));
    (count > 0).then(|| sum / count as f64)
}

/// Student's quantile at 97.5% for the mean of `count` terms, by its series.
pub(super) fn student(count: f64) -> f64 {
    let freedom = (count - 1.0).max(1.0);
    Z * (1.0 + 1.21 / freedom + 1.44 / freedom.powi(2))
}

pub(super) fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64
}
