//! The first screen: how good the model is, how far to trust that, its weakest spot and what to do
//! next. Each metric then stands beside what takes no model to score.

use maud::{Markup, html};

use super::content::Page;
use super::section::Section;
use super::words::Word;
use super::{next, text, tile};
use crate::data::TaskKind;
use crate::format::{count, counted, number, percent};
use crate::task::{Counts, Metric, Metrics, Scores, headline};

/// With fewer validation images, the reader is told how little the figures prove.
const FEW_IMAGES: usize = 100;
/// The headline names this many values, and counts the rest.
const NAMED_VALUES: usize = 3;

/// `doubts` is how many labels are likely to be wrong.
pub fn section(page: &Page, weakest: Markup, doubts: usize) -> Section {
    let scores = page.scores;
    let leading = leading_metric(page);
    let others = scores.baseline.metrics.iter().map(|(name, _)| name);
    let names = [leading].into_iter().chain(others.filter(|&name| name != leading));
    let body = html! {
        p.lead { (sentence(page)) }
        .answers {
            div {
                #trust.warned[!scores.verdicts.is_empty()] {
                    h3 { "How far to trust it" }
                    (trust(page))
                }
                #weakest { h3 { "Its weakest spot" } p { (weakest) } }
            }
            #next { h3 { "What to do next" } (next::steps(page, doubts)) }
        }
        .tiles { @for name in names { (versus(scores, Metric::named(name))) } }
        ul #notes.quiet {
            li {
                "The " (Word::Baseline) " never looks at the image: it scores by "
                (scores.baseline.description) "."
            }
            @for note in &scores.notes { li { "Note: " (note) "." } }
            @if scores.verdicts.is_empty() && let Some(unseen) = unseen(page) { li { (unseen) } }
        }
    };
    Section { id: "result", title: "Result", body }
}

fn has_several_values(page: &Page) -> bool {
    page.spec.kind() == TaskKind::Values && page.scores.breakdown.len() > 1
}

/// Several values may each have their own unit, and then only R² means the same for all.
fn leading_metric(page: &Page) -> &'static str {
    if has_several_values(page) { "r2" } else { headline(page.spec.kind()) }
}

/// The model's figure and the baseline's.
fn figures(scores: &Scores, name: &str) -> [f64; 2] {
    [&scores.metrics, &scores.baseline.metrics].map(|metrics| metrics.get(name).unwrap_or(f64::NAN))
}

fn sentence(page: &Page) -> Markup {
    let scores = page.scores;
    let [model, baseline] = figures(scores, leading_metric(page));
    let trivial = &scores.baseline.description;
    html! {
        "On " (counted(page.images.len(), "image"))
        @if page.is_cross_validated { ", each left out of training in turn" }
        @else if page.has_run { " that it did not train on" }
        ", the model "
        @match page.spec.kind() {
            TaskKind::SingleLabel => {
                "names the right class " strong { (percent(model, 1)) } " of the time, where "
                (trivial) " would be right " (percent(baseline, 1)) " of the time."
            }
            TaskKind::MultiLabel => {
                @let all: Counts = scores.breakdown.iter().map(|label| label.counts).sum();
                @if all.defined_precision().is_none() {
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
            TaskKind::Values if has_several_values(page) => {
                "explains on average " strong { (percent(model.max(0.0), 1)) } " of how "
                (value_names(scores)) " vary (an R² of " (number(model)) "), where " (trivial) " would explain nothing."
            }
            TaskKind::Values => {
                "predicts " (value_names(scores)) " with a " (Word::TypicalError) " of "
                strong { (number(model)) } ", where " (trivial) " has one of " (number(baseline)) "."
            }
        }
    }
}

/// Such as "length, width and mass".
fn value_names(scores: &Scores) -> Markup {
    let values = &scores.breakdown;
    let named = values.iter().take(NAMED_VALUES).map(|value| text::mention(&value.name));
    let rest = values.len().saturating_sub(NAMED_VALUES);
    let items: Vec<_> = named.chain((rest > 0).then(|| html! { (count(rest)) " more" })).collect();
    html! {
        @for (index, item) in items.iter().enumerate() {
            @if index > 0 { (if index + 1 == items.len() { " and " } else { ", " }) }
            (item)
        }
    }
}

fn trust(page: &Page) -> Markup {
    let scores = page.scores;
    let figure = Leading::of(page);
    html! {
        @if !scores.verdicts.is_empty() {
            p { strong { "Do not rely on this model yet." } }
            ul { @for verdict in &scores.verdicts { li { (text::sentence(verdict)) } } }
        }
        p {
            @if let Some(ends) = scores.intervals.get(figure.metric.name) {
                "On more images like these, " (figure.subject) " is " (Word::Likely) " to be "
                strong { (figure.range(ends)) } ". "
            }
            @if page.images.len() < FEW_IMAGES { "With so few images, every figure is rough. " }
            @if page.is_cross_validated { "The score is " (Word::CrossValidated) ". " }
            @if !page.has_run {
                "A model outside its run does not know its training images, and any that are "
                "among these flatter it. "
            }
            "Images from another camera, place or time may score worse."
            @if !scores.notes.is_empty() { " Read the " a href="#notes" { "notes" } " too." }
        }
        @if !scores.verdicts.is_empty() && let Some(unseen) = unseen(page) { p { (unseen) } }
    }
}

/// The score on the images of groups that training does not have, if only some are such.
fn unseen(page: &Page) -> Option<Markup> {
    let unseen = page.scores.unseen.as_ref()?;
    let figure = Leading::of(page);
    let name = figure.metric.name;
    Some(html! {
        "On the " (counted(unseen.images, "image")) " of groups that training does not have, "
        (figure.subject) " is "
        strong { (figure.metric.text(unseen.metrics.get(name)?)) (figure.unit) }
        @if let Some(ends) = unseen.intervals.get(name) { ", likely " (figure.range(ends)) }
        "."
    })
}

/// How a sentence speaks of the metric that the page leads with.
struct Leading {
    metric: Metric<'static>,
    subject: String,
    unit: &'static str,
}

impl Leading {
    fn of(page: &Page) -> Self {
        let metric = Metric::named(leading_metric(page));
        match page.spec.kind() {
            TaskKind::Points => Self { metric, subject: "its mean error".into(), unit: " pixels" },
            _ => Self { metric, subject: format!("its {metric}"), unit: "" },
        }
    }

    fn range(&self, [low, high]: [f64; 2]) -> String {
        format!("{} to {}{}", self.metric.text(low), self.metric.text(high), self.unit)
    }
}

fn versus(scores: &Scores, metric: Metric) -> Markup {
    let [model, baseline] = figures(scores, metric.name);
    let largest = model.max(baseline).max(f64::MIN_POSITIVE);
    let full = if Metrics::is_error(metric.name) { largest } else { 1.0 };
    let width = |value: f64| format!("width:{}", percent((value / full).max(0.0), 1));
    let details = html! {
        @if let Some([low, high]) = scores.intervals.get(metric.name) {
            p.range { (Word::Likely) " " (metric.text(low)) " to " (metric.text(high)) }
        }
        .versus {
            @for (side, value) in [("model", model), ("baseline", baseline)] {
                span { (side) }
                span.track { span.(side) style=(width(value)) {} }
                span { (metric.text(value)) }
            }
        }
    };
    tile::figure(metric, scores.metrics.get(metric.name), details)
}
