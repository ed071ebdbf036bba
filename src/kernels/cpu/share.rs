//! Sharing a convolution among the threads.
//!
//! The pieces depend only on the shape and the number of threads, and their sums are added in a
//! fixed order, so a run repeats bit for bit.

use std::ops::Range;

use rayon::prelude::*;

use super::planes::{PLANE, Row};
use super::sink::{Sums, Totals};

/// Returns the `index`th of `count` nearly equal pieces of `whole`.
pub fn piece(whole: &Range<usize>, count: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| whole.start + whole.len() * index / count;
    edge(index)..edge(index + 1)
}

/// The lines of a whole convolution, and the most that one band may have.
#[derive(Clone, Copy)]
pub struct Lines {
    pub total: usize,
    pub per_band: usize,
}

/// What one thread takes at a time: some bands, for some of the planes that are written.
pub struct Task {
    lines: Range<usize>,
    bands: usize,
    /// The lines of the whole convolution.
    total: usize,
    pub planes: Range<usize>,
}

impl Task {
    /// Makes the `run`th of `runs` tasks that share `all` lines.
    pub fn new(all: Lines, run: usize, runs: usize, planes: Range<usize>) -> Self {
        let lines = piece(&(0..all.total), runs, run);
        Self { bands: lines.len().div_ceil(all.per_band), lines, total: all.total, planes }
    }

    /// The plane that is written after `plane`, if it belongs to the same band.
    pub fn plane_after(&self, plane: usize) -> Option<usize> {
        (plane + 1 < self.planes.end).then_some(plane + 1)
    }

    /// Lists each band, with the one that this thread is likely to take after it.
    pub fn bands(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        (0..self.bands).map(|index| {
            let band = |index| piece(&self.lines, self.bands, index);
            (band(index), band(index).end..band(index + 1).end.min(self.total))
        })
    }
}

/// Runs `work` on tasks that cover each line of each plane once, and totals each channel's sums.
pub fn sweep(lines: Lines, planes: usize, work: impl Fn(&Task, &mut [Sums]) + Sync) -> Totals {
    /// Many tasks for each thread let a faster core take more of them.
    const TASKS_PER_THREAD: usize = 16;
    let threads = rayon::current_num_threads();
    let bands = lines.total.div_ceil(lines.per_band);
    // With few lines the weights are the larger operand, so each thread takes some of those.
    let groups =
        (1..=planes.min(threads / bands)).rfind(|&n| threads.is_multiple_of(n)).unwrap_or(1);
    let runs = threads / groups * (bands / threads).clamp(1, TASKS_PER_THREAD);
    let runs = runs.min(lines.total);

    let tasks = (0..runs * groups).into_par_iter().with_max_len(1).map(|index| {
        let task =
            Task::new(lines, index / groups, runs, piece(&(0..planes), groups, index % groups));
        let mut sums = vec![[Row::zero(); 3]; planes];
        work(&task, &mut sums);
        sums
    });
    let mut totals = vec![[0.0; 3]; planes * PLANE];
    for sums in tasks.collect::<Vec<_>>() {
        for (totals, sums) in totals.chunks_mut(PLANE).zip(&sums) {
            for (channel, totals) in totals.iter_mut().enumerate() {
                (0..3).for_each(|i| totals[i] += f64::from(sums[i][channel]));
            }
        }
    }
    totals
}
