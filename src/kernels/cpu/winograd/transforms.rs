//! The transforms of Winograd's F(4, 3), along one axis, at the points 0, ±1, ±2 and infinity. With
//! a filter `g` and a tile `d`, the results are `Aᵀ ((G g) ⊙ (Bᵀ d))`.

use pulp::Simd;

use crate::kernels::cpu::isa::Isa;
use crate::kernels::cpu::lanes::Lanes;
use crate::kernels::cpu::planes::{PLANE, Row};
use crate::kernels::cpu::window::Square;

/// The results along one side of a tile.
pub const SIDE: usize = 4;
/// The products that make a tile.
pub const POINTS: usize = 36;

type One<S> = Lanes<S, 1>;

pub trait Transform<const FROM: usize, const TO: usize> {
    fn apply<S: Simd>(line: [One<S>; FROM]) -> [One<S>; TO];

    /// Transforms a square of rows along both of its axes.
    #[inline(always)]
    fn square<I: Isa>(isa: I, from: Square<&[Row<I::Element>]>, to: Square<&mut [Row<f32>]>) {
        assert!(
            (FROM - 1) * (from.down + from.across) < from.rows.len()
                && (TO - 1) * (to.down + to.across) < to.rows.len()
        );
        let zero = isa.splat(0.0);
        for part in 0..PLANE / I::Simd::F32_LANES {
            let mut half = [[zero; TO]; FROM];
            for (y, half) in half.iter_mut().enumerate() {
                let mut line = [zero; FROM];
                for (x, value) in line.iter_mut().enumerate() {
                    // SAFETY: the furthest corner is asserted above.
                    let row = unsafe { from.rows.get_unchecked(y * from.down + x * from.across) };
                    *value = isa.load(row, part);
                }
                *half = Self::apply(line);
            }
            for x in 0..TO {
                let mut line = [zero; FROM];
                for (value, half) in line.iter_mut().zip(&half) {
                    *value = half[x];
                }
                for (y, value) in Self::apply(line).iter().enumerate() {
                    // SAFETY: as above.
                    let row = unsafe { to.rows.get_unchecked_mut(y * to.down + x * to.across) };
                    isa.float().store(*value, row, part);
                }
            }
        }
    }
}

/// The 6 x 6 points of one tile, which lie `pitch` rows apart.
#[inline(always)]
pub fn points<R>(rows: R, pitch: usize) -> Square<R> {
    Square { rows, down: 6 * pitch, across: pitch }
}

/// Bᵀ, which transforms a tile of the input.
pub struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn apply<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 6] {
        let even = c.scale_add(-4.0, e);
        let odd = b.scale_add(-4.0, d);
        let far_even = e - c;
        let far_odd = d - b;
        [
            (a - c).scale_add(4.0, far_even),
            even + odd,
            even - odd,
            far_odd.scale_add(2.0, far_even),
            far_odd.scale_add(-2.0, far_even),
            far_odd.scale_add(-4.0, f - d),
        ]
    }
}

/// G, which transforms a filter.
pub struct Weights;

impl Transform<3, 6> for Weights {
    #[inline(always)]
    fn apply<S: Simd>([a, b, c]: [One<S>; 3]) -> [One<S>; 6] {
        let near = (a + c) * (-1.0 / 6.0);
        let far = c.scale_add(4.0, a) * (1.0 / 24.0);
        [
            a * 0.25,
            b.scale_add(-1.0 / 6.0, near),
            b.scale_add(1.0 / 6.0, near),
            b.scale_add(1.0 / 12.0, far),
            b.scale_add(-1.0 / 12.0, far),
            c,
        ]
    }
}

/// Aᵀ, which takes the products to the results.
pub struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn apply<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 4] {
        let even = b + c;
        let odd = b - c;
        let far_even = d + e;
        let far_odd = d - e;
        [
            a + even + far_even,
            far_odd.scale_add(2.0, odd),
            far_even.scale_add(4.0, even),
            far_odd.scale_add(8.0, odd) + f,
        ]
    }
}

/// A, which transforms the results' gradient.
pub struct OutputTransposed;

impl Transform<4, 6> for OutputTransposed {
    #[inline(always)]
    fn apply<S: Simd>([a, b, c, d]: [One<S>; 4]) -> [One<S>; 6] {
        let even = a + c;
        let odd = b + d;
        let far_even = c.scale_add(4.0, a);
        let far_odd = d.scale_add(4.0, b);
        [
            a,
            even + odd,
            even - odd,
            far_odd.scale_add(2.0, far_even),
            far_odd.scale_add(-2.0, far_even),
            d,
        ]
    }
}

/// Gᵀ, which takes the products to a filter's gradient.
pub struct WeightsTransposed;

impl Transform<6, 3> for WeightsTransposed {
    #[inline(always)]
    fn apply<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 3] {
        let even = (b + c) * (-1.0 / 6.0);
        let far_even = d + e;
        [
            a.scale_add(0.25, far_even.scale_add(1.0 / 24.0, even)),
            (d - e).scale_add(1.0 / 12.0, (c - b) * (1.0 / 6.0)),
            far_even.scale_add(1.0 / 6.0, even) + f,
        ]
    }
}
