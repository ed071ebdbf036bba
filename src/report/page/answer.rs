//! One image's target beside the model's answer, and which part of that its heat map explains.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::Page;
use super::errors::offset;
use crate::data::TaskKind;
use crate::format::{chance, number};
use crate::task::Prediction;

/// The labels or values that one line of a caption names.
const NAMED: usize = 6;

pub fn markup(page: &Page, image: usize) -> Markup {
    let annotation = page.images[image].sample.annotation;
    let actuals = annotation.values();
    let rows = match page.prediction(image) {
        Prediction::Labels { labels, probabilities } => {
            let answer = Labels {
                target: annotation.labels(),
                unknown: annotation.unknown(),
                predicted: &labels,
                probabilities: &probabilities,
            };
            answer.rows(page.spec.kind())
        }
        Prediction::Points { points, confidences, names } => {
            let pairs = annotation.points().iter().zip(points);
            let offsets: Vec<_> =
                pairs.filter_map(|(target, found)| Some(offset((*target)?, found))).collect();
            let total: f64 = offsets.iter().map(|&(x, y)| x.hypot(y)).sum();
            let least = confidences.iter().zip(&names).min_by(|a, b| a.0.total_cmp(b.0));
            html! {
                dt { "off by" } dd { (number(total / offsets.len() as f64)) " pixels" }
                @if let Some((&confidence, name)) = least {
                    dt { "least sure" } dd { (chip(name, Some(confidence.into()), "plain")) }
                }
            }
        }
        Prediction::Values { values } => html! {
            @for ((name, predicted), &actual) in values.iter().take(NAMED).zip(actuals) {
                dt { (name) }
                dd {
                    (number(actual)) ", predicted " b { (number(*predicted)) }
                    ", off by " (number((predicted - actual).abs()))
                }
            }
        },
    };
    html! { dl { (rows) } }
}

/// A weight for each output, for `Model::heat_maps`.
pub fn direction(page: &Page, image: usize) -> Vec<f32> {
    match page.prediction(image) {
        Prediction::Labels { labels, probabilities } => {
            let annotation = page.images[image].sample.annotation;
            let (target, unknown) = (annotation.labels(), annotation.unknown());
            let answer =
                Labels { target, unknown, predicted: &labels, probabilities: &probabilities };
            let explained = answer.explained();
            (0..probabilities.len()).map(|label| f32::from(label == explained)).collect()
        }
        // What moved each number away from the middle.
        _ => page.outputs_of(image).iter().map(|output| output.signum()).collect(),
    }
}

/// The labels of the data, unjudged.
pub fn given(labels: &[String]) -> Markup {
    chips(labels.iter().map(|label| chip(label, None, "plain")).collect())
}

/// `verdict` is a class of `page.css`, which marks it with a colour and a sign.
pub fn chip(label: &str, probability: Option<f64>, verdict: &str) -> Markup {
    html! {
        span.chip.(verdict) {
            bdi { (label) }
            @if let Some(probability) = probability { " " small { (chance(probability)) } }
        }
        " "
    }
}

fn chips(chips: Vec<Markup>) -> Markup {
    html! {
        @if chips.is_empty() { i { "no label" } }
        @for chip in chips.iter().take(NAMED) { (chip) }
        @if chips.len() > NAMED { "and " (chips.len() - NAMED) " more" }
    }
}

struct Labels<'a> {
    target: &'a [String],
    unknown: &'a [String],
    predicted: &'a [String],
    probabilities: &'a [(String, f32)],
}

impl Labels<'_> {
    fn rows(&self, kind: TaskKind) -> Markup {
        let known: HashMap<&str, f64> =
            self.probabilities.iter().map(|(label, p)| (label.as_str(), f64::from(*p))).collect();
        let probability = |label: &String| known.get(label.as_str()).copied();
        let missed = if kind == TaskKind::MultiLabel { "missed" } else { "plain" };
        let target = self.target.iter().map(|label| match self.predicted.contains(label) {
            true => chip(label, None, "plain"),
            false => chip(label, probability(label), missed),
        });
        let mut surest: Vec<_> =
            self.predicted.iter().map(|label| (label, probability(label))).collect();
        surest.sort_by(|a, b| b.1.unwrap_or(0.0).total_cmp(&a.1.unwrap_or(0.0)));
        let predicted = surest.into_iter().map(|(label, probability)| {
            let verdict = if self.is_wrong(label) { "wrong" } else { "right" };
            chip(label, probability, if self.unknown.contains(label) { "plain" } else { verdict })
        });
        html! {
            dt { "target" } dd { (chips(target.collect())) }
            @if !self.unknown.is_empty() { dt { "unknown" } dd { (given(self.unknown)) } }
            dt { "model" } dd { (chips(predicted.collect())) }
            @if kind == TaskKind::MultiLabel {
                dt { "heat map" } dd { (self.probabilities[self.explained()].0) }
            }
        }
    }

    fn is_wrong(&self, predicted: &String) -> bool {
        !self.target.contains(predicted) && !self.unknown.contains(predicted)
    }

    /// The index of the likeliest label among those given wrongly, or else among all. A label that
    /// the model missed has nothing in the image that speaks for it, and so nothing to show.
    fn explained(&self) -> usize {
        let wrong = self.predicted.iter().filter(|label| self.is_wrong(label));
        let wrong: HashSet<&str> = wrong.map(String::as_str).collect();
        let interest = |(label, probability): &(String, f32)| {
            probability + f32::from(wrong.contains(label.as_str()))
        };
        let interests = self.probabilities.iter().map(interest).enumerate();
        interests.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(label, _)| label)
    }
}
