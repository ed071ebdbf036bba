//! Labels that are too few, too rare, on one side only, or probably misspelt.

use std::collections::{BTreeMap, HashMap};

use crate::data::table::key;
use crate::data::{Dataset, LabelCount, Origin, Problem, ProblemKind, TaskKind};

const MAX_LABELS: usize = 20_000;

/// A label with fewer training images than this is rare.
const FEW: usize = 5;

type Counts<'a> = BTreeMap<&'a str, LabelCount>;

pub fn audit(dataset: &Dataset, whole: &Origin) -> Vec<Problem> {
    let counts = dataset.label_counts();
    if counts.len() > MAX_LABELS {
        let cause = format!(
            "there are {} labels and the limit is {MAX_LABELS}; is this the right column?",
            counts.len()
        );
        return vec![ProblemKind::LabelCount.error(whole, cause)];
    }
    let mut problems = Vec::new();
    let learned = counts.values().filter(|count| count.train > 0).count();
    let needed = if dataset.kind == TaskKind::SingleLabel { 2 } else { 1 };
    if learned < needed {
        let cause = format!(
            "a {} task needs at least {needed}, and the training images have {learned}",
            dataset.kind
        );
        problems.push(ProblemKind::LabelCount.error(whole, cause));
    }

    let origin = |label: &str| &dataset.items[counts[label].first_item].origin;
    for (&label, &LabelCount { train, valid, .. }) in &counts {
        if train == 0 {
            let message = format!("`{label}` has no training image, so the model cannot learn it");
            problems.push(ProblemKind::ValidationOnlyLabel.warning(origin(label), message));
        } else if valid == 0 && !dataset.valid.is_empty() {
            let message = format!("`{label}` has no validation image, so it cannot be scored");
            problems.push(ProblemKind::TrainingOnlyLabel.warning(origin(label), message));
        }
        if (1..FEW).contains(&train) {
            problems.push(ProblemKind::RareLabel.note(
                origin(label),
                format!("`{label}` is on only {train} of the training images"),
            ));
        }
        if let Some(mark) = joining_mark(label, &counts) {
            let message = format!(
                "`{label}` is read as one label; if it is several, set a multi-label task and data.table.delimiter = \"{mark}\""
            );
            problems.push(ProblemKind::SimilarLabels.warning(origin(label), message));
        }
    }
    for (rarer, commoner) in look_alikes(&counts) {
        let message = format!("`{rarer}` and `{commoner}` are read as different labels");
        problems.push(ProblemKind::SimilarLabels.warning(origin(rarer), message));
    }
    problems
}

/// The mark in `cat;dog` when `cat` or `dog` is a label too, or the one left dangling in `cat,`.
fn joining_mark(label: &str, counts: &Counts) -> Option<char> {
    ['|', ';', ','].into_iter().find(|&mark| {
        label.contains(mark)
            && label.split(mark).any(|part| part.is_empty() || counts.contains_key(part.trim()))
    })
}

/// Finds labels that differ only in case or punctuation, or where the much rarer is one typo away
/// from the other.
fn look_alikes<'a>(counts: &Counts<'a>) -> Vec<(&'a str, &'a str)> {
    let images = |label: &str| counts[label].train + counts[label].valid;
    let mut labels: Vec<_> = counts.keys().copied().collect();
    labels.sort_by_key(|label| std::cmp::Reverse(images(label)));

    // Two words are one typo apart when dropping at most a letter from each makes them equal.
    let mut by_key = HashMap::new();
    let mut by_shortening = HashMap::new();
    let mut pairs = Vec::new();
    for label in labels {
        let key = key(label);
        let shortenings = shortenings(&key);
        let same = by_key.get(&key).filter(|_| !key.is_empty());
        let near = shortenings.iter().filter_map(|short| by_shortening.get(short));
        let mut near = near.filter(|&&commoner| images(commoner) >= FEW * images(label));
        pairs.extend(same.or_else(|| near.next()).map(|&commoner| (label, commoner)));
        by_key.entry(key).or_insert(label);
        for short in shortenings {
            by_shortening.entry(short).or_insert(label);
        }
    }
    pairs
}

/// Gives `word`, and `word` without each letter in turn. Codes and short words are not shortened,
/// since they differ by one character on purpose.
fn shortenings(word: &str) -> Vec<String> {
    let mut shortenings = vec![word.to_owned()];
    if (4..=40).contains(&word.chars().count()) && !word.contains(char::is_numeric) {
        let without =
            |(at, letter): (usize, char)| [&word[..at], &word[at + letter.len_utf8()..]].concat();
        shortenings.extend(word.char_indices().map(without));
    }
    shortenings.retain(|short| !short.is_empty());
    shortenings
}
