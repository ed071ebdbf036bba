//! Which rows can be ranked against each other, and which of them are too close to call.

use std::collections::HashSet;

use super::entry::Entry;
use super::row::Row;
use crate::task::{Lead, Metric, ScoredRun};

/// A row, with the validations behind it.
pub(super) struct Contender<'a> {
    row: Row,
    runs: Vec<ScoredRun<'a>>,
    digests: HashSet<u128>,
}

impl<'a> Contender<'a> {
    pub fn new(row: Row, entries: &'a [Entry]) -> Self {
        let runs: Vec<_> = entries.iter().filter_map(Entry::scored).collect();
        let digests = runs.iter().flat_map(|run| run.digests.iter().copied()).collect();
        Self { row, runs, digests }
    }

    fn meets(&self, other: &Self) -> bool {
        self.row.headline() == other.row.headline() && !self.digests.is_disjoint(&other.digests)
    }
}

/// The rows in their order, and what to say of it. Those that share images are ranked, the best
/// first. Such sets follow each other by name, which says nothing of their scores.
pub(super) fn rank(mut contenders: Vec<Contender>) -> (Vec<Row>, Vec<String>) {
    contenders.sort_by(|a, b| alphanumeric_sort::compare_str(&a.row.name, &b.row.name));
    let mut sets: Vec<Vec<Contender>> = Vec::new();
    for contender in contenders {
        match sets.iter_mut().find(|set| set.iter().all(|member| member.meets(&contender))) {
            Some(set) => set.push(contender),
            None => sets.push(vec![contender]),
        }
    }
    let is_one_set = sets.len() < 2;
    let mut notes = Vec::new();
    if !is_one_set {
        notes.push(
            "rows of different letters share no validation images or no task, and are not ranked \
             against each other"
                .into(),
        );
    }
    for (number, set) in sets.iter_mut().enumerate() {
        set.sort_by(|a, b| a.row.standing().total_cmp(&b.row.standing()));
        let is_ranked = is_one_set || set.len() > 1;
        for (rank, Contender { row, .. }) in (1..).zip(set.iter_mut()) {
            row.set = number;
            row.rank = is_ranked.then_some(rank);
            let prefix = if is_one_set { "#".into() } else { letters(number) };
            row.label = row.rank.map_or(prefix.clone(), |rank| format!("{prefix}{rank}"));
        }
        notes.extend(judge(set));
    }
    (sets.into_iter().flatten().map(|contender| contender.row).collect(), notes)
}

/// Holds each row against the best and against the one above it.
fn judge(set: &mut [Contender]) -> Vec<String> {
    let mut notes = Vec::new();
    for lower in 1..set.len() {
        let name = set[lower].row.headline();
        let metric = Metric::named(name);
        for upper in (0..lower).filter(|&upper| upper == 0 || upper + 1 == lower) {
            let Some(lead) = Lead::of(&set[upper].runs, &set[lower].runs, name) else { continue };
            let [above, below] = [upper, lower].map(|at| set[at].row.label.clone());
            let shared = format!("on the {} images that both validate", lead.images);
            if !lead.is_clear {
                notes.push(format!("{above} and {below} are too close to call: {shared}, chance explains their {metric}"));
                let name = set[upper].row.name.clone();
                set[lower].row.too_close_to.push(name);
            } else if lead.amount < 0.0 {
                notes.push(format!("{shared}, {below} has the better {metric}, and not {above}"));
            }
        }
    }
    notes
}

/// `a` to `z`, then `aa` and so on.
fn letters(number: usize) -> String {
    let before = (number / 26).checked_sub(1).map(letters).unwrap_or_default();
    format!("{before}{}", char::from(b'a' + (number % 26) as u8))
}
