//! The result in plain words, and each metric beside what takes no model to score.

use maud::{Markup, html};

use super::{Page, Section};
use crate::data::TaskKind;
use crate::format::{counted, number, percent};
use crate::task::{Counts, Metric, Metrics, Scores, headline};

/// With fewer validation images, the reader is told how little the figures prove.
const FEW_IMAGES: usize = 100;

pub fn section(page: &Page) -> Section {
    let (scores, kind) = (page.scores, page.spec.kind());
    let headline = headline(kind);
    let others = scores.baseline.metrics.iter().map(|(name, _)| name);
    let names = [headline].into_iter().chain(others.filter(|&name| name != headline));
    let body = html! {
        p.lead { (sentence(page)) }
        @if !scores.verdicts.is_empty() {
            p.notice {
                strong { "Do not rely on this model yet." }
                @for verdict in &scores.verdicts { " " (capitalised(verdict)) "." }
            }
        }
        @if let Some(unseen) = &scores.unseen {
            @let metric = Metric::named(headline);
            p {
                (metric.title) " on the " (counted(unseen.images, "image"))
                " of groups that training does not have: "
                strong { (metric.text(unseen.metrics.get(headline).unwrap_or_default())) }
                @if let Some([low, high]) = unseen.intervals.get(headline) {
                    ", likely " (metric.text(low)) " to " (metric.text(high))
                }
                "."
            }
        }
        .tiles { @for name in names { (tile(scores, Metric::named(name))) } }
        ul.quiet {
            li {
                "The baseline never looks at the image: it scores by "
                (scores.baseline.description) "."
            }
            @if scores.intervals.get(headline).is_some() {
                li {
                    "The likely range (a 95% interval) is how far a figure could move with "
                    "other validation images of the same kind."
                }
            }
            @if !page.is_held_out {
                li {
                    "A model outside its run does not know its training images. "
                    "Any that are among these flatter it."
                }
            }
            @if page.images.len() < FEW_IMAGES {
                li { "With so few validation images, every figure is rough." }
            }
            @for note in &scores.notes { li { "Note: " (note) "." } }
        }
    };
    Section { id: "result", title: "Result", body }
}

/// The model's figure and the baseline's.
fn figures(scores: &Scores, name: &str) -> [f64; 2] {
    [&scores.metrics, &scores.baseline.metrics].map(|metrics| metrics.get(name).unwrap_or(f64::NAN))
}

fn sentence(page: &Page) -> Markup {
    let (scores, kind) = (page.scores, page.spec.kind());
    let [model, baseline] = figures(scores, headline(kind));
    let trivial = &scores.baseline.description;
    html! {
        "On " (counted(page.images.len(), "image"))
        @if page.is_cross_validated { ", each left out of training in turn" }
        @else if page.is_held_out { " that it did not train on" }
        ", the model "
        @match kind {
            TaskKind::SingleLabel => {
                "names the right class " strong { (percent(model, 1)) } " of the time, where "
                (trivial) " would be right " (percent(baseline, 1)) " of the time."
            }
            TaskKind::MultiLabel => {
                @let all: Counts = scores.breakdown.iter().map(|label| label.counts).sum();
                @if all.true_positives + all.false_positives == 0.0 {
                    "gives " strong { "no label at all" }
                } @else {
                    "finds " strong { (percent(all.recall(), 1)) } " of the labels, and "
                    strong { (percent(all.precision(), 1)) } " of those that it gives are right"
                }
                ". Its mean average precision is " strong { (percent(model, 1)) }
                ", where guessing scores " (percent(baseline, 1)) "."
            }
            TaskKind::Points => {
                "misses a point by " strong { (number(model)) " pixels" } " on average, where "
                (trivial) " would miss it by " (number(baseline)) "."
            }
            // The values may each have their own unit.
            TaskKind::Values if scores.breakdown.len() > 1 => {
                "explains on average " strong { (percent(figures(scores, "r2")[0].max(0.0), 1)) }
                " of how the " (scores.breakdown.len()) " values vary, where " (trivial)
                " would explain nothing."
            }
            TaskKind::Values => {
                "is typically off by " strong { (number(model)) } ", where " (trivial)
                " would be off by " (number(baseline)) "."
            }
        }
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn tile(scores: &Scores, metric: Metric) -> Markup {
    let [model, baseline] = figures(scores, metric.name);
    let largest = model.max(baseline).max(f64::MIN_POSITIVE);
    let full = if Metrics::is_error(metric.name) { largest } else { 1.0 };
    let width = |value: f64| format!("width:{}", percent((value / full).max(0.0), 1));
    let details = html! {
        @if let Some([low, high]) = scores.intervals.get(metric.name) {
            p.range { "likely " (metric.text(low)) " to " (metric.text(high)) }
        }
        .versus {
            @for (side, value) in [("model", model), ("baseline", baseline)] {
                span { (side) }
                span.track { span.(side) style=(width(value)) {} }
                span { (metric.text(value)) }
            }
        }
    };
    super::tile::figure(metric, model, details)
}
