//! Images that occur more than once, under one name or several.

use std::collections::HashMap;

use crate::data::{Dataset, Item, ProblemKind};

pub fn audit(dataset: &mut Dataset) {
    let Dataset { items, train, valid, store, problems, .. } = dataset;
    let digest = |item: usize| store.info(item).ok().map(|info| info.digest);
    let firsts = |side: &[usize]| {
        side.iter().rev().map(|&item| (digest(item), item)).collect::<HashMap<_, _>>()
    };

    let in_training = firsts(train);
    valid.retain(|&item| {
        let Some(&original) = in_training.get(&digest(item)) else {
            return true;
        };
        problems.push(
            ProblemKind::Leak
                .warning(&items[item].origin, describe(&items[item], &items[original])),
        );
        false
    });

    for (side, firsts) in [(&*train, in_training), (&*valid, firsts(valid))] {
        for &item in side.iter().filter(|&&item| firsts[&digest(item)] != item) {
            let (copy, original) = (&items[item], &items[firsts[&digest(item)]]);
            let message = describe(copy, original);
            problems.push(if copy.annotation == original.annotation {
                ProblemKind::Duplicate.note(&copy.origin, message)
            } else if copy.path != original.path {
                ProblemKind::Duplicate.note(&copy.origin, format!("{message}, with another annotation"))
            } else {
                let advice = "with another annotation; rows are not merged, so give an image all its targets in one row";
                ProblemKind::Duplicate.warning(&copy.origin, format!("{message}, {advice}"))
            });
        }
    }
}

fn describe(copy: &Item, original: &Item) -> String {
    match original.origin.line {
        Some(line) if copy.path == original.path => {
            format!("`{}` is also on line {line}", copy.name)
        }
        _ => format!("`{}` is the same image as `{}`", copy.name, original.name),
    }
}
