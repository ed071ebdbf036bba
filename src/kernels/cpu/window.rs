//! Sliding a window over a batch, a band at a time.
//!
//! The *lines* of a batch are the rows of window positions, counted on through all its images. A
//! band is a run of lines. Its input is staged once, with the padding written out, so that each
//! tap of each position is a plain offset and nothing like an im2col matrix is ever built.

use std::ops::Range;

use bytemuck::Zeroable;

use super::ahead::Span;
use super::isa::Isa;
use super::memory::{Buffer, scratch};
use super::planes::{Element, PLANE, Row, Shape};
use super::source::Source;
use crate::size::Size;

#[derive(Clone, Copy)]
pub struct Window {
    pub input: Shape,
    /// The values that a pixel has in one plane: 64, or the images' 3.
    pub depth: usize,
    /// The positions in one image.
    pub grid: Size,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Window {
    /// A window that visits every `stride`th pixel of `source`.
    pub fn new<E: Element>(
        source: &Source<E>,
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Self {
        let input = source.shape();
        let depth = if let Source::Images(..) = source { input.channels } else { PLANE };
        Self { input, depth, grid: input.size.divided(stride), kernel, stride, padding }
    }

    pub fn lines(&self) -> usize {
        self.input.count * self.grid.height
    }

    /// The staged pixels from one position to the next, and the input pixels from one staged pixel
    /// to the next. A 1x1 window stages only what it visits.
    fn steps(&self) -> (usize, usize) {
        if self.kernel == 1 && self.depth == PLANE { (1, self.stride) } else { (self.stride, 1) }
    }

    /// The size of one image once it is staged, with its padding.
    fn padded(&self) -> Size {
        let side = |positions: usize| (positions - 1) * self.steps().0 + self.kernel;
        Size::new(side(self.grid.height), side(self.grid.width))
    }

    /// The staged values that one line adds to a band.
    pub fn values_per_line(&self) -> usize {
        self.steps().0 * self.padded().width * self.depth * self.input.planes()
    }

    /// The first padded row that a line sees, counted on through all images.
    fn top(&self, line: usize) -> usize {
        line / self.grid.height * self.padded().height + line % self.grid.height * self.steps().0
    }

    /// The pixels of a batch of `shape` that `lines` stand for, at `stride` rows a line.
    pub fn pixels(&self, lines: &Range<usize>, shape: Shape, stride: usize) -> Range<usize> {
        let start = |line: usize| {
            let image = line / self.grid.height;
            let row = line % self.grid.height * stride;
            image * shape.size.area() + row * shape.size.width
        };
        start(lines.start)..start(lines.end)
    }

    /// The memory that staging `lines` reads.
    pub fn spans<E: Element>(&self, source: &Source<E>, lines: &Range<usize>) -> Vec<Span> {
        // The rows that it shares with the band before are in cache, and it reads as many further.
        let overlap =
            (self.kernel.saturating_sub(self.stride + self.padding)) * self.input.size.width;
        let Range { start, end } = self.pixels(lines, self.input, self.stride);
        source.spans(start..(end + overlap).min(self.input.pixels()))
    }

    pub fn stage<I: Isa>(
        &self,
        isa: I,
        source: &Source<I::Element>,
        lines: Range<usize>,
    ) -> Band<I::Element> {
        let padded = self.padded();
        let size = self.input.size;
        let (stride, step) = self.steps();
        let rows = self.top(lines.start)..self.top(lines.end - 1) + self.kernel;
        let row_len = padded.width * self.depth;
        // A spare row keeps planes out of each other's cache sets, and lets a reader take 64 values
        // from any pixel of the images.
        let plane_len = (rows.len() * row_len).next_multiple_of(PLANE) + PLANE;
        let mut data = scratch::<I::Element>(self.input.planes() * plane_len);
        let zero = I::Element::zeroed();
        let inside = (padded.width - self.padding).min(size.width.div_ceil(step));

        for (plane, data) in data.chunks_exact_mut(plane_len).enumerate() {
            let (data, spare) = data.split_at_mut(rows.len() * row_len);
            spare.fill(zero);
            if self.kernel == 1 && self.stride == 1 {
                source.read(isa, plane, lines.start * size.width, 1, data);
                continue;
            }
            for (row, data) in rows.clone().zip(data.chunks_exact_mut(row_len)) {
                let y = (row % padded.height * step).wrapping_sub(self.padding);
                if y >= size.height {
                    data.fill(zero);
                    continue;
                }
                let (left, data) = data.split_at_mut(self.padding * self.depth);
                let (data, right) = data.split_at_mut(inside * self.depth);
                left.fill(zero);
                right.fill(zero);
                let first = row / padded.height * size.area() + y * size.width;
                source.read(isa, plane, first, step, data);
            }
        }

        let mut positions = Vec::with_capacity(lines.len() * self.grid.width);
        for line in lines {
            let start = (self.top(line) - rows.start) * row_len;
            positions.extend((0..self.grid.width).map(|x| start + x * stride * self.depth));
        }
        Band { data, positions, strides: [plane_len, row_len, self.depth] }
    }
}

/// A square of rows within a slice. The row at (y, x) is `rows[y * down + x * across]`.
pub struct Square<R> {
    pub rows: R,
    pub down: usize,
    pub across: usize,
}

/// The staged input of some lines.
pub struct Band<E> {
    pub data: Buffer<E>,
    /// The offset of each position's top left tap, in the first plane.
    pub positions: Vec<usize>,
    strides: [usize; 3],
}

impl<E: Element> Band<E> {
    /// The taps of one position. The band must be of maps, since the images have no planes.
    #[inline(always)]
    pub fn square(&self, plane: usize, position: usize) -> Square<&[Row<E>]> {
        let rows: &[Row<E>] = bytemuck::cast_slice(&self.data);
        let rows = &rows[(position + self.tap(plane, 0, 0)) / PLANE..];
        Square { rows, down: self.strides[1] / PLANE, across: 1 }
    }

    /// The offset of a tap from its position.
    #[inline(always)]
    pub fn tap(&self, plane: usize, y: usize, x: usize) -> usize {
        plane * self.strides[0] + y * self.strides[1] + x * self.strides[2]
    }
}
