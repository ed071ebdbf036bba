//! Tables that `page.js` can sort and filter.

use maud::{Markup, html};

use crate::format;
use crate::task::Metric;

/// A table with more rows gets a search box.
const SEARCH_FROM: usize = 25;

/// `rows` are `tr` elements that begin with a [`name`].
pub fn sortable(caption: &str, header: &[&str], rows: &[Markup]) -> Markup {
    html! {
        .sortable {
            @if rows.len() > SEARCH_FROM {
                input type="search" placeholder="Search" aria-label={ "Search: " (caption) } hidden;
            }
            .scroll tabindex="0" role="region" aria-label=(caption) {
                table {
                    thead { tr { @for title in header { th scope="col" { (title) } } } }
                    tbody { @for row in rows { (row) } }
                }
            }
        }
    }
}

pub fn name(text: &str) -> Markup {
    html! { th scope="row" { (text) } }
}

pub fn count(count: usize) -> Markup {
    html! { td data-value=(count) { (format::count(count)) } }
}

/// A cell that sorts by `value`.
pub fn cell(value: f64, text: &str) -> Markup {
    html! { td data-value=(value as f32) { (text) } }
}

pub fn figure(metric: Metric, value: Option<f64>) -> Markup {
    value.map_or_else(|| html! { td { "–" } }, |value| cell(value, &metric.text(value)))
}
