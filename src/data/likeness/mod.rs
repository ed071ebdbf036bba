//! Which images are copies of each other, and which show one scene.

mod compare;
mod search;
mod series;
mod sketch;

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::Item;
use super::sets::DisjointSets;
use super::tally::Tally;
use compare::{Resemblance, resemblance};
pub use series::Numbered;
pub use sketch::Sketch;

/// If more different files than this pass for copies of each other, they are a fixed camera's
/// frames.
const MOST_COPIES: usize = 10;
/// A frame is compared with this many frames before it in its series.
const FRAMES_BACK: usize = 2;
/// Two files that happen to be similar make no video.
const FEWEST_FRAMES: usize = 3;
/// A video counts as one subject only if the data has room for this many videos of its length.
const FEWEST_SUBJECTS: usize = 5;

/// What an image is recognised by.
#[derive(Clone, Copy)]
pub struct Fingerprint<'a> {
    pub digest: u128,
    /// Without a sketch, only exact copies are found.
    pub sketch: Option<&'a Sketch>,
}

impl Fingerprint<'_> {
    /// Blank pictures are all alike without being copies, so each is told apart by its `name`.
    pub fn of_blank(self, name: &str) -> Self {
        Self { digest: self.digest ^ xxh3_128(name.as_bytes()), sketch: None }
    }
}

/// Each list names every image's set by the first image in it.
pub struct Likeness {
    pub copies: Vec<usize>,
    /// A scene holds copies and near-identical frames.
    pub scenes: Vec<usize>,
}

impl Likeness {
    /// An image without a fingerprint is like no other.
    pub fn of(images: &[Option<Fingerprint>]) -> Self {
        let digests = || images.iter().map(|image| Some(image.as_ref()?.digest));
        let mut exact = DisjointSets::new(images.len());
        exact.join_equal(digests());

        // Images are taken in the order of their digests, so that neither names nor rows change
        // what is found.
        let mut distinct: Vec<_> = (images.iter().enumerate())
            .filter_map(|(image, print)| Some((print.as_ref()?.digest, image, (*print)?.sketch?)))
            .collect();
        distinct.sort_unstable_by_key(|&(digest, ..)| digest);
        distinct.dedup_by_key(|&mut (digest, ..)| digest);
        let (files, sketches): (Vec<_>, Vec<_>) =
            distinct.into_iter().map(|(_, image, sketch)| (image, sketch)).unzip();
        let outlines: Vec<_> = sketches.iter().map(|sketch| sketch.outline()).collect();
        let judged: Vec<_> = (search::nearest_pairs(&outlines).into_par_iter())
            .map(|[a, b]| ([files[a], files[b]], resemblance(sketches[a], sketches[b])))
            .collect();
        let joined = |least: Resemblance| {
            let mut sets = exact.clone();
            let close = judged.iter().filter(|&&(_, resemblance)| resemblance >= least);
            close.for_each(|&([a, b], _)| sets.join(a, b));
            sets.firsts()
        };
        let scenes = joined(Resemblance::NearIdentical);
        let near = joined(Resemblance::Copy);

        let mut crowds = HashMap::<_, usize>::new();
        for &file in &files {
            *crowds.entry(scenes[file]).or_default() += 1;
        }
        let is_crowded = |image: usize| crowds.get(&scenes[image]) > Some(&MOST_COPIES);
        exact.join_equal((0..images.len()).map(|image| (!is_crowded(image)).then(|| near[image])));
        Self { copies: exact.firsts(), scenes }
    }

    /// Adds to [`Self::of`] what the items' names show. If half the files of a numbered series
    /// resemble their neighbours, the series is a video, and a looser likeness counts within it.
    pub(super) fn of_items(items: &[Item], images: &[Option<Fingerprint>]) -> Self {
        let Self { copies, scenes } = Self::of(images);
        let mut sets = DisjointSets::new(items.len());
        sets.join_equal(scenes.into_iter().map(Some));
        let sketch = |item: usize| images[item]?.sketch;
        let all = Tally::of(items, 0..items.len());
        let sketched = (0..items.len()).filter(|&item| sketch(item).is_some());
        for frames in series::series(items, sketched) {
            let pairs = (0..frames.len()).into_par_iter().flat_map_iter(|later| {
                let frames = &frames;
                (later.saturating_sub(FRAMES_BACK)..later)
                    .map(move |at| [frames[at], frames[later]])
            });
            let is_similar = |&[a, b]: &[usize; 2]| {
                let pair = sketch(a).zip(sketch(b));
                pair.is_some_and(|(a, b)| resemblance(a, b) >= Resemblance::Similar)
            };
            let links: Vec<_> = pairs.filter(is_similar).collect();
            let linked: HashSet<_> = links.iter().flatten().collect();
            if frames.len() < FEWEST_FRAMES || 2 * linked.len() < frames.len() {
                continue;
            }
            links.iter().for_each(|&[a, b]| sets.join(a, b));
            // The shots of `Ann_01` to `Ann_52` differ, and yet they all show Ann.
            let is_subject = FEWEST_SUBJECTS * frames.len() <= items.len()
                && !Tally::of(items, frames.iter().copied()).dominates(&all);
            if is_subject {
                frames.iter().for_each(|&frame| sets.join(frames[0], frame));
            }
        }
        Self { copies, scenes: sets.firsts() }
    }
}
