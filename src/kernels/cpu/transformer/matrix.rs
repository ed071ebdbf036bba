//! The values within a layer, for one span of tokens.

use crate::kernels::cpu::memory::{Buffer, Pool, scratch};
use crate::kernels::cpu::planes::{Element, Row};

/// A list of vectors, which lie plane by plane: all their first 64 channels, then the next 64. So a
/// thread can write a plane by itself, and an attention head is one run of memory.
pub struct Matrix<E> {
    /// The number of vectors.
    pub count: usize,
    pub rows: Buffer<Row<E>>,
}

impl<E: Element> Matrix<E> {
    /// The matrix holds stale values until it is written. Without a `pool` it takes the thread's
    /// own warm memory, which suits values that are dropped at once.
    pub fn new(pool: Option<&Pool>, count: usize, planes: usize) -> Self {
        let rows = pool.map_or_else(|| scratch(count * planes), |pool| pool.take(count * planes));
        Self { count, rows }
    }

    /// Copies `tokens`, which lie vector by vector, into a matrix.
    pub fn gather(tokens: &[Row<E>], planes: usize) -> Self {
        let mut matrix = Self::new(None, tokens.len() / planes, planes);
        for (index, token) in tokens.chunks(planes).enumerate() {
            for (plane, row) in token.iter().enumerate() {
                matrix.rows[plane * matrix.count + index] = *row;
            }
        }
        matrix
    }

    /// Undoes [`Self::gather`].
    pub fn scatter(&self, tokens: &mut [Row<E>]) {
        for (index, token) in tokens.chunks_mut(self.planes()).enumerate() {
            for (plane, row) in token.iter_mut().enumerate() {
                *row = self.rows[plane * self.count + index];
            }
        }
    }

    pub fn planes(&self) -> usize {
        self.rows.len() / self.count
    }

    pub fn plane(&self, plane: usize) -> &[Row<E>] {
        &self.rows[plane * self.count..][..self.count]
    }

    pub fn view(&self) -> View<'_, E> {
        View { rows: &self.rows, count: self.count, planes: self.planes() }
    }
}

/// A [`Matrix`], or one plane of it.
#[derive(Clone, Copy)]
pub struct View<'a, E> {
    pub rows: &'a [Row<E>],
    pub count: usize,
    pub planes: usize,
}

impl<'a, E> View<'a, E> {
    /// Views `rows` as vectors of one plane each.
    pub fn of(rows: &'a [Row<E>]) -> Self {
        Self { rows, count: rows.len(), planes: 1 }
    }

    #[inline(always)]
    pub fn row(&self, vector: usize, plane: usize) -> &'a Row<E> {
        &self.rows[plane * self.count + vector]
    }
}
