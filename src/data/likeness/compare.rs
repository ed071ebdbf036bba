//! How alike two sketches are, once one is shifted and stretched onto the other.
//!
//! What then remains is measured against the sketch's own detail, so that a pale field is judged
//! as strictly as a busy street. The limits were set on photographs of pets, land, blood cells and
//! faces, and on copies of them.

use std::array;
use std::ops::Range;

use super::sketch::{SIDE, Sketch};

/// The cells that have a neighbour on every side.
const INNER: Range<usize> = 1..SIDE - 1;
const INNER_CELLS: f32 = ((SIDE - 2) * (SIDE - 2)) as f32;

/// The most that the mean of a colour channel may differ.
const COLOUR_TOLERANCE: u8 = 16;
/// A picture whose mean slope is below this, in levels per cell, is too flat to be recognised.
const LEAST_DETAIL: f32 = 1.0;
/// Rounding and compression leave about this much, in levels, in any picture.
const NOISE: f32 = 0.5;
const ALIGNMENT_STEPS: usize = 4;
/// The most that alignment may shift or stretch, in cells.
const REACH: f32 = 1.5;
/// Alignment is exact only to within this many cells.
const SLACK: f32 = 0.3;

/// These three are mismatches, as shares of the detail. A pair that exceeds the first after one
/// step of alignment is not aligned any further.
const HOPELESS: f32 = 1.1;
const SIMILAR: f32 = 0.4;
const NEAR_IDENTICAL: f32 = 0.2;
/// In a copy no cell is off by more than this many levels, plus this share of the contrast there.
const CELL_TOLERANCE: f32 = 5.2;
const EDGE_TOLERANCE: f32 = 0.39;
/// Recompressing alone needs only this share of those tolerances.
const RECOMPRESSION: f32 = 0.2;
/// Any two plain shapes can be stretched onto each other. So a stretch beyond this many cells is
/// taken for a crop only if this share of the cells has detail.
const LEAST_CROP: f32 = 0.1;
const LEAST_COVER: f32 = 0.45;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resemblance {
    Distinct,
    /// Frames of one shot are similar, but now and then so are two unrelated pictures.
    Similar,
    /// The view has shifted, or something small has changed.
    NearIdentical,
    /// One could have been made from the other by resizing, recompressing and cropping.
    Copy,
}

type Grid = [[f32; SIDE]; SIDE];

/// The result does not depend on the order of `a` and `b`.
pub fn resemblance(a: &Sketch, b: &Sketch) -> Resemblance {
    if a.colour.iter().zip(b.colour).any(|(a, b)| a.abs_diff(b) > COLOUR_TOLERANCE) {
        return Resemblance::Distinct;
    }
    let mut pair = [&a.brightness, &b.brightness];
    pair.sort_unstable();
    let [fixed, moving] = pair.map(|cells| grid(|y, x| cells[y * SIDE + x].into()));
    let slopes = [
        inner(|y, x| (fixed[y][x + 1] - fixed[y][x - 1]) / 2.0),
        inner(|y, x| (fixed[y + 1][x] - fixed[y - 1][x]) / 2.0),
    ];
    let detail = slopes.iter().map(|slope| mean_product(slope, slope)).sum::<f32>().sqrt();
    if detail < LEAST_DETAIL {
        return Resemblance::Distinct;
    }
    // A change of exposure is no mismatch.
    let mismatch = |residual: &Grid| {
        let offset = mean_product(residual, &[[1.0; SIDE]; SIDE]);
        (mean_product(residual, residual) - offset * offset).max(0.0).sqrt() / (detail + NOISE)
    };

    let solvers = [0, 1].map(|axis| Solver::new(&slopes[axis], axis));
    let mut warps = [Warp::default(); 2];
    let mut residual = grid(|y, x| moving[y][x] - fixed[y][x]);
    for _ in 0..ALIGNMENT_STEPS {
        warps = [0, 1].map(|axis| solvers[axis].improve(warps[axis], &residual));
        residual = difference(&fixed, &moving, warps);
        if mismatch(&residual) > HOPELESS {
            return Resemblance::Distinct;
        }
    }
    // Interpolating so coarse a grid errs from cell to cell, which smoothing removes. A different
    // picture differs in whole regions, which it keeps.
    let residual = smoothed(&residual);
    // Resizing needs all of the tolerance, and so does a crop by half a cell.
    let moved = warps.iter().map(|warp| warp.stretch.abs()).fold(0.0, f32::max);
    let leeway = if a.size == b.size { (2.0 * moved).clamp(RECOMPRESSION, 1.0) } else { 1.0 };
    let is_plausible =
        is_crop(warps) && (moved < LEAST_CROP || cover(&slopes, detail) >= LEAST_COVER);
    match mismatch(&residual) {
        SIMILAR.. => Resemblance::Distinct,
        NEAR_IDENTICAL.. => Resemblance::Similar,
        _ if is_plausible && agrees_everywhere(&fixed, &residual, leeway) => Resemblance::Copy,
        _ => Resemblance::NearIdentical,
    }
}

/// Along one axis, in cells: how far the middle moves, and how much further the far edge does.
#[derive(Clone, Copy, Default)]
struct Warp {
    shift: f32,
    stretch: f32,
}

/// Where a cell lands: between cell `before` and the next.
struct Landing {
    before: usize,
    fraction: f32,
    /// This is 0 at the rim of either sketch, which the filter has treated differently, and
    /// otherwise 1.
    weight: f32,
}

impl Warp {
    fn landings(self) -> [Landing; SIDE] {
        array::from_fn(|cell| {
            let position = cell as f32 + self.shift + self.stretch * from_middle(cell);
            let before = (position as usize).min(SIDE - 2);
            let is_inside = (0.25..SIDE as f32 - 1.25).contains(&position) && INNER.contains(&cell);
            Landing { before, fraction: position - before as f32, weight: is_inside.into() }
        })
    }
}

/// Lucas and Kanade's least squares, for one axis.
struct Solver {
    /// How each cell changes with the shift, and with the stretch.
    by_shift: Grid,
    by_stretch: Grid,
    /// The upper triangle of the normal equations' matrix.
    normal: [f32; 3],
}

impl Solver {
    fn new(slope: &Grid, axis: usize) -> Self {
        // This keeps the equations solvable for stripes, which have no slope along one axis.
        const DAMPING: f32 = 0.01;
        let by_stretch = grid(|y, x| slope[y][x] * from_middle(if axis == 0 { x } else { y }));
        let normal = [
            mean_product(slope, slope) + DAMPING,
            mean_product(slope, &by_stretch),
            mean_product(&by_stretch, &by_stretch) + DAMPING,
        ];
        Self { by_shift: *slope, by_stretch, normal }
    }

    fn improve(&self, warp: Warp, residual: &Grid) -> Warp {
        let [a, b, c] = self.normal;
        let shift = mean_product(&self.by_shift, residual);
        let stretch = mean_product(&self.by_stretch, residual);
        let determinant = a * c - b * b;
        Warp {
            shift: (warp.shift - (c * shift - b * stretch) / determinant).clamp(-REACH, REACH),
            stretch: (warp.stretch - (a * stretch - b * shift) / determinant).clamp(-REACH, REACH),
        }
    }
}

/// Warps `moving`, and subtracts `fixed` from it.
fn difference(fixed: &Grid, moving: &Grid, warps: [Warp; 2]) -> Grid {
    let [across, down] = warps.map(Warp::landings);
    let blend = |a: f32, b: f32, fraction: f32| a + fraction * (b - a);
    let rows = grid(|y, x| {
        let Landing { before, fraction, .. } = down[y];
        blend(moving[before][x], moving[before + 1][x], fraction)
    });
    grid(|y, x| {
        let Landing { before, fraction, weight } = across[x];
        let warped = blend(rows[y][before], rows[y][before + 1], fraction);
        weight * down[y].weight * (warped - fixed[y][x])
    })
}

fn smoothed(cells: &Grid) -> Grid {
    let rows = inner(|y, x| cells[y][x - 1] + 2.0 * cells[y][x] + cells[y][x + 1]);
    inner(|y, x| (rows[y - 1][x] + 2.0 * rows[y][x] + rows[y + 1][x]) / 16.0)
}

/// Whether one picture lies within the other.
fn is_crop(warps: [Warp; 2]) -> bool {
    let is_within = |sign: f32| warps.iter().all(|w| sign * w.stretch + SLACK >= w.shift.abs());
    is_within(1.0) || is_within(-1.0)
}

/// The share of the cells whose slope is at least a quarter of the picture's `detail`.
fn cover([across, down]: &[Grid; 2], detail: f32) -> f32 {
    let slopes = across.as_flattened().iter().zip(down.as_flattened());
    slopes.filter(|(x, y)| x.hypot(**y) >= detail / 4.0).count() as f32 / INNER_CELLS
}

/// A fixed camera's frames differ in few cells, which a mean over all of them would hide.
fn agrees_everywhere(fixed: &Grid, residual: &Grid, leeway: f32) -> bool {
    let excess = inner(|y, x| {
        let around = [fixed[y - 1][x], fixed[y + 1][x], fixed[y][x - 1], fixed[y][x + 1]];
        let contrast = around.iter().map(|other| (other - fixed[y][x]).abs()).fold(0.0, f32::max);
        residual[y][x].abs() - leeway * (CELL_TOLERANCE + EDGE_TOLERANCE * contrast)
    });
    excess.as_flattened().iter().all(|&excess| excess <= 0.0)
}

/// Runs from -1 at the first cell to 1 at the last.
fn from_middle(cell: usize) -> f32 {
    cell as f32 * (2.0 / (SIDE - 1) as f32) - 1.0
}

fn grid(cell: impl Fn(usize, usize) -> f32) -> Grid {
    filled(0..SIDE, cell)
}

/// Fills the inner cells, and leaves the rim at 0.
fn inner(cell: impl Fn(usize, usize) -> f32) -> Grid {
    filled(INNER, cell)
}

#[inline(always)]
fn filled(span: Range<usize>, cell: impl Fn(usize, usize) -> f32) -> Grid {
    let mut grid = [[0.0; SIDE]; SIDE];
    for y in span.clone() {
        for x in span.clone() {
            grid[y][x] = cell(y, x);
        }
    }
    grid
}

/// The mean is over the inner cells. The columns are summed side by side, which vectorises.
fn mean_product(a: &Grid, b: &Grid) -> f32 {
    let mut sums = [0.0; SIDE];
    for y in INNER {
        for x in 0..SIDE {
            sums[x] += a[y][x] * b[y][x];
        }
    }
    sums.iter().sum::<f32>() / INNER_CELLS
}
