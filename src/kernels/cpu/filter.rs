//! A convolution's weights, as blocks from one plane to one plane.

use rayon::prelude::*;

use super::memory::{Buffer, Pool};
use super::planes::{PLANE, Row};
use super::share::{Lines, Task, piece};

/// A row for each of 64 channels that are read, with a column for each of 64 that are written.
type Block = [Row<f32>; PLANE];

/// The shape of weights that lie as taps x inputs x outputs.
#[derive(Clone, Copy)]
pub struct Filter {
    pub taps: usize,
    pub inputs: usize,
    pub outputs: usize,
}

/// Which way a convolution runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Forward,
    /// This takes the output's gradient to the input's.
    Backward,
}

impl Filter {
    /// Counts the planes that are read, and those that are written.
    pub fn planes(&self, direction: Direction) -> (usize, usize) {
        let inputs = self.inputs.div_ceil(PLANE);
        let outputs = self.outputs.div_ceil(PLANE);
        match direction {
            Direction::Forward => (inputs, outputs),
            Direction::Backward => (outputs, inputs),
        }
    }

    /// Copies one tap's weights from the plane `read` to the plane `written`.
    #[inline(always)]
    pub fn block(
        &self,
        weights: &[f32],
        direction: Direction,
        tap: usize,
        read: usize,
        written: usize,
        block: &mut Block,
    ) {
        let (input, output) = match direction {
            Direction::Forward => (read * PLANE, written * PLANE),
            Direction::Backward => (written * PLANE, read * PLANE),
        };
        let weights = &weights[tap * self.inputs * self.outputs..][..self.inputs * self.outputs];
        let mut rows = weights.chunks_exact(self.outputs).skip(input);
        for row in block.iter_mut() {
            *row = match rows.next() {
                Some(weights) => Row::padded(&weights[output..]),
                None => Row::zero(),
            };
        }
        if direction == Direction::Backward {
            for i in 0..PLANE {
                let (above, row) = block.split_at_mut(i);
                for (above, value) in above.iter_mut().zip(row[0].iter_mut()) {
                    std::mem::swap(&mut above[i], value);
                }
            }
        }
    }

    /// The rows that one tap of [`Self::gradient`]'s sums has: one for each input.
    pub fn rows_per_tap(&self) -> usize {
        if self.inputs < PLANE { self.inputs } else { self.inputs.next_multiple_of(PLANE) }
    }

    /// Sums the weights' gradient over `lines`, on all threads. `work` fills in a task's own sums,
    /// laid out as output plane x tap x input. Preparing the input costs as much as `pixels` copies
    /// of a patch.
    pub fn gradient(
        &self,
        pool: &Pool,
        lines: Lines,
        pixels: usize,
        gradient: &mut [f32],
        work: impl Fn(&Task, &mut [Row<f32>]) + Sync,
    ) {
        let threads = rayon::current_num_threads();
        let (_, planes) = self.planes(Direction::Forward);
        let per_plane = self.taps * self.rows_per_tap();
        // Splitting the pixels costs a copy of the sums for each thread; splitting the output planes
        // costs each a copy of the input.
        let copies_sums = |groups: usize| threads / groups * per_plane * planes * PLANE;
        let copies_input = |groups: usize| groups * pixels * per_plane / 2;
        let groups = (1..=planes.min(threads)).filter(|&n| threads.is_multiple_of(n));
        let groups = groups.min_by_key(|&n| copies_sums(n) + copies_input(n)).unwrap_or(1);
        let runs = (threads / groups).min(lines.total);

        let mut sums: Buffer<Row<f32>> = pool.take(runs * planes * per_plane);
        let mut rest = &mut sums[..];
        let tasks = (0..runs * groups).map(|index| {
            let planes = piece(&(0..planes), groups, index % groups);
            let sums = rest.split_off_mut(..planes.len() * per_plane).expect("a place for each");
            (Task::new(lines, index / groups, runs, planes), sums)
        });
        let tasks: Vec<_> = tasks.collect();
        tasks.into_par_iter().with_max_len(1).for_each(|(task, sums)| work(&task, sums));

        let sums = &sums[..];
        gradient.par_chunks_mut(self.outputs).with_min_len(PLANE).enumerate().for_each(
            |(index, gradient)| {
                let row = index / self.inputs * self.rows_per_tap() + index % self.inputs;
                for (plane, gradient) in gradient.chunks_mut(PLANE).enumerate() {
                    gradient.copy_from_slice(&sums[plane * per_plane + row][..gradient.len()]);
                    for run in 1..runs {
                        let sums = &sums[(run * planes + plane) * per_plane + row];
                        gradient.iter_mut().zip(sums.iter()).for_each(|(total, sum)| *total += sum);
                    }
                }
            },
        );
    }
}
