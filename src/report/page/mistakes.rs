//! The images that a model of labels gets wrong, by label and by pair of classes.

use std::collections::HashMap;

use super::album::{Subset, Worst};
use super::content::Page;
use crate::data::TaskKind;

/// The right answers that are shown where there is no mistake to show.
const EXAMPLES: usize = 2;

pub struct Mistakes {
    by_label: HashMap<String, Outcomes>,
    /// For one class of many: by the true class, and then by the one that it was taken for.
    by_pair: HashMap<String, HashMap<String, Worst>>,
    has_threshold: bool,
}

#[derive(Default)]
struct Outcomes {
    found: Worst,
    missed: Worst,
    false_alarms: Worst,
}

impl Mistakes {
    pub fn of(page: &Page) -> Self {
        let has_threshold = page.spec.kind() == TaskKind::MultiLabel;
        let mut all = Self { by_label: HashMap::new(), by_pair: HashMap::new(), has_threshold };
        let indices: HashMap<_, _> = page.spec.labels().iter().zip(0..).collect();
        for (image, shown) in page.images.iter().enumerate() {
            let annotation = shown.sample.annotation;
            let prediction = page.prediction(image);
            // A class that no training image has is one that the model cannot give.
            let probability = |label: &String| {
                let index: Option<&usize> = indices.get(label);
                index.map_or(0.0, |&index| f64::from(prediction.probabilities()[index].1))
            };
            for label in annotation.labels() {
                let outcomes = all.by_label.entry(label.clone()).or_default();
                let is_found = prediction.chosen().contains(label);
                let outcome = if is_found { &mut outcomes.found } else { &mut outcomes.missed };
                outcome.add(image, -probability(label));
            }
            for label in prediction.chosen() {
                if annotation.labels().contains(label) || annotation.unknown().contains(label) {
                    continue;
                }
                let outcomes = all.by_label.entry(label.clone()).or_default();
                outcomes.false_alarms.add(image, probability(label));
                if let (false, [actual]) = (has_threshold, annotation.labels()) {
                    let row = all.by_pair.entry(actual.clone()).or_default();
                    row.entry(label.clone()).or_default().add(image, probability(label));
                }
            }
        }
        all
    }

    /// A label's mistakes of both kinds, or a few right answers if it has none.
    pub fn of_label<'a>(&self, label: &str) -> Subset<'a> {
        let parts =
            self.by_label.get(label).map_or(vec![], |Outcomes { found, missed, false_alarms }| {
                match missed.total() + false_alarms.total() {
                    0 => vec![found.first(EXAMPLES, "Right")],
                    _ => vec![missed.part("Missed"), false_alarms.part("False alarms")],
                }
            });
        let title = match self.has_threshold {
            true => format!("{label}, at the saved threshold"),
            false => label.into(),
        };
        Subset { title, point: None, parts }
    }

    /// The images of the class `actual` that the model took for `given`, which may be the same.
    pub fn of_pair<'a>(&self, actual: &str, given: &str) -> Subset<'a> {
        let (title, part) = if actual == given {
            let found = self.by_label.get(actual).map(|it| it.found.first(EXAMPLES, "Right"));
            (actual.into(), found)
        } else {
            let worst = self.by_pair.get(actual).and_then(|row| row.get(given));
            (format!("{actual}, taken for {given}"), worst.map(|worst| worst.part("Wrong")))
        };
        Subset { title, point: None, parts: part.into_iter().collect() }
    }

    /// The images of the class `actual` that the model took for a class that `is_other`.
    pub fn of_others<'a>(&self, actual: &str, is_other: impl Fn(&str) -> bool) -> Subset<'a> {
        let row = self.by_pair.get(actual).into_iter().flatten();
        let worst = Worst::merged(row.filter(|(given, _)| is_other(given)).map(|(_, worst)| worst));
        let title = format!("{actual}, taken for a class outside the matrix");
        Subset { title, point: None, parts: vec![worst.part("Wrong")] }
    }
}
