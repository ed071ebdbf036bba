//! Pictures that show nothing, and files that hold more than their picture.

use std::collections::HashSet;

use crate::data::{Dataset, Origin, Problem, ProblemKind};

pub fn audit(dataset: &Dataset) -> Vec<Problem> {
    let store = &dataset.store;
    let mut problems = Vec::new();
    let mut used = [&dataset.train[..], &dataset.valid].concat();
    used.sort_unstable();
    for &item in &used {
        let origin = Origin::file(&dataset.items[item].path);
        let remarks = store.remarks(item).iter();
        problems
            .extend(remarks.map(|remark| ProblemKind::PartlyUsedImage.warning(&origin, remark)));
        let levels = store.info(item).ok().and_then(|info| info.levels);
        let is_faint = levels.zip(dataset.range).is_some_and(|(it, range)| it.is_flat_in(range));
        if store.is_blank(item) || is_faint {
            problems
                .push(ProblemKind::BlankImage.warning(&origin, "the picture is blank, or nearly"));
        }
    }
    let digests = used.iter().filter_map(|&item| Some(store.info(item).ok()?.digest));
    if let [first, _, ..] = used[..]
        && store.is_blank(first)
        && digests.collect::<HashSet<_>>().len() == 1
    {
        let cause = "every picture is the same blank one, as white shapes on a transparent ground are once they lie on white";
        problems
            .push(ProblemKind::BlankImage.error(&Origin::file(&dataset.items[first].path), cause));
    }
    problems
}
