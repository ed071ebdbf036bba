//! Elementwise work on the way out of a convolution, while its results are still in cache.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use super::ahead::{Span, span};
use super::isa::{Isa, vectorised};
use super::planes::{Element, Planes, Row, Shape};
use super::source::{Affine, Term};

/// Up to three sums over the pixels, for each channel of one plane.
pub type Sums = [Row<f32>; 3];

/// [`Sums`] over all the pixels, channel by channel.
pub type Totals = Vec<[f64; 3]>;

/// What happens to each result `x` before it is stored.
#[derive(Clone, Copy)]
pub enum Finish<'a, E> {
    /// Stores `x` as it is.
    Store,
    /// Sums `x` and its square, for the batch's statistics.
    Measure,
    /// Normalises, adds the skip and rectifies.
    Activate(&'a Affine, Option<Term<'a, E>>),
    /// Completes the gradient of a layer's output.
    Gradient {
        /// Whether the target already holds another reader's share, to be added.
        shared: bool,
        /// The layer's output if it was rectified: the gradient passes only where that is positive.
        gate: Option<Term<'a, E>>,
        /// The input of the layer's BatchNorm. The first sum is of the gradient, and the second of
        /// its product with this.
        normalised: &'a Planes<E>,
        /// The input of the shortcut's BatchNorm, for the third sum.
        shortcut: Option<&'a Planes<E>>,
    },
}

/// The maps that a convolution writes, from many threads.
pub struct Sink<'a, E> {
    pub shape: Shape,
    rows: *mut Row<E>,
    finish: Finish<'a, E>,
    target: PhantomData<&'a mut Planes<E>>,
}

// SAFETY: `write` requires that no two threads touch the same row.
unsafe impl<E: Send + Sync> Sync for Sink<'_, E> {}

impl<'a, E: Element> Sink<'a, E> {
    pub fn new(target: &'a mut Planes<E>, finish: Finish<'a, E>) -> Self {
        Self { shape: target.shape, rows: target.rows.as_mut_ptr(), finish, target: PhantomData }
    }

    fn plane(&self, plane: usize) -> *mut Row<E> {
        assert!(plane < self.shape.planes());
        self.rows.wrapping_add(plane * self.shape.pixels())
    }

    /// Finishes and stores the results for some `pixels` of a plane.
    ///
    /// # Safety
    /// No other thread may be writing any of these pixels of this plane.
    pub unsafe fn write<I: Isa<Element = E>>(
        &self,
        isa: I,
        plane: usize,
        pixels: &[usize],
        results: &[Row<f32>],
        sums: &mut Sums,
    ) {
        let rows = self.plane(plane);
        let count = self.shape.pixels();
        let target = move |pixel: usize| {
            assert!(pixel < count);
            // SAFETY: the row is within the plane, and the caller has it to itself.
            unsafe { &mut *rows.add(pixel) }
        };
        let float = isa.float();
        let results = pixels.iter().zip(results);
        vectorised!(isa, move || {
            for part in 0..I::PARTS {
                let mut totals = [isa.splat::<4>(0.0); 3];
                match self.finish {
                    Finish::Store => {
                        for (&pixel, result) in results.clone() {
                            isa.store(float.load::<4>(result, part), target(pixel), part);
                        }
                    }
                    Finish::Measure => {
                        for (&pixel, result) in results.clone() {
                            let x = float.load(result, part);
                            totals[0] = totals[0] + x;
                            totals[1] = x.mul_add(x, totals[1]);
                            isa.store(x, target(pixel), part);
                        }
                    }
                    Finish::Activate(affine, None) => {
                        let affine = affine.lanes(isa, plane, part);
                        for (&pixel, result) in results.clone() {
                            isa.store(affine.apply(float.load(result, part)), target(pixel), part);
                        }
                    }
                    Finish::Activate(affine, Some(skip)) => {
                        let affine = affine.lanes(isa, plane, part);
                        let skip = skip.lanes(isa, plane, part);
                        for (&pixel, result) in results.clone() {
                            let y = affine.apply_with(float.load(result, part), skip.at(pixel));
                            isa.store(y, target(pixel), part);
                        }
                    }
                    Finish::Gradient { shared, gate, normalised, shortcut } => {
                        let zero = isa.splat(0.0);
                        #[expect(clippy::manual_map, reason = "see `Term::lanes`")]
                        let gate = match gate {
                            Some(gate) => Some(gate.lanes(isa, plane, part)),
                            None => None,
                        };
                        let normalised = normalised.plane(plane);
                        let shortcut = shortcut.map(|planes| planes.plane(plane));
                        for (&pixel, result) in results.clone() {
                            let mut x = float.load(result, part);
                            if shared {
                                x = x + isa.load(target(pixel), part);
                            }
                            if let Some(gate) = &gate {
                                x = gate.at(pixel).if_greater(zero, x, zero);
                            }
                            totals[0] = totals[0] + x;
                            totals[1] = x.mul_add(isa.load(&normalised[pixel], part), totals[1]);
                            if let Some(shortcut) = shortcut {
                                totals[2] = x.mul_add(isa.load(&shortcut[pixel], part), totals[2]);
                            }
                            isa.store(x, target(pixel), part);
                        }
                    }
                }
                for i in 0..3 {
                    float.store(totals[i] + float.load(&sums[i], part), &mut sums[i], part);
                }
            }
        });
    }

    /// The memory that writing these pixels of a plane touches.
    pub fn spans(&self, plane: usize, pixels: Range<usize>) -> Vec<Span> {
        let mut operands = match self.finish {
            Finish::Store | Finish::Measure => Vec::new(),
            Finish::Activate(_, skip) => skip.iter().map(|skip| skip.planes).collect(),
            Finish::Gradient { gate, normalised, shortcut, .. } => {
                [gate.map(|gate| gate.planes), Some(normalised), shortcut]
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };
        operands.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let read = operands.iter().map(|planes| span(&planes.plane(plane)[pixels.clone()]));
        let first = self.plane(plane).wrapping_add(pixels.start);
        read.chain([span(std::ptr::slice_from_raw_parts(first, pixels.len()))]).collect()
    }
}
