//! The threshold slider. Every figure that it can show is counted beforehand, by the code behind
//! `validate`; `page.js` only looks them up.

use maud::html;
use serde_json::json;

use super::plot::Plot;
use super::{Page, Section};
use crate::report::chart::axis::Axis;
use crate::task::{Counts, Metric, Review, accuracy_multi, f1_macro, threshold_at};

const FIGURES: [&str; 4] = ["precision", "recall", "f1_macro", "accuracy_multi"];

/// In the order of [`FIGURES`].
fn figures(labels: &[Counts]) -> [f64; 4] {
    let labels = labels.iter().copied();
    let all: Counts = labels.clone().sum();
    [all.precision(), all.recall(), f1_macro(labels.clone()), accuracy_multi(labels)]
}

pub fn section(page: &Page, review: &Review) -> Option<Section> {
    let shared = page.spec.threshold()?;
    let own: Vec<_> = page.scores.breakdown.iter().map(|label| label.counts).collect();
    let steps: Vec<_> = review.by_threshold.iter().map(|labels| figures(labels)).collect();
    let metrics = FIGURES.map(Metric::named);
    let saved = match page.spec.has_label_thresholds() {
        true => "one for each label".to_owned(),
        false => format!("{}", (shared * 1e4).round() / 1e4),
    };
    let body = html! {
        p {
            "The model gives a label when its probability is above a threshold. Lower it to miss "
            "less, or raise it for fewer false alarms. The figures here and the table of labels "
            "follow the slider; the model does not change."
        }
        .slider {
            label for="slider" { "Threshold: " output for="slider" { (saved) ", as saved" } }
            input #slider type="range" min="0" max="1" step=(threshold_at(1))
                value=(format!("{shared:.2}")) autocomplete="off" disabled
                data-figures=(json!(steps)) data-per-label[page.spec.has_label_thresholds()];
            button type="button" disabled { "Back to the saved one" }
        }
        .beside {
            .tiles {
                @for (metric, value) in metrics.iter().zip(figures(&own)) {
                    (super::tile::figure(*metric, value, html! {}))
                }
            }
            (plot(&steps, &metrics[..3]))
        }
        p.quiet {
            code { "onecycle sweep-threshold --metric f1 --save" }
            " stores a better threshold in the model, if there is one, and "
            code { "--thresh T --save" } " the one that you choose. "
            code { "--label L --min-recall R --save" }
            " stores one at which a label keeps that recall on new images. All rewrite this page."
            @if page.scores.cross_validated {
                " The saved figures are cross-validated, and the slider's are not."
            }
        }
    };
    Some(Section { id: "threshold", title: "Threshold", body })
}

/// One label's `[true positives, false positives]` at each step, as JSON. `None` unless the task
/// has a threshold.
pub fn counts_of(review: &Review, label: usize) -> Option<String> {
    let counts = review.by_threshold.iter().map(|labels| labels[label]);
    let pairs: Vec<_> = counts
        .map(|at| [at.true_positives, at.false_positives].map(|images| images as u64))
        .collect();
    (!pairs.is_empty()).then(|| json!(pairs).to_string())
}

fn plot(steps: &[[f64; 4]], metrics: &[Metric]) -> Plot {
    let (x, y) = (Axis::spanning(0.0, 1.0), Axis::spanning(0.0, 100.0));
    let mut plot = Plot::new("At each threshold", ("threshold", x), ("percent", y));
    for (column, metric) in metrics.iter().enumerate() {
        // Where no label is given, precision means nothing.
        let points: Vec<_> = (steps.iter().enumerate())
            .filter(|(_, figures)| metric.name != "precision" || figures[column] > 0.0)
            .map(|(step, figures)| (threshold_at(step), 100.0 * figures[column]))
            .collect();
        plot = plot.line(metric.title, &points);
    }
    plot.written(html! { span.cursor hidden {} })
}
