//! One figure in large type.

use maud::{Markup, html};

use super::table::UNDEFINED;
use crate::task::Metric;

/// The figure stands above `details` and its meaning.
pub fn figure(metric: Metric, value: Option<f64>, details: Markup) -> Markup {
    html! {
        .tile data-metric=(metric.name) {
            h3 { (metric.title) }
            p.figure data-value=[value] {
                (value.map_or(UNDEFINED.into(), |value| metric.exact_text(value)))
            }
            (details)
            p.quiet { (metric.meaning) }
        }
    }
}
