//! The transforms of Winograd's F(4, 3), along one axis, at the points 0, ±1, ±2 and infinity.

use pulp::Simd;

use super::lanes::Lanes;

/// The results along one side of a tile.
pub const SIDE: usize = 4;
/// The products that make a tile.
pub const POINTS: usize = 36;

type One<S> = Lanes<S, 1>;

#[inline(always)]
pub fn input<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 6] {
    let (even, odd) = (c.scale_add(-4.0, e), b.scale_add(-4.0, d));
    let (far_even, far_odd) = (e - c, d - b);
    [
        (a - c).scale_add(4.0, far_even),
        even + odd,
        even - odd,
        far_odd.scale_add(2.0, far_even),
        far_odd.scale_add(-2.0, far_even),
        far_odd.scale_add(-4.0, f - d),
    ]
}

#[inline(always)]
pub fn filter<S: Simd>([a, b, c]: [One<S>; 3]) -> [One<S>; 6] {
    let (near, far) = ((a + c) * (-1.0 / 6.0), c.scale_add(4.0, a) * (1.0 / 24.0));
    [
        a * 0.25,
        b.scale_add(-1.0 / 6.0, near),
        b.scale_add(1.0 / 6.0, near),
        b.scale_add(1.0 / 12.0, far),
        b.scale_add(-1.0 / 12.0, far),
        c,
    ]
}

#[inline(always)]
pub fn output<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 4] {
    let (even, odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
    [
        a + even + far_even,
        far_odd.scale_add(2.0, odd),
        far_even.scale_add(4.0, even),
        far_odd.scale_add(8.0, odd) + f,
    ]
}

#[inline(always)]
pub fn output_transposed<S: Simd>([a, b, c, d]: [One<S>; 4]) -> [One<S>; 6] {
    let (even, odd, far_even, far_odd) = (a + c, b + d, c.scale_add(4.0, a), d.scale_add(4.0, b));
    [
        a,
        even + odd,
        even - odd,
        far_odd.scale_add(2.0, far_even),
        far_odd.scale_add(-2.0, far_even),
        d,
    ]
}

#[inline(always)]
pub fn filter_transposed<S: Simd>([a, b, c, d, e, f]: [One<S>; 6]) -> [One<S>; 3] {
    let (even, far_even) = ((b + c) * (-1.0 / 6.0), d + e);
    [
        a.scale_add(0.25, far_even.scale_add(1.0 / 24.0, even)),
        (d - e).scale_add(1.0 / 12.0, (c - b) * (1.0 / 6.0)),
        far_even.scale_add(1.0 / 6.0, even) + f,
    ]
}

/// Reads a square through `load`, applies a transform along its rows and then its columns, and
/// hands each result to `store`.
#[inline(always)]
pub fn both_axes<S: Simd, const FROM: usize, const TO: usize>(
    transform: impl Fn([One<S>; FROM]) -> [One<S>; TO],
    load: impl Fn(usize, usize) -> One<S>,
    mut store: impl FnMut(usize, usize, One<S>),
) {
    let any = load(0, 0);
    let mut half = [[any; TO]; FROM];
    for (y, half) in half.iter_mut().enumerate() {
        let mut row = [any; FROM];
        for (x, value) in row.iter_mut().enumerate() {
            *value = load(y, x);
        }
        *half = transform(row);
    }
    for x in 0..TO {
        let mut column = [any; FROM];
        for (value, half) in column.iter_mut().zip(&half) {
            *value = half[x];
        }
        for (y, value) in transform(column).into_iter().enumerate() {
            store(y, x, value);
        }
    }
}

/// Calls [`both_axes`] with closures that inherit the instruction set.
macro_rules! square {
    ($transform:path, |$y:ident, $x:ident| $load:expr, |$v:ident, $u:ident, $value:ident| $store:expr) => {
        $crate::kernels::cpu::transforms::both_axes(
            #[inline(always)]
            |line| $transform(line),
            #[inline(always)]
            |$y, $x| $load,
            #[inline(always)]
            |$v, $u, $value| $store,
        )
    };
}

pub(super) use square;
