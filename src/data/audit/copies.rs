//! Images that occur more than once, and groups that lie on both sides.

use std::collections::HashMap;

use crate::data::{Dataset, Problem, ProblemKind};

pub fn audit(dataset: &mut Dataset) {
    let in_training = firsts(&dataset.train, &dataset.copies);
    let mut problems = Vec::new();
    let mut valid = dataset.valid.clone();
    valid.retain(|&item| {
        let leak = in_training.get(&dataset.copies[item]).map(|&original| {
            ProblemKind::Leak
                .warning(&dataset.items[item].origin, describe(dataset, item, original))
        });
        problems.extend(leak.clone());
        leak.is_none()
    });
    dataset.valid = valid;
    for side in [&dataset.train, &dataset.valid] {
        let originals = firsts(side, &dataset.copies);
        for &item in side {
            let original = originals[&dataset.copies[item]];
            problems.extend((original != item).then(|| duplicate(dataset, item, original)));
        }
    }
    problems.extend(shared_groups(dataset));
    dataset.problems.extend(problems);
}

/// Maps each of the `sets` that occurs in `side` to its first item there.
fn firsts(side: &[usize], sets: &[usize]) -> HashMap<usize, usize> {
    side.iter().rev().map(|&item| (sets[item], item)).collect()
}

fn duplicate(dataset: &Dataset, copy: usize, original: usize) -> Problem {
    let message = describe(dataset, copy, original);
    let [copy, original] = [copy, original].map(|item| &dataset.items[item]);
    if copy.annotation == original.annotation {
        ProblemKind::Duplicate.note(&copy.origin, message)
    } else {
        ProblemKind::Duplicate.note(&copy.origin, format!("{message}, with another annotation"))
    }
}

fn describe(dataset: &Dataset, copy: usize, original: usize) -> String {
    let is_exact = dataset.store.info(copy) == dataset.store.info(original);
    let [copy, original] = [copy, original].map(|item| &dataset.items[item]);
    match original.origin.line {
        Some(line) if copy.path == original.path && copy.origin.file == original.origin.file => {
            format!("`{}` is also on line {line}", copy.name)
        }
        _ if is_exact => format!("`{}` is the same image as `{}`", copy.name, original.name),
        _ => format!("`{}` is nearly the same image as `{}`", copy.name, original.name),
    }
}

/// A problem for each cluster that has images on both sides.
fn shared_groups(dataset: &Dataset) -> Vec<Problem> {
    let mut in_training = firsts(&dataset.train, &dataset.clusters);
    let problem = |&item: &usize| {
        let other = in_training.remove(&dataset.clusters[item])?;
        let [valid, train] = [item, other].map(|item| &dataset.items[item]);
        let relation = match dataset.group(item) {
            Some(group) if dataset.group(other) == Some(group) => format!("are both of `{group}`"),
            _ => "go together, as near-identical frames".into(),
        };
        let message =
            format!("`{}` validates and `{}` trains, but they {relation}", valid.name, train.name);
        Some(ProblemKind::SharedGroup.warning(&valid.origin, message))
    };
    dataset.valid.iter().filter_map(problem).collect()
}
