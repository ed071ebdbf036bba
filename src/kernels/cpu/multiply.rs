//! The one matrix multiplication. Every convolution and both of its gradients come down to it.
#![allow(unsafe_code)]

use std::time::Instant;

use pulp::Simd;

use super::ahead::{Ahead, LINE, fetch};
use super::isa::{Isa, vectorised};
use super::lanes::Lanes;
use super::machine::CACHES;
use super::planes::{PLANE, Row};

/// The rows of a register tile. At four registers a row, a tile takes 24 of 32 registers. At two,
/// it takes 12 of 16.
pub const TILE: usize = 6;
/// The innermost loop takes this many steps at once.
const UNROLL: usize = 4;

/// The left operand, read in place. Row `i` is made of `steps` words from each of the offsets
/// `rows[i] + segments[j]` in turn, and those words lie `STRIDE` words apart.
///
/// For a convolution a row is an output pixel, and a segment is one tap of one plane.
#[derive(Clone, Copy)]
pub struct Left<'a, E, const STRIDE: usize> {
    pub data: &'a [E],
    pub rows: &'a [usize],
    pub segments: &'a [usize],
    pub steps: usize,
}

/// A left operand whose words follow each other.
pub type Along<'a, E> = Left<'a, E, 1>;
/// A left operand whose rows are the columns of packed [`Row`]s.
pub type Across<'a, E> = Left<'a, E, PLANE>;

/// The offsets of the first `depth` columns of each of `blocks` blocks of `steps` packed rows.
pub fn across<I: Isa>(blocks: usize, steps: usize, depth: usize) -> Vec<usize> {
    let column = |index: usize| (index / depth * steps * PLANE + index % depth) * I::PER_WORD;
    (0..blocks * depth).map(column).collect()
}

/// Where a product goes.
pub struct Product<'a> {
    pub rows: &'a mut [Row<f32>],
    /// Whether it is added to what is there.
    pub add: bool,
    /// In 16-bit fixed point, the scale of each row of the left operand and each column of the right.
    /// Bytes need none: their sums stay integers, for [`Isa::total`].
    pub scales: Option<(&'a [f32], &'a Row<f32>)>,
}

/// Returns how many steps of a right operand fit the first-level cache, with a third of it left for
/// the rest.
pub fn steps_in_cache() -> usize {
    CACHES.l1 * 2 / 3 / size_of::<Row<f32>>()
}

/// Multiplies `left` by `right`, which has a row of words for each step of each segment.
pub fn multiply<I: Isa, const STRIDE: usize>(
    isa: I,
    left: Left<I::Element, STRIDE>,
    mut right: &[Row<f32>],
    mut product: Product,
    ahead: &mut Ahead,
) {
    if left.segments.is_empty() && !product.add {
        product.rows.fill(Row::zero());
    }
    vectorised!(isa, || {
        let furthest = |offsets: &[usize]| offsets.iter().copied().fold(0, usize::max);
        let reach = ((left.steps - 1) * STRIDE + 1) * I::PER_WORD;
        assert!(furthest(left.rows) + furthest(left.segments) + reach <= left.data.len());
        assert_eq!(product.rows.len(), left.rows.len());
    });
    if let Some(amx) = isa.amx() {
        assert!(right.len() >= left.segments.len() * left.steps);
        // SAFETY: that is what the assertions say.
        return unsafe { amx.multiply(isa, left, right, product, ahead) };
    }
    let block = steps_in_cache();
    vectorised!(isa, move || {
        // All the tiles pass over one block of `right` before the next is touched.
        for segments in left.segments.chunks((block / left.steps).max(1)) {
            let mut done = 0;
            while done < left.steps {
                let steps =
                    if left.steps - done > block + block / 2 { block } else { left.steps - done };
                let data = &left.data[done * STRIDE * I::PER_WORD..];
                let right = right.split_off(..segments.len() * steps).expect("a row for each step");
                for first in (0..left.rows.len()).step_by(TILE) {
                    let left = Left::<_, STRIDE> { data, segments, steps, ..left };
                    let tile = Tile { isa, left, right, first };
                    // SAFETY: the assertion above covers every row, segment and step.
                    unsafe { tile.run(&mut product, ahead) };
                }
                (done, product.add) = (done + steps, true);
            }
        }
    });
}

/// Up to [`TILE`] rows of a product, from `first` on.
///
/// Its methods require that every word of `left` lies within its data, and that `right` has a row
/// for each step of each segment.
struct Tile<'a, I: Isa, const STRIDE: usize> {
    isa: I,
    left: Left<'a, I::Element, STRIDE>,
    right: &'a [Row<f32>],
    first: usize,
}

impl<I: Isa, const STRIDE: usize> Tile<'_, I, STRIDE> {
    #[inline(always)]
    unsafe fn run(&self, product: &mut Product, ahead: &mut Ahead) {
        unsafe {
            match self.left.rows.len() - self.first {
                TILE.. => self.rows::<TILE>(product, ahead),
                5 => self.rows::<5>(product, ahead),
                4 => self.rows::<4>(product, ahead),
                3 => self.rows::<3>(product, ahead),
                2 => self.rows::<2>(product, ahead),
                _ => self.rows::<1>(product, ahead),
            }
        }
    }

    /// Covers the 64 columns in parts as wide as the registers allow.
    #[inline(always)]
    unsafe fn rows<const ROWS: usize>(&self, product: &mut Product, ahead: &mut Ahead) {
        if const { I::Simd::REGISTER_COUNT >= 32 } {
            for part in 0..PLANE / Lanes::<I::Simd, 4>::WIDTH {
                unsafe { self.part::<ROWS, 4>(part, product, ahead) };
            }
        } else {
            for part in 0..PLANE / Lanes::<I::Simd, 2>::WIDTH {
                unsafe { self.part::<ROWS, 2>(part, product, ahead) };
            }
        }
    }

    #[inline(always)]
    unsafe fn part<const ROWS: usize, const N: usize>(
        &self,
        part: usize,
        product: &mut Product,
        ahead: &mut Ahead,
    ) {
        let isa = self.isa;
        let float = self.isa.float();
        let out = &mut product.rows[self.first..][..ROWS];
        let mut sums = [isa.splat::<N>(0.0); ROWS];
        let is_scaled = I::FIXED_POINT && !I::IS_BYTES;
        if product.add && !is_scaled {
            for (sum, out) in sums.iter_mut().zip(&*out) {
                *sum = float.load(out, part);
            }
        }
        unsafe { self.accumulate(part, &mut sums, ahead) };
        if is_scaled {
            let (rows, columns) = product.scales.expect("fixed point has scales");
            let rows = &rows[self.first..][..ROWS];
            let columns = float.load(columns, part);
            for ((sum, out), &scale) in sums.iter_mut().zip(&*out).zip(rows) {
                for register in &mut sum.registers {
                    *register = isa.total(*register);
                }
                let before = if product.add { float.load(out, part) } else { isa.splat(0.0) };
                *sum = (*sum * columns).scale_add(scale, before);
            }
        }
        for (sum, out) in sums.iter().zip(out) {
            float.store(*sum, out, part);
        }
    }

    /// The innermost loop. It also fetches a line ahead for every 24 multiplications.
    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const N: usize>(
        &self,
        part: usize,
        sums: &mut [Lanes<I::Simd, N>; ROWS],
        ahead: &mut Ahead,
    ) {
        let Self { isa, left, right, first } = *self;
        let rows: [usize; ROWS] = *left.rows[first..].first_chunk().expect("a whole tile");
        let lines = UNROLL * N / 4;
        let mut wanted =
            ahead.take(right.len() / UNROLL * lines * LINE).unwrap_or(right.as_ptr().addr());
        let mut right = right.as_ptr();
        macro_rules! step {
            ($words:expr, $step:expr) => {
                let columns = isa.float().load::<N>(unsafe { &*right }, part).registers;
                for i in 0..ROWS {
                    let word = unsafe { $words.add(rows[i]).cast::<f32>().add($step * STRIDE) };
                    let word = isa.simd().splat_f32s(unsafe { word.read_unaligned() });
                    for j in 0..N {
                        sums[i].registers[j] = isa.dot(sums[i].registers[j], word, columns[j]);
                    }
                }
                right = unsafe { right.add(1) };
            };
        }
        for &segment in left.segments {
            let mut words = left.data.as_ptr().wrapping_add(segment);
            for _ in 0..left.steps / UNROLL {
                for _ in 0..lines {
                    fetch(wanted);
                    wanted += LINE;
                }
                step!(words, 0);
                step!(words, 1);
                step!(words, 2);
                step!(words, 3);
                words = words.wrapping_add(UNROLL * STRIDE * I::PER_WORD);
            }
            for last in 0..left.steps % UNROLL {
                step!(words, last);
            }
        }
    }
}

/// Measures the floating-point operations per second that all threads reach on operands that stay
/// in cache.
pub fn peak<I: Isa>(isa: I) -> f64 {
    const REPEATS: usize = 2000;
    let rows = [0; 16 * TILE];
    let steps = steps_in_cache() / 16 * 16;
    let attempt = |_| {
        let started = Instant::now();
        rayon::broadcast(|_| {
            let words = vec![Row::zero(); steps];
            let mut out = vec![Row::zero(); rows.len()];
            let left =
                Along { data: bytemuck::cast_slice(&words), rows: &rows, segments: &[0], steps };
            let scales = ([0.0; 16 * TILE], Row::zero());
            for _ in 0..REPEATS {
                let rows = std::hint::black_box(&mut out);
                let scales = Some((&scales.0[..], &scales.1));
                let product = Product { rows, add: false, scales };
                multiply(isa, left, &words, product, &mut Ahead::default());
            }
        });
        let each = 2 * REPEATS * rows.len() * steps * I::PER_WORD * PLANE;
        (each * rayon::current_num_threads()) as f64 / started.elapsed().as_secs_f64()
    };
    (0..10).map(attempt).fold(0.0, f64::max)
}
