//! One image's labels beside the model's answer, and which part of that its heat map explains.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::content::{Image, Page};
use super::marks::Mark;
use super::text;
use crate::data::{Annotation, TaskKind};
use crate::format::{chance, number};
use crate::task::{Prediction, Suspect, TaskSpec};

/// The labels or values that one line of a caption names.
const NAMED: usize = 6;

/// The rows of a `dl` element.
pub fn of_answer(page: &Page, image: &Image, prediction: &Prediction, has_heat: bool) -> Markup {
    let annotation = image.sample.annotation;
    match page.spec.kind() {
        TaskKind::Points => points(&Mark::all(annotation.points(), prediction)),
        TaskKind::Values => values(page.spec, annotation.values(), prediction.values()),
        kind => html! {
            @let labels = Labels { annotation, prediction };
            (labels.rows(kind))
            @if has_heat && kind == TaskKind::MultiLabel {
                dt.heat { "heat map" }
                dd.heat { (text::name(&prediction.probabilities()[labels.explained()].0)) }
            }
        },
    }
}

/// The rows of a `dl` element.
pub fn of_doubt(page: &Page, image: &Image, suspect: &Suspect) -> Markup {
    let label = &page.spec.labels()[suspect.label];
    html! {
        dt { "labelled" } dd { (given(image.sample.annotation.labels())) }
        dt { (doubt(page, suspect)) } dd { (chip(label, Some(suspect.probability), "doubt")) }
    }
}

/// The words that lead to the doubted label.
pub fn doubt(page: &Page, suspect: &Suspect) -> &'static str {
    match (page.spec.kind(), suspect.is_given) {
        (_, true) => "may not show",
        (TaskKind::SingleLabel, false) => "may really be",
        (_, false) => "may also show",
    }
}

/// A weight for each output, which says what an image's heat map is to explain.
pub fn direction(page: &Page, image: usize) -> Vec<f32> {
    let prediction = &page.prediction(image);
    if page.spec.labels().is_empty() {
        // The map then shows what moved each number away from the middle.
        return page.outputs_of(image).iter().map(|output| output.signum()).collect();
    }
    let explained =
        Labels { annotation: page.images[image].sample.annotation, prediction }.explained();
    (0..page.spec.labels().len()).map(|label| f32::from(label == explained)).collect()
}

/// The labels of the data, unjudged.
pub fn given(labels: &[String]) -> Markup {
    chips(labels.iter().map(|label| chip(label, None, "plain")))
}

fn points(marks: &[Mark]) -> Markup {
    let distances: Vec<_> = marks.iter().filter_map(|it| Some((it.name, it.distance()?))).collect();
    let mean = distances.iter().map(|it| it.1).sum::<f64>() / distances.len() as f64;
    let confidences = marks.iter().filter_map(|mark| Some((mark.name, mark.confidence?)));
    html! {
        @if let Some(&(name, distance)) = distances.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            dt { "off by" }
            dd { (number(mean)) " pixels" @if distances.len() > 1 { " on average" } }
            @if distances.len() > 1 {
                dt { "worst" } dd { (number(distance)) " pixels, for " (text::mention(name)) }
            }
        }
        @if let Some((name, confidence)) = confidences.min_by(|a, b| a.1.total_cmp(&b.1)) {
            dt { "least sure" } dd { (chance(confidence.into())) ", for " (text::mention(name)) }
        }
    }
}

/// Of many values, those are named that are furthest off for their scale.
fn values(spec: &TaskSpec, actual: &[f64], predicted: &[(String, f64)]) -> Markup {
    let TaskSpec::Values { columns, .. } = spec else { return html! {} };
    let error = |column: usize| (predicted[column].1 - actual[column]).abs();
    let scaled = |column: usize| error(column) / columns[column].scale;
    let mut named: Vec<_> = (0..columns.len()).collect();
    named.sort_by(|&a, &b| scaled(b).total_cmp(&scaled(a)));
    named.truncate(NAMED);
    named.sort_unstable();
    html! {
        @for column in named {
            dt { (text::name(&columns[column].name)) }
            dd {
                (number(actual[column])) ", predicted " b { (number(predicted[column].1)) }
                ", off by " (number(error(column)))
            }
        }
    }
}

/// `verdict` is a class of `page.css`, which marks it with a colour and a sign.
fn chip(label: &str, probability: Option<f64>, verdict: &str) -> Markup {
    html! {
        span.chip.(verdict) {
            bdi { (text::name(label)) }
            @if let Some(probability) = probability { " " small { (chance(probability)) } }
        }
        " "
    }
}

fn chips(chips: impl ExactSizeIterator<Item = Markup>) -> Markup {
    let count = chips.len();
    html! {
        @if count == 0 { i { "no label" } }
        @for chip in chips.take(NAMED) { (chip) }
        @if count > NAMED { "and " (count - NAMED) " more" }
    }
}

struct Labels<'a> {
    annotation: &'a Annotation,
    prediction: &'a Prediction,
}

impl Labels<'_> {
    /// Mistakes come first, so that they are named however many labels there are.
    fn rows(&self, kind: TaskKind) -> Markup {
        let unknown = self.annotation.unknown();
        let is_found = |label: &String| self.prediction.chosen().contains(label);
        let probabilities = self.prediction.probabilities().iter();
        let known: HashMap<_, _> = probabilities.map(|(label, p)| (label, f64::from(*p))).collect();
        let probability = |label: &String| known.get(label).copied();

        let missed = if kind == TaskKind::MultiLabel { "missed" } else { "plain" };
        let mut target: Vec<_> = self.annotation.labels().iter().collect();
        target.sort_by_key(|label| is_found(label));
        let target = target.into_iter().map(|label| match is_found(label) {
            true => chip(label, None, "plain"),
            false => chip(label, probability(label), missed),
        });

        let mut predicted: Vec<_> = self.prediction.chosen().iter().collect();
        predicted.sort_by(|a, b| known[b].total_cmp(&known[a]));
        predicted.sort_by_cached_key(|label| !self.is_wrong(label));
        let predicted = predicted.into_iter().map(|label| {
            let verdict = if self.is_wrong(label) { "wrong" } else { "right" };
            chip(label, probability(label), if unknown.contains(label) { "plain" } else { verdict })
        });
        html! {
            dt { "labelled" } dd { (chips(target)) }
            @if !unknown.is_empty() { dt { "unknown" } dd { (given(unknown)) } }
            dt { "model" } dd { (chips(predicted)) }
        }
    }

    fn is_wrong(&self, predicted: &String) -> bool {
        !self.annotation.labels().contains(predicted)
            && !self.annotation.unknown().contains(predicted)
    }

    /// The index of the likeliest label among those given wrongly, or else among all. A label that
    /// the model missed has nothing in the image that speaks for it, and so nothing to show.
    fn explained(&self) -> usize {
        let wrong = self.prediction.chosen().iter().filter(|label| self.is_wrong(label));
        let wrong: HashSet<_> = wrong.collect();
        let interest =
            |(label, probability): &(String, f32)| probability + f32::from(wrong.contains(label));
        let interests = self.prediction.probabilities().iter().map(interest).enumerate();
        interests.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(label, _)| label)
    }
}
