//! The count that `predict` ends with.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use onecycle::format::{count, counted};
use onecycle::train::Answer;

/// So many of the commonest labels are named.
const NAMED: usize = 10;

#[derive(Default)]
pub struct Tally {
    images: usize,
    /// How many images were given each label.
    labels: BTreeMap<String, usize>,
    /// How many got none of a multi-label model's labels.
    unlabelled: usize,
    unfamiliar: usize,
}

impl Tally {
    pub fn add(&mut self, Answer { prediction, novelty, .. }: &Answer) {
        self.images += 1;
        for label in prediction.chosen() {
            *self.labels.entry(label.clone()).or_default() += 1;
        }
        let has_labels = !prediction.probabilities().is_empty();
        self.unlabelled += usize::from(has_labels && prediction.chosen().is_empty());
        self.unfamiliar += usize::from(novelty.as_ref().is_some_and(|it| it.unfamiliar));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "predicted {}", counted(self.images, "image"))?;
        let mut labels: Vec<_> = self.labels.iter().collect();
        labels.sort_by_key(|&(_, &images)| Reverse(images));
        let named = labels.iter().take(NAMED);
        let mut parts: Vec<_> =
            named.map(|&(label, &images)| format!("{} {label}", count(images))).collect();
        if let rarer @ 1.. = labels.len().saturating_sub(NAMED) {
            parts.push(counted(rarer, "rarer label"));
        }
        if self.unlabelled > 0 {
            parts.push(format!("{} without a label", count(self.unlabelled)));
        }
        if !parts.is_empty() {
            write!(f, ": {}", parts.join(", "))?;
        }
        if self.unfamiliar > 0 {
            write!(f, "; {} unfamiliar", count(self.unfamiliar))?;
        }
        Ok(())
    }
}
