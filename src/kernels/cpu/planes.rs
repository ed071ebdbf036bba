//! How activations lie in memory: in planes of 64 channels, each plane image by image and pixel by
//! pixel.
//!
//! Every kernel then works on rows of one fixed width, reads and writes long contiguous runs, and
//! keeps a plane's per-channel constants in registers. The last plane is padded with zeros.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use super::memory::{Buffer, Pool};
use crate::size::Size;

/// The channels in a plane.
pub const PLANE: usize = 64;

/// A number as it is stored.
pub trait Element: Pod + Send + Sync {}

impl<T: Pod + Send + Sync> Element for T {}

/// One pixel of one plane, or one row of any matrix that the kernels multiply.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row<T>([T; PLANE]);

// SAFETY: 64 values of any size fill a multiple of the alignment, so there is no padding.
unsafe impl<T: Zeroable> Zeroable for Row<T> {}
unsafe impl<T: Pod> Pod for Row<T> {}

impl<T: Pod> Row<T> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self::zeroed()
    }

    /// The first 64 of `values`, or all of them and then zeros.
    #[inline(always)]
    pub fn padded(values: &[T]) -> Self {
        if let Some(whole) = values.first_chunk() {
            return Self(*whole);
        }
        let mut row = Self::zero();
        row[..values.len()].copy_from_slice(values);
        row
    }

    /// Cuts one value for each channel into one row for each plane.
    pub fn split(values: impl Iterator<Item = T>) -> Vec<Self> {
        values.collect::<Vec<_>>().chunks(PLANE).map(Self::padded).collect()
    }
}

impl<T> Deref for Row<T> {
    type Target = [T; PLANE];

    #[inline(always)]
    fn deref(&self) -> &[T; PLANE] {
        &self.0
    }
}

impl<T> DerefMut for Row<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T; PLANE] {
        &mut self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub count: usize,
    pub size: Size,
    pub channels: usize,
}

impl Shape {
    /// Counts the pixels of the whole batch.
    pub fn pixels(&self) -> usize {
        self.count * self.size.area()
    }

    pub fn planes(&self) -> usize {
        self.channels.div_ceil(PLANE)
    }
}

/// A batch of feature maps.
pub struct Planes<E> {
    pub shape: Shape,
    pub rows: Buffer<Row<E>>,
}

impl<E: Pod> Planes<E> {
    /// The planes hold stale values until they are written.
    pub fn new(pool: &Pool, shape: Shape) -> Self {
        let rows = pool.take(shape.planes() * shape.pixels());
        Self { shape, rows }
    }

    #[inline(always)]
    pub fn plane(&self, plane: usize) -> &[Row<E>] {
        &self.rows[plane * self.shape.pixels()..][..self.shape.pixels()]
    }
}
