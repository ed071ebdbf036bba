//! One figure in large type.

use maud::{Markup, html};

use crate::task::Metric;

/// The figure stands above `details` and its meaning.
pub fn figure(metric: Metric, value: f64, details: Markup) -> Markup {
    html! {
        .tile data-metric=(metric.name) {
            h3 { (metric.title) }
            data value=(value) { (metric.exact_text(value)) }
            (details)
            p.quiet { (metric.meaning) }
        }
    }
}
