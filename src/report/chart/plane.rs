//! Where the points of a chart fall.

use super::axis::Axis;

pub type Point = (f64, f64);

/// Places run from (0, 0) at the lower left to (1, 1).
pub struct Plane {
    pub x: Axis,
    pub y: Axis,
}

impl Plane {
    /// `None` for a point that is not finite, or that a logarithmic axis cannot show.
    pub fn place(&self, (x, y): Point) -> Option<Point> {
        self.x.place(x).zip(self.y.place(y))
    }

    /// The places of those `points` that have one.
    pub fn line(&self, points: &[Point]) -> Vec<Point> {
        points.iter().filter_map(|&point| self.place(point)).collect()
    }
}
