//! The one matrix multiplication. Every convolution and both of its gradients come down to it.

use pulp::Simd;

use super::ahead::{Ahead, LINE, fetch};
use super::isa::Isa;
use super::machine::{CACHES, tune};
use super::planes::{PLANE, Row};

/// The rows of a register tile. With four registers a row that takes 24 of 32; with two, 12 of 16.
pub const TILE: usize = 6;
/// Steps that the innermost loop takes at once.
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
/// A left operand whose rows are the columns of a matrix of [`Row`]s.
pub type Across<'a, E> = Left<'a, E, PLANE>;

/// Whether a product replaces what is there, or is added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Replace,
    Add,
}

/// Multiplies `left` by `right`, which has a row of words for each step of each segment.
pub fn multiply<I: Isa, const STRIDE: usize>(
    isa: I,
    left: Left<I::Element, STRIDE>,
    right: &[Row<f32>],
    (product, out): (Product, &mut [Row<f32>]),
    ahead: &mut Ahead,
) {
    let (Some(row), Some(segment)) = (left.rows.iter().max(), left.segments.iter().max()) else {
        return if product == Product::Replace {
            out.fill(Row::zero())
        };
    };
    assert!(row + segment + ((left.steps - 1) * STRIDE + 1) * I::PER_WORD <= left.data.len());
    assert!(right.len() == left.segments.len() * left.steps && out.len() == left.rows.len());

    // All the tiles pass over one block of `right`, which stays in the first-level cache.
    let block = CACHES.l1 * tune("L1", 67) / 100 / size_of::<Row<f32>>();
    let segments_at_once = (block / left.steps).max(1);
    let steps_at_once = left.steps.div_ceil(left.steps.div_ceil(block));
    let (mut product, mut right) = (product, right);
    for segments in left.segments.chunks(segments_at_once) {
        for first in (0..left.steps).step_by(steps_at_once) {
            let steps = steps_at_once.min(left.steps - first);
            let data = &left.data[first * STRIDE * I::PER_WORD..];
            let left = Left::<_, STRIDE> {
                data,
                segments,
                steps,
                ..left
            };
            let block = right
                .split_off(..segments.len() * steps)
                .expect("asserted above");
            // SAFETY: the assertions above cover every row, segment and step of this block.
            isa.run(
                #[inline(always)]
                || unsafe { tiles(isa, left, block, (product, out), ahead) },
            );
            product = Product::Add;
        }
    }
}

/// # Safety
/// Every word of `left` must lie within its data, and `right` must have a row for each.
#[inline(always)]
unsafe fn tiles<I: Isa, const STRIDE: usize>(
    isa: I,
    left: Left<I::Element, STRIDE>,
    right: &[Row<f32>],
    (product, out): (Product, &mut [Row<f32>]),
    ahead: &mut Ahead,
) {
    for (rows, out) in left.rows.chunks(TILE).zip(out.chunks_mut(TILE)) {
        let tile = Tile {
            isa,
            left: Left { rows, ..left },
            right,
            product,
        };
        // SAFETY: passed on from the caller.
        unsafe {
            match rows.len() {
                TILE => tile.sweep::<TILE>(out, ahead),
                5 => tile.sweep::<5>(out, ahead),
                4 => tile.sweep::<4>(out, ahead),
                3 => tile.sweep::<3>(out, ahead),
                2 => tile.sweep::<2>(out, ahead),
                _ => tile.sweep::<1>(out, ahead),
            }
        }
    }
}

struct Tile<'a, I: Isa, const STRIDE: usize> {
    isa: I,
    left: Left<'a, I::Element, STRIDE>,
    right: &'a [Row<f32>],
    product: Product,
}

impl<I: Isa, const STRIDE: usize> Tile<'_, I, STRIDE> {
    /// Covers the 64 columns with tiles as wide as the registers allow.
    #[inline(always)]
    unsafe fn sweep<const ROWS: usize>(&self, out: &mut [Row<f32>], ahead: &mut Ahead) {
        // SAFETY: passed on from the caller.
        unsafe {
            if I::Simd::REGISTER_COUNT >= 32 {
                for part in 0..PLANE / (4 * I::Simd::F32_LANES) {
                    self.compute::<ROWS, 4>(part, out, ahead);
                }
            } else {
                for part in 0..PLANE / (2 * I::Simd::F32_LANES) {
                    self.compute::<ROWS, 2>(part, out, ahead);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn compute<const ROWS: usize, const N: usize>(
        &self,
        part: usize,
        out: &mut [Row<f32>],
        ahead: &mut Ahead,
    ) {
        let Self {
            isa,
            left,
            right,
            product,
        } = *self;
        let (rows, out) = (&left.rows[..ROWS], &mut out[..ROWS]);
        let mut sums = [isa.splat::<N>(0.0); ROWS];
        if product == Product::Add {
            for i in 0..ROWS {
                sums[i] = isa.float().load(&out[i], part);
            }
        }
        // Fetching goes at a line for every 24 multiplications.
        let lines = UNROLL * N / 4;
        let bytes = right.len() / UNROLL * lines * LINE;
        let mut wanted = ahead.take(bytes).unwrap_or(right.as_ptr().addr());

        let mut right = right.as_ptr();
        // SAFETY: the caller vouches for every word of `left` and every row of `right`.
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
                for line in 0..lines {
                    fetch(wanted + line * LINE);
                }
                wanted += lines * LINE;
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
        for i in 0..ROWS {
            isa.float().store(sums[i], &mut out[i], part);
        }
    }
}

/// Packs the rows of 64 values at `offsets` in `data`, which are in the format of `from`, into the
/// words that `isa` multiplies. An odd row out is paired with zeros.
pub fn pack<I: Isa, From: Isa<Simd = I::Simd>>(
    (isa, from): (I, From),
    data: &[From::Element],
    offsets: &[usize],
    words: &mut [Row<f32>],
) {
    let zero = Row::<From::Element>::zero();
    let term = |index: usize| match offsets.get(index) {
        Some(&offset) => data[offset..].first_chunk().expect("a whole row"),
        None => &*zero,
    };
    isa.run(
        #[inline(always)]
        || {
            for (index, words) in words.iter_mut().enumerate() {
                let first = index * I::PER_WORD;
                let (low, high) = (term(first), term(first + I::PER_WORD - 1));
                for part in 0..PLANE / I::Simd::F32_LANES {
                    let (mut low, high) = (from.load::<1>(low, part), from.load::<1>(high, part));
                    low.registers = [isa.words([low.registers[0], high.registers[0]])];
                    isa.float().store(low, words, part);
                }
            }
        },
    );
}

/// The floating-point operations per second of all threads, multiplying operands that stay in cache.
pub fn peak<I: Isa>(isa: I) -> f64 {
    const REPEATS: usize = 2000;
    let (rows, steps) = ([0; 8 * TILE], PLANE);
    let best = |_| {
        let started = std::time::Instant::now();
        rayon::broadcast(|_| {
            let (words, mut out) = (vec![Row::zero(); steps], vec![Row::zero(); rows.len()]);
            let left = Along {
                data: bytemuck::cast_slice(&words),
                rows: &rows,
                segments: &[0],
                steps,
            };
            for _ in 0..REPEATS {
                let out = std::hint::black_box(&mut out[..]);
                multiply(
                    isa,
                    left,
                    &words,
                    (Product::Replace, out),
                    &mut Ahead::default(),
                );
            }
        });
        let each = 2 * REPEATS * rows.len() * steps * I::PER_WORD * PLANE;
        (each * rayon::current_num_threads()) as f64 / started.elapsed().as_secs_f64()
    };
    (0..10).map(best).fold(0.0, f64::max)
}
