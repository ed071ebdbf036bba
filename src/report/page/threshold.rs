//! The threshold slider. Every figure that it can show is counted beforehand, by the code behind
//! `validate`; `page.js` only looks them up.

use maud::html;
use serde_json::json;

use super::content::Page;
use super::section::Section;
use super::words::Word;
use super::{command, tile};
use crate::report::chart::{Axis, Plot};
use crate::task::{Counts, Metric, Review, accuracy_multi, f1_macro, threshold_at};

const FIGURES: [&str; 4] = ["precision", "recall", "f1_macro", "accuracy_multi"];

/// In the order of [`FIGURES`].
type Figures = [Option<f64>; 4];

fn figures(labels: &[Counts]) -> Figures {
    let labels = labels.iter().copied();
    let all: Counts = labels.clone().sum();
    let recall = (all.support() > 0.0).then(|| all.recall());
    [all.defined_precision(), recall, Some(f1_macro(labels.clone())), Some(accuracy_multi(labels))]
}

pub fn section(page: &Page, review: &Review) -> Option<Section> {
    let shared = (page.spec.threshold()? * 1e4).round() / 1e4;
    let is_per_label = page.spec.has_label_thresholds();
    let own: Vec<_> = page.scores.breakdown.iter().map(|label| label.counts).collect();
    let steps: Vec<_> = review.by_threshold.iter().map(|labels| figures(labels)).collect();
    let metrics = FIGURES.map(Metric::named);
    let saved = if is_per_label { "one for each label".into() } else { shared.to_string() };
    let sweep = |words: &[&str]| command::with_model(page, "sweep-threshold", words);
    let body = html! {
        p {
            "The model gives a label when its probability is above a " (Word::Threshold) ". Lower "
            "it to miss less, or raise it for fewer false alarms. The figures here and the table "
            "of labels follow the slider."
            @if page.scores.cross_validated {
                " The saved figures are " (Word::CrossValidated) ", and the slider's are not."
            }
        }
        .slider {
            label for="slider" { "Threshold: " output for="slider" { (saved) ", as saved" } }
            input #slider type="range" min="0" max="1" step=(threshold_at(1))
                value=(format!("{shared:.2}")) autocomplete="off" disabled
                data-figures=(json!(steps)) data-per-label[is_per_label];
            button #reset type="button" disabled { "Back to the saved one" }
            #keep {
                p {
                    "The slider does not change the model. This command keeps its threshold"
                    @if is_per_label { " in place of each label's own" } ":"
                }
                (sweep(&["--thresh", &shared.to_string(), "--save"]))
            }
        }
        .beside {
            .tiles {
                @for (&metric, value) in metrics.iter().zip(figures(&own)) {
                    (tile::figure(metric, value, html! {}))
                }
            }
            (plot(&steps, &metrics[..3]))
        }
        @if page.has_run {
            p.advice {
                "This looks for the threshold with the best " (Word::F1) ", and keeps it if it "
                "beats the saved one. Both commands write the run's report anew."
            }
            (sweep(&["--metric f1", "--save"]))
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

fn plot(steps: &[Figures], metrics: &[Metric]) -> Plot {
    let x = Axis::spanning(0.0, 1.0);
    let y = Axis::spanning(0.0, 100.0);
    let mut plot = Plot::new("At each threshold", ("threshold", x), ("percent", y));
    for (column, metric) in metrics.iter().enumerate() {
        let points: Vec<_> = (steps.iter().enumerate())
            .filter_map(|(step, figures)| Some((threshold_at(step), 100.0 * figures[column]?)))
            .collect();
        plot = plot.line(metric.title, &points);
    }
    plot.written(html! { span.cursor hidden {} })
}
