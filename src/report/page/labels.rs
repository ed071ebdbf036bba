//! Each label's scores and precision-recall curve.

use maud::{Markup, html};

use super::plot::{Plot, Point};
use super::{Page, Section, table, threshold};
use crate::report::chart::axis::Axis;
use crate::task::{Breakdown, Metric, Review};

/// `page.js` relies on the order of the first three.
const COLUMNS: [&str; 4] = ["precision", "recall", "f1", "ap"];
/// With more labels, only the chosen one's curve is shown.
const MOST_CURVES: usize = 30;

pub fn section(page: &Page, review: &Review) -> Section {
    let labels = &page.scores.breakdown;
    let metrics = COLUMNS.map(Metric::named);
    // A label that no validation image has is not known to be weak.
    let strength = |label: &Breakdown| label.metrics.get("ap").unwrap_or(f64::INFINITY);
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| strength(&labels[a]).total_cmp(&strength(&labels[b])));

    let thresholds = page.spec.thresholds().filter(|_| page.spec.has_label_thresholds());
    let mut header = vec!["Label"];
    header.extend(metrics.map(|metric| metric.title));
    header.extend(thresholds.as_ref().map(|_| "Saved threshold"));
    header.push("Images");
    header.extend(page.check.as_ref().map(|_| "Trained on"));
    let row = |&index: &usize| {
        let label = &labels[index];
        html! {
            @let counts = threshold::counts_of(review, index);
            tr data-label=(index) data-support=(label.support) data-counts=[counts] {
                (table::name(&label.name))
                @for metric in metrics { (table::figure(metric, label.metrics.get(metric.name))) }
                @if let Some(own) = &thresholds {
                    (table::cell(own[index], &format!("{:.2}", own[index])))
                }
                (table::count(label.support))
                @if let Some(check) = &page.check { (table::count(check.trained_on(&label.name))) }
            }
        }
    };
    let rows: Vec<_> = order.iter().map(row).collect();
    let body = html! {
        p { "The weakest come first. Choose a heading to sort by it, or a row to see its curve." }
        .beside {
            div {
                (table::sortable("Scores of each label", &header, &rows))
                ul.quiet {
                    @for metric in metrics { li { b { (metric.title) ". " } (metric.meaning) } }
                }
            }
            div { (curves(labels, review, order[0])) }
        }
    };
    Section { id: "labels", title: "Labels", body }
}

fn curves(labels: &[Breakdown], review: &Review, chosen: usize) -> Markup {
    let axis = || Axis::spanning(0.0, 100.0);
    let plot = Plot::new(
        "Precision and recall",
        ("recall, percent", axis()),
        ("precision, percent", axis()),
    );
    let in_percent = |&(recall, precision): &Point| (100.0 * recall, 100.0 * precision);
    let plot = plot.drawn(|plot| {
        html! {
            g.curves.crowded[labels.len() > MOST_CURVES] {
                @for (index, curve) in review.curves.iter().enumerate() {
                    @let points: Vec<_> = curve.iter().map(in_percent).collect();
                    path.chosen[index == chosen] d=(plot.path(&points)) {}
                }
            }
        }
    });
    html! {
        (plot.written(html! { span.marker hidden {} }))
        label.choice {
            "Curve of "
            select disabled {
                @for (index, label) in labels.iter().enumerate() {
                    option value=(index) selected[index == chosen] { (label.name) }
                }
            }
        }
        p.quiet {
            "Finding more of a label's images costs more false alarms. A perfect curve runs along "
            "the top. The dot marks the table's precision and recall."
        }
    }
}
