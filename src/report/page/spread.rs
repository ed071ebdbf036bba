//! How the sizes of errors are spread, in words and as a histogram.

use maud::{Markup, html};

use crate::format::number;
use crate::quantile::quantile;
use crate::report::chart::{Axis, Plot};

const BINS: usize = 30;

/// `unit` begins with a space, if there is one.
pub fn in_words(errors: &[f64], unit: &str) -> Markup {
    let [half, most, all] =
        [0.5, 0.9, 1.0].map(|share| number(quantile(errors.iter().copied(), share).unwrap_or(0.0)));
    html! {
        "Half of the predictions are within " strong { (half) (unit) } " of their labels, and "
        "nine in ten within " strong { (most) } ". The worst is off by " strong { (all) } "."
    }
}

pub fn histogram(errors: &[f64], x_label: &str) -> Plot {
    let worst = errors.iter().copied().reduce(f64::max).filter(|&worst| worst > 0.0).unwrap_or(1.0);
    let width = worst / BINS as f64;
    let mut bars: Vec<_> = (0..BINS).map(|bin| (bin as f64 * width, 0.0)).collect();
    for error in errors {
        bars[((error / width) as usize).min(BINS - 1)].1 += 1.0;
    }
    let x = Axis::around([0.0, worst].into_iter(), false);
    let y = Axis::around(bars.iter().map(|bar| bar.1).chain([0.0]), false);
    Plot::new("The spread of the error", (x_label, x), ("predictions", y)).bars(width, &bars)
}
