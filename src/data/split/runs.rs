//! Scenes too large to go to one side, such as a fixed camera's, cut into runs of frames.

use std::collections::{BTreeMap, HashSet};

use super::clusters;
use crate::data::Item;
use crate::data::likeness::{Likeness, Numbered};
use crate::data::sets::DisjointSets;
use crate::data::tally::Tally;

/// Fewer different pictures than this are copies and not a scene, however small the data is.
const FEWEST_FRAMES: usize = 4;
/// A long scene is cut into this many runs, or up to twice as many.
const RUNS: usize = 10;

/// Cuts the scenes that hold most of the images or most of a label, if together they leave less
/// than a quarter of the images to draw from. Returns whether it cut any.
pub fn cut(
    likeness: &mut Likeness,
    items: &[Item],
    digests: &[Option<u128>],
    groups: &[Option<String>],
) -> bool {
    let readable = || (0..items.len()).filter(|&item| digests[item].is_some());
    let group = |item: usize| groups.get(item).and_then(Option::as_ref);
    let firsts = clusters::join(&likeness.scenes, groups);
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    readable().for_each(|item| clusters.entry(firsts[item]).or_default().push(item));

    let all = Tally::of(items, readable());
    clusters.retain(|&first, members| {
        let is_one_group =
            members.iter().all(|&item| group(item).is_some_and(|_| group(item) == group(first)));
        !is_one_group
            && Tally::of(items, members.iter().copied()).dominates(&all)
            && members.iter().map(|&item| digests[item]).collect::<HashSet<_>>().len()
                >= FEWEST_FRAMES
    });
    if 4 * clusters.values().map(Vec::len).sum::<usize>() <= 3 * all.images {
        return false;
    }

    let mut copy_counts = vec![0; items.len()];
    likeness.copies.iter().for_each(|&first| copy_counts[first] += 1);
    let is_whole = |item: usize| !clusters.contains_key(&firsts[item]);
    let mut copies = DisjointSets::new(items.len());
    copies.join_equal(digests.iter().copied());
    copies.join_equal((likeness.copies.iter().enumerate()).map(|(item, &first)| {
        (is_whole(item) || copy_counts[first] < FEWEST_FRAMES).then_some(first)
    }));
    let mut scenes = copies.clone();
    scenes.join_equal((0..items.len()).map(|item| is_whole(item).then(|| likeness.scenes[item])));
    for mut frames in clusters.into_values() {
        // An image that has a group stays with it, which makes a better cluster than any run.
        frames.retain(|&item| group(item).is_none());
        frames.sort_by_cached_key(|&item| Numbered::of(&items[item].name));
        // The length is a power of two, so that runs stay as they are while frames are added at the
        // end.
        let length = 1 << (frames.len() / RUNS).max(2).ilog2();
        for run in frames.chunks(length) {
            run.iter().for_each(|&frame| scenes.join(run[0], frame));
        }
    }
    *likeness = Likeness { copies: copies.firsts(), scenes: scenes.firsts() };
    true
}
