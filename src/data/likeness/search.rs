//! Each outline's nearest others, without comparing all pairs.
//!
//! A random projection tree halves the outlines until its leaves are small, and only those of one
//! leaf are compared. A pair that one tree parts, another keeps together.

use rand::RngExt;
use rayon::prelude::*;

use super::sketch::Outline;
use crate::random::{Generator, Purpose, generator};

const NEIGHBOURS: usize = 3;
const TREES: u64 = 8;
const LEAF: usize = 256;

/// Pairs of indices, the lower first, each once. There are at most [`NEIGHBOURS`] for an outline.
pub fn nearest_pairs(outlines: &[Outline]) -> Vec<[usize; 2]> {
    let none = || vec![Nearest::default(); outlines.len()];
    let plant = |mut nearest: Vec<Nearest>, tree: u64| {
        let mut members: Vec<_> = (0..outlines.len()).collect();
        let mut random = generator(0, Purpose::Split, [1, tree]);
        descend(outlines, &mut members, &mut random, &mut nearest);
        nearest
    };
    let merge = |mut all: Vec<Nearest>, more: Vec<Nearest>| {
        for (nearest, more) in all.iter_mut().zip(more) {
            more.0.into_iter().for_each(|neighbour| nearest.offer(neighbour));
        }
        all
    };
    let nearest = (0..TREES).into_par_iter().fold(none, plant).reduce_with(merge);
    let mut pairs = Vec::new();
    for (one, nearest) in nearest.into_iter().flatten().enumerate() {
        let found = nearest.0.into_iter().filter(|&neighbour| neighbour != Neighbour::NONE);
        pairs.extend(found.map(|other| [one.min(other.index), one.max(other.index)]));
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

fn descend(
    outlines: &[Outline],
    members: &mut [usize],
    random: &mut Generator,
    nearest: &mut [Nearest],
) {
    if members.len() <= LEAF {
        for (position, &one) in members.iter().enumerate() {
            for &other in &members[..position] {
                let distance = distance(&outlines[one], &outlines[other]);
                nearest[one].offer(Neighbour { distance, index: other });
                nearest[other].offer(Neighbour { distance, index: one });
            }
        }
        return;
    }
    // The line through two members follows the directions in which these outlines vary.
    let [from, to] = [(); 2].map(|()| &outlines[members[random.random_range(0..members.len())]]);
    members.sort_by_cached_key(|&member| {
        let cells = outlines[member].iter().zip(from).zip(to);
        let term = |((&cell, &from), &to)| i32::from(cell) * (i32::from(to) - i32::from(from));
        cells.map(term).sum::<i32>()
    });
    let (low, high) = members.split_at_mut(members.len() / 2);
    descend(outlines, low, random, nearest);
    descend(outlines, high, random, nearest);
}

fn distance(a: &Outline, b: &Outline) -> u32 {
    a.iter().zip(b).map(|(&a, &b)| (i32::from(a) - i32::from(b)).unsigned_abs()).sum()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    distance: u32,
    index: usize,
}

impl Neighbour {
    const NONE: Self = Self { distance: u32::MAX, index: 0 };
}

/// The neighbours are sorted, the nearest first.
#[derive(Clone, Copy)]
struct Nearest([Neighbour; NEIGHBOURS]);

impl Default for Nearest {
    fn default() -> Self {
        Self([Neighbour::NONE; NEIGHBOURS])
    }
}

impl Nearest {
    #[inline]
    fn offer(&mut self, neighbour: Neighbour) {
        if neighbour < self.0[NEIGHBOURS - 1] && !self.0.contains(&neighbour) {
            self.0[NEIGHBOURS - 1] = neighbour;
            self.0.sort_unstable();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_pairs_are_found_among_many_leaves_with_few_candidates() {
        let mut random = generator(0, Purpose::Demo, [0, 0]);
        let mut outlines: Vec<Outline> = (0..2000).map(|_| random.random()).collect();
        for original in 0..100 {
            let copy =
                outlines[original].map(|cell| cell.saturating_add(random.random_range(..30)));
            outlines.push(copy);
        }
        let pairs = nearest_pairs(&outlines);
        assert!((0..100).all(|original| pairs.contains(&[original, 2000 + original])));
        assert!(pairs.len() <= NEIGHBOURS * outlines.len());
    }
}
