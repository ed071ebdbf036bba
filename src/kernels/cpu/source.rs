//! Elementwise work on the way into a convolution.
//!
//! Normalising and rectifying take no pass over memory of their own: whoever reads a map applies
//! them, a band at a time. The same goes for the normalisation's gradient.

use std::ops::Range;

use rayon::prelude::*;

use super::ahead::{Span, span};
use super::isa::{Isa, Wide, vectorised};
use super::planes::{Element, Planes, Row, Shape};

/// `max(floor, x * scale + shift)`, with a row of scales and of shifts for each plane.
#[derive(Clone)]
pub struct Affine {
    pub scale: Vec<Row<f32>>,
    pub shift: Vec<Row<f32>>,
    pub floor: f32,
}

impl Affine {
    pub const NO_FLOOR: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    pub fn lanes<I: Isa>(&self, isa: I, plane: usize, part: usize) -> AffineLanes<I> {
        AffineLanes {
            scale: isa.float().load(&self.scale[plane], part),
            shift: isa.float().load(&self.shift[plane], part),
            floor: isa.splat(self.floor),
        }
    }
}

/// The part of an [`Affine`] for one run of channels.
#[derive(Clone, Copy)]
pub struct AffineLanes<I: Isa> {
    scale: Wide<I>,
    shift: Wide<I>,
    floor: Wide<I>,
}

impl<I: Isa> AffineLanes<I> {
    #[inline(always)]
    pub fn apply(&self, value: Wide<I>) -> Wide<I> {
        value.mul_add(self.scale, self.shift).at_least(self.floor)
    }

    /// Adds `other` before the floor.
    #[inline(always)]
    pub fn apply_with(&self, value: Wide<I>, other: Wide<I>) -> Wide<I> {
        (value.mul_add(self.scale, self.shift) + other).at_least(self.floor)
    }
}

/// `a * factors[0] + b * factors[1] + offset`, with a row of each for each plane.
pub struct Mix {
    pub factors: [Vec<Row<f32>>; 2],
    pub offset: Vec<Row<f32>>,
}

/// Stored maps, and what is still to be applied to them.
#[derive(Clone, Copy)]
pub struct Term<'a, E> {
    pub planes: &'a Planes<E>,
    pub affine: Option<&'a Affine>,
}

impl<'a, E: Element> Term<'a, E> {
    #[inline(always)]
    pub fn lanes<I: Isa<Element = E>>(
        &self,
        isa: I,
        plane: usize,
        part: usize,
    ) -> TermLanes<'a, I> {
        #[expect(clippy::manual_map, reason = "a closure would not inherit the instruction set")]
        let affine = match self.affine {
            Some(affine) => Some(affine.lanes(isa, plane, part)),
            None => None,
        };
        TermLanes { isa, rows: self.planes.plane(plane), part, affine }
    }
}

/// One run of channels of a [`Term`].
pub struct TermLanes<'a, I: Isa> {
    isa: I,
    rows: &'a [Row<I::Element>],
    part: usize,
    affine: Option<AffineLanes<I>>,
}

impl<I: Isa> TermLanes<'_, I> {
    #[inline(always)]
    pub fn at(&self, pixel: usize) -> Wide<I> {
        let value = self.isa.load(&self.rows[pixel], self.part);
        match &self.affine {
            Some(affine) => affine.apply(value),
            None => value,
        }
    }
}

/// What a convolution reads.
#[derive(Clone, Copy)]
pub enum Source<'a, E> {
    /// The normalised images, with three values a pixel.
    Images(Shape, &'a [E]),
    Map(Term<'a, E>),
    /// A map under an affine, with a second term added before the floor.
    Sum(&'a Planes<E>, &'a Affine, Term<'a, E>),
    /// The gradient of what was normalised: a mix of that and of the gradient of the result.
    Mix([&'a Planes<E>; 2], &'a Mix),
}

impl<E: Element> Source<'_, E> {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Images(shape, _) => *shape,
            Self::Map(Term { planes, .. }) | Self::Sum(planes, ..) | Self::Mix([planes, _], _) => {
                planes.shape
            }
        }
    }

    /// Fills `out` with every `step`th pixel of a plane, from `first` on.
    pub fn read<I: Isa<Element = E>>(
        &self,
        isa: I,
        plane: usize,
        first: usize,
        step: usize,
        out: &mut [E],
    ) {
        match *self {
            Self::Images(Shape { channels, .. }, values) => {
                assert_eq!(step, 1);
                out.copy_from_slice(&values[first * channels..][..out.len()]);
            }
            Self::Map(term) => vectorised!(isa, move || {
                let out: &mut [Row<E>] = bytemuck::cast_slice_mut(out);
                if term.affine.is_none() {
                    let rows = term.planes.plane(plane);
                    for (i, out) in out.iter_mut().enumerate() {
                        *out = rows[first + i * step];
                    }
                    return;
                }
                for part in 0..I::PARTS {
                    let term = term.lanes(isa, plane, part);
                    for (i, out) in out.iter_mut().enumerate() {
                        isa.store(term.at(first + i * step), out, part);
                    }
                }
            }),
            Self::Sum(planes, affine, other) => vectorised!(isa, move || {
                let out: &mut [Row<E>] = bytemuck::cast_slice_mut(out);
                let rows = planes.plane(plane);
                for part in 0..I::PARTS {
                    let affine = affine.lanes(isa, plane, part);
                    let other = other.lanes(isa, plane, part);
                    for (i, out) in out.iter_mut().enumerate() {
                        let pixel = first + i * step;
                        let value = isa.load(&rows[pixel], part);
                        isa.store(affine.apply_with(value, other.at(pixel)), out, part);
                    }
                }
            }),
            Self::Mix([a, b], Mix { factors, offset }) => vectorised!(isa, move || {
                let out: &mut [Row<E>] = bytemuck::cast_slice_mut(out);
                let a = a.plane(plane);
                let b = b.plane(plane);
                for part in 0..I::PARTS {
                    let of_a: Wide<I> = isa.float().load(&factors[0][plane], part);
                    let of_b = isa.float().load(&factors[1][plane], part);
                    let offset = isa.float().load(&offset[plane], part);
                    for (i, out) in out.iter_mut().enumerate() {
                        let pixel = first + i * step;
                        let rest = isa.load(&b[pixel], part).mul_add(of_b, offset);
                        isa.store(isa.load(&a[pixel], part).mul_add(of_a, rest), out, part);
                    }
                }
            }),
        }
    }

    /// The memory that reading these pixels of every plane touches.
    pub fn spans(&self, pixels: Range<usize>) -> Vec<Span> {
        let operands: &[&Planes<E>] = match self {
            Self::Images(..) => &[],
            Self::Map(term) => &[term.planes],
            Self::Sum(planes, _, other) => &[planes, other.planes],
            Self::Mix(both, _) => both,
        };
        let planes = (0..self.shape().planes())
            .flat_map(|plane| operands.iter().map(move |map| map.plane(plane)));
        planes.map(|rows| span(&rows[pixels.clone()])).collect()
    }

    /// Evaluates the whole source into `out`, for a result that several layers will read.
    pub fn write_to<I: Isa<Element = E>>(&self, isa: I, out: &mut Planes<E>) {
        const PIXELS_AT_ONCE: usize = 1024;
        let planes = out.rows.par_chunks_mut(out.shape.pixels()).enumerate();
        planes.for_each(|(plane, rows)| {
            rows.par_chunks_mut(PIXELS_AT_ONCE).enumerate().for_each(|(run, rows)| {
                self.read(isa, plane, run * PIXELS_AT_ONCE, 1, bytemuck::cast_slice_mut(rows));
            });
        });
    }
}
