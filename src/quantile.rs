//! The quantile of a list of numbers.

/// The least of `values` that `share` of them do not exceed, or `None` if there are no values.
/// It is always one of them, so "nine in ten are within it" is true to the letter.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let rank = ((share * values.len() as f64).ceil() as usize).saturating_sub(1);
    (rank < values.len()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_the_least_value_that_its_share_does_not_exceed() {
        let at = |share| quantile([40.0, 10.0, 30.0, 20.0], share);
        assert_eq!([0.0, 0.5, 0.51, 1.0].map(at), [10.0, 20.0, 30.0, 40.0].map(Some));
        assert_eq!(quantile([], 0.5), None);
    }
}
