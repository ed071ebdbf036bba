//! Each label's scores and precision-recall curve, and the weakest of them.

use maud::{Markup, html};

use super::album::{Album, Link};
use super::content::Page;
use super::mistakes::Mistakes;
use super::section::{Findings, Section};
use super::words::Word;
use super::{command, confusion, table, text, threshold};
use crate::data::TaskKind;
use crate::format::{count, counted, percent};
use crate::report::chart::{Axis, Plot, Point};
use crate::task::{Breakdown, Metric, Review};

/// `page.js` relies on the order of the first three.
const COLUMNS: [&str; 4] = ["precision", "recall", "f1", "ap"];
/// With more labels, only the chosen one's curve is shown.
const MOST_CURVES: usize = 30;

pub fn findings(page: &Page, review: &Review, album: &mut Album) -> Findings {
    let labels = &page.scores.breakdown;
    let mistakes = Mistakes::of(page);
    let links: Vec<_> = labels.iter().map(|it| album.link(mistakes.of_label(&it.name))).collect();
    // A label that no validation image has is not known to be weak.
    let strength = |label: usize| figures(&labels[label])[2].unwrap_or(f64::INFINITY);
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| {
        strength(a).total_cmp(&strength(b)).then(labels[b].support.cmp(&labels[a].support))
    });
    album.favour(links[order[0]]);

    let sections = [
        threshold::section(page, review),
        Some(section(page, review, &order, &links)),
        page.scores.confusion.as_ref().map(|it| confusion::section(it, &mistakes, album)),
    ];
    Findings {
        sections: sections.into_iter().flatten().collect(),
        weakest: weakest(page, &labels[order[0]], links[order[0]]),
    }
}

/// In the order of [`COLUMNS`]. A label that is never given has no precision, and one that no
/// image has cannot be scored otherwise.
fn figures(label: &Breakdown) -> [Option<f64>; 4] {
    let if_present = |name| label.metrics.get(name).filter(|_| label.support > 0);
    [label.counts.defined_precision(), if_present("recall"), if_present("f1"), if_present("ap")]
}

fn noun(page: &Page) -> &'static str {
    if page.spec.kind() == TaskKind::SingleLabel { "class" } else { "label" }
}

fn weakest(page: &Page, label: &Breakdown, link: Link) -> Markup {
    if label.support == 0 {
        return html! { "None of these images has a label, so no label can be judged." };
    }
    if label.counts.wrong() == 0.0 {
        return html! {
            "None shows: no " (noun(page)) " that both training and these images have was missed "
            "or given wrongly. Harder images would tell more."
        };
    }
    let mistakes = page.scores.confusion.iter().flat_map(|confusion| confusion.mistakes());
    let taken_for = mistakes.into_iter().find(|&(actual, ..)| actual == label.name);
    let trained_on = page.check.as_ref().map(|check| check.trained_on(&label.name));
    html! {
        "The " (noun(page)) " with the lowest " (Word::F1) " is " (text::mention(&label.name))
        ", at " (percent(label.counts.f1(), 1)) ". The model finds "
        (count(label.counts.true_positives as usize)) " of its " (counted(label.support, "image"))
        ", with " (counted(label.counts.false_positives as usize, "false alarm")) ". "
        @if let Some((_, given, images @ 2..)) = taken_for {
            "It takes " (count(images)) " for " (text::mention(given)) ". "
        }
        @if let Some(images) = trained_on { "Training had " (counted(images, "image")) " of it. " }
        (link.around(html! { "See the mistakes" }))
    }
}

fn section(page: &Page, review: &Review, order: &[usize], links: &[Link]) -> Section {
    let labels = &page.scores.breakdown;
    let metrics = COLUMNS.map(Metric::named);
    let is_single = page.spec.kind() == TaskKind::SingleLabel;
    let thresholds = page.spec.thresholds().filter(|_| page.spec.has_label_thresholds());
    let mut header = vec![if is_single { "Class" } else { "Label" }];
    header.extend(metrics.map(|metric| metric.title));
    header.extend(thresholds.as_ref().map(|_| "Saved threshold"));
    header.push("Images");
    header.extend(page.check.as_ref().map(|_| "Trained on"));
    let row = |&index: &usize| {
        let label = &labels[index];
        html! {
            @let counts = threshold::counts_of(review, index);
            tr data-label=(index) data-support=(label.support) data-counts=[counts] {
                (table::heading(links[index].around(text::name(&label.name))))
                @for (&metric, value) in metrics.iter().zip(figures(label)) {
                    (table::figure(metric, value))
                }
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
        p {
            "The weakest by " (Word::F1) " come first. Choose a name to see its mistakes, the rest "
            "of a row to see its curve, or a heading to sort by it."
        }
        .beside {
            div {
                (table::sorted("Scores of each label", &header, Some(metrics[2].title), &rows))
                ul.quiet {
                    @for metric in metrics { li { b { (metric.title) ". " } (metric.meaning) } }
                    li {
                        "A dash means that there is nothing to count: the model never gives the "
                        (noun(page)) ", or none of these images has it."
                    }
                }
            }
            .curve {
                (curves(labels, review, order[0]))
                p.quiet {
                    "Finding more of a " (noun(page)) "'s images costs more false alarms. A perfect "
                    "curve runs along the top. The dot marks the table's precision and recall."
                    @if is_single {
                        " It may lie off the curve, because the model answers with the likeliest "
                        "class and not by a threshold."
                    }
                }
            }
        }
        @if page.has_run { (need(page, &labels[order[0]].name)) }
    };
    Section { id: "labels", title: if is_single { "Classes" } else { "Labels" }, body }
}

fn need(page: &Page, label: &str) -> Markup {
    let words = [&command::flag("--label", label), "--min-recall 0.9"];
    html! {
        p.advice {
            "If one " (noun(page)) " must not be missed, give it a " (Word::Threshold) " of its "
            "own. This shows the false alarms that it would cost to find 90% of "
            (text::mention(label)) ". Add " code { "--save" } " to keep that threshold."
        }
        (command::with_model(page, "sweep-threshold", &words))
    }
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
        label.choice {
            "Curve of "
            select disabled autocomplete="off" {
                @for (index, label) in labels.iter().enumerate() {
                    option value=(index) selected[index == chosen] { (label.name) }
                }
            }
        }
        (plot.written(html! { span.marker hidden {} }))
    }
}
