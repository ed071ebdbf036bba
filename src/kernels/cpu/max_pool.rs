//! The stem's max pool.
//!
//! Normalising is monotonic, so the pool can pick among the values before it. Its result is then a
//! map like any other layer's, a quarter of the size, with the normalisation still to apply.

use rayon::prelude::*;

use super::isa::{Isa, vectorised};
use super::memory::Pool;
use super::planes::{Planes, Row, Shape};
use super::source::Affine;
use crate::kernels::ConvBn;

const KERNEL: usize = ConvBn::POOL_WINDOW;
const STRIDE: usize = ConvBn::POOL_STRIDE;

/// The taps of the window at `place` that fall inside a side, each with the row or column it sees.
#[inline(always)]
fn taps(place: usize, side: usize) -> impl Iterator<Item = (usize, usize)> {
    let seen = move |tap: usize| (tap, (place * STRIDE + tap).wrapping_sub(KERNEL / 2));
    (0..KERNEL).map(seen).filter(move |&(_, seen)| seen < side)
}

pub struct Pooled<E> {
    pub values: Planes<E>,
    /// The tap that each value came from.
    pub winners: Option<Planes<E>>,
}

/// Picks the values that are largest under `affine`. It keeps the winners if `remember` is set.
pub fn forward<I: Isa>(
    isa: I,
    pool: &Pool,
    input: &Planes<I::Element>,
    affine: &Affine,
    remember: bool,
) -> Pooled<I::Element> {
    let from = input.shape.size;
    let shape = Shape { size: from.divided(STRIDE), ..input.shape };
    let mut values = Planes::new(pool, shape);
    let mut winners = remember.then(|| Planes::new(pool, shape));
    let mut remembered =
        winners.iter_mut().flat_map(|winners| winners.rows.chunks_mut(shape.size.width));
    let lines = values.rows.chunks_mut(shape.size.width).map(|values| (values, remembered.next()));
    let lines: Vec<(_, Option<&mut [Row<_>]>)> = lines.collect();
    lines.into_par_iter().enumerate().for_each(|(line, (values, mut winners))| {
        let image = line / shape.size.height;
        let y = line % shape.size.height;
        let rows = &input.rows[image * from.area()..][..from.area()];
        vectorised!(isa, || {
            for part in 0..I::PARTS {
                let scale = isa.float().load::<4>(&affine.scale[image / shape.count], part);
                let sign = isa.splat(0.0).if_greater(scale, isa.splat(-1.0), isa.splat(1.0));
                for (x, value) in values.iter_mut().enumerate() {
                    let mut best = isa.splat(f32::NEG_INFINITY);
                    let mut winner = isa.splat(0.0);
                    for (tap_y, row) in taps(y, from.height) {
                        for (tap_x, column) in taps(x, from.width) {
                            let seen = isa.load(&rows[row * from.width + column], part) * sign;
                            winner = seen.if_greater(
                                best,
                                isa.splat((tap_y * KERNEL + tap_x) as f32),
                                winner,
                            );
                            best = seen.at_least(best);
                        }
                    }
                    isa.store(best * sign, value, part);
                    if let Some(winners) = &mut winners {
                        isa.store(winner, &mut winners[x], part);
                    }
                }
            }
        });
    });
    Pooled { values, winners }
}

/// Hands each pooled gradient back to the pixel that won.
pub fn backward<I: Isa>(
    isa: I,
    gradient: &Planes<I::Element>,
    winners: &Planes<I::Element>,
    out: &mut Planes<I::Element>,
) {
    let size = out.shape.size;
    let pooled = gradient.shape.size;
    // The windows that see a row or column, each with the tap that does.
    let windows = |seen: usize, places: usize| {
        let reach = seen + KERNEL / 2;
        (seen / STRIDE..places.min(reach / STRIDE + 1))
            .map(move |place| (place, reach - place * STRIDE))
    };
    out.rows.par_chunks_mut(size.width).enumerate().for_each(|(line, out)| {
        let image = line / size.height;
        let y = line % size.height;
        let gradient = &gradient.rows[image * pooled.area()..];
        let winners = &winners.rows[image * pooled.area()..];
        vectorised!(isa, || {
            for (x, out) in out.iter_mut().enumerate() {
                for part in 0..I::PARTS {
                    let mut sum = isa.splat::<4>(0.0);
                    for (row, tap_y) in windows(y, pooled.height) {
                        for (column, tap_x) in windows(x, pooled.width) {
                            let pixel = row * pooled.width + column;
                            let miss = isa.load(&winners[pixel], part)
                                - isa.splat((tap_y * KERNEL + tap_x) as f32);
                            sum = (miss * miss).if_greater(
                                isa.splat(0.0),
                                sum,
                                sum + isa.load(&gradient[pixel], part),
                            );
                        }
                    }
                    isa.store(sum, out, part);
                }
            }
        });
    });
}
