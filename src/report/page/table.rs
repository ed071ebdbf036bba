//! Tables that `page.js` can sort and filter.

use maud::{Markup, html};

use super::text;
use crate::format;
use crate::task::Metric;

/// A table with more rows gets a search box.
const SEARCH_FROM: usize = 15;

/// What stands for a figure that is undefined, here and in `page.js`.
pub const UNDEFINED: &str = "–";

/// `rows` are `tr` elements that begin with a [`name`] or a [`heading`].
pub fn sortable(caption: &str, header: &[&str], rows: &[Markup]) -> Markup {
    sorted(caption, header, None, rows)
}

/// As [`sortable`], for `rows` that already rise by the column with the title `order`.
pub fn sorted(caption: &str, header: &[&str], order: Option<&str>, rows: &[Markup]) -> Markup {
    html! {
        .sortable {
            @if rows.len() > SEARCH_FROM {
                input type="search" placeholder="Search" aria-label={ "Search: " (caption) } hidden;
                p.unmatched role="status" {}
            }
            .scroll tabindex="0" role="region" aria-label=(caption) {
                table {
                    thead {
                        tr {
                            @for &title in header {
                                @let sort = (order == Some(title)).then_some("ascending");
                                th scope="col" aria-sort=[sort] { (title) }
                            }
                        }
                    }
                    tbody { @for row in rows { (row) } }
                }
            }
        }
    }
}

pub fn name(name: &str) -> Markup {
    heading(text::name(name))
}

pub fn heading(content: Markup) -> Markup {
    html! { th scope="row" { (content) } }
}

pub fn count(count: usize) -> Markup {
    html! { td data-value=(count) { (format::count(count)) } }
}

/// A cell that sorts by `value`.
pub fn cell(value: f64, text: &str) -> Markup {
    html! { td data-value=(value as f32) { (text) } }
}

pub fn figure(metric: Metric, value: Option<f64>) -> Markup {
    value.map_or_else(|| html! { td { (UNDEFINED) } }, |value| cell(value, &metric.text(value)))
}
