//! Numbers in a table that are probably no measurements: slips, and codes for a blank.

use std::collections::BTreeSet;

use super::Listing;
use crate::data::{ProblemKind, TaskKind};

/// With fewer different values than this, nothing can be called usual.
const FEWEST: usize = 8;
/// At most one value in this many is an outlier by its distance alone.
const ONE_IN: usize = 20;
/// The gap to an outlier, as a multiple of the range of the other values.
const FAR: f64 = 10.0;
/// A smaller gap is enough for a number such as 999, which is a usual code for a blank.
const FAR_FOR_A_CODE: f64 = 2.0;

/// Leaves out, each with a warning, the items that have such a number.
pub fn leave_out(listing: &mut Listing, task: TaskKind) {
    let mut causes = vec![None; listing.items.len()];
    for (column, name) in listing.columns.iter().enumerate() {
        let values = listing.items.iter().map(|item| item.annotation.values()[column]);
        let Some([least, most]) = usual(values.clone().collect()) else { continue };
        for (cause, value) in causes.iter_mut().zip(values) {
            if !(least..=most).contains(&value) {
                *cause = Some(format!("`{name}` is {value}, and the others are {least} to {most}"));
            }
        }
    }
    if task == TaskKind::SingleLabel && has_class_for_blank(listing) {
        for (cause, item) in causes.iter_mut().zip(&listing.items) {
            if item.annotation.labels() == ["-1"] {
                *cause = Some("-1 among classes that count from 0 is taken for unknown".into());
                listing.unlabelled += 1;
            }
        }
    }
    for (cause, item) in causes.iter().zip(&listing.items) {
        let warning = |cause| ProblemKind::Outlier.warning(&item.origin, cause);
        listing.problems.extend(cause.as_ref().map(warning));
    }
    listing.retain(&causes.iter().map(Option::is_none).collect::<Vec<_>>());
}

fn has_class_for_blank(listing: &Listing) -> bool {
    let classes = listing.items.iter().flat_map(|item| item.annotation.labels());
    let classes: BTreeSet<_> = classes.map(String::as_str).collect();
    ["-1", "0", "1"].iter().all(|class| classes.contains(class))
        && classes.iter().all(|class| *class == "-1" || class.parse::<u64>().is_ok())
}

/// The least and the most of `values`, without the outliers.
fn usual(mut values: Vec<f64>) -> Option<[f64; 2]> {
    values.sort_unstable_by(f64::total_cmp);
    if values.is_empty() {
        return None;
    }
    // Each round takes the outliers off the top, and turns the rest upside down for the next.
    for sign in [1.0, -1.0] {
        values.truncate(without_top(&values, sign));
        values.reverse();
        values.iter_mut().for_each(|value| *value = -*value);
    }
    Some([values[0], values[values.len() - 1]])
}

/// How many of the ascending `values` are left without the outliers at their top. They have been
/// multiplied by `sign`.
fn without_top(values: &[f64], sign: f64) -> usize {
    let count = values.len();
    let top = values[values.len() - 1];
    // The other end may have outliers too.
    let bottom = values[count / ONE_IN];
    let is_gap =
        |at: usize, factor| values[at] - values[at - 1] > factor * (values[at - 1] - bottom);
    let has_below =
        |at: usize, kinds: usize| values[..at].chunk_by(|a, b| a == b).nth(kinds - 1).is_some();
    let below_top = values.partition_point(|&value| value < top);
    let is_nines = top.abs() >= 99.0 && top.abs().to_string().bytes().all(|digit| digit == b'9');
    // Among a few prices, 999 is one more price.
    let kinds = if is_nines && sign * top < 0.0 { 2 } else { FEWEST };
    let is_code = below_top > count / ONE_IN && has_below(below_top, kinds) && {
        let is_lone_negative = sign < 0.0 && top > 0.0 && values[below_top - 1] <= 0.0;
        (is_nines && is_gap(below_top, FAR_FOR_A_CODE))
            || ((is_nines || top == 1.0) && is_lone_negative)
    };
    let first = (count - count.div_ceil(ONE_IN)).max(1);
    let far = (first..count).find(|&at| is_gap(at, FAR) && has_below(at, FEWEST));
    far.unwrap_or(count).min(if is_code { below_top } else { count })
}
