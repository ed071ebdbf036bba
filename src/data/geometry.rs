//! Where a sample's pixels come from. One matrix moves both the pixels and the points.
//!
//! Pixel (column j, row i) covers the square from (j, i) to (j + 1, i + 1). A sample's own
//! coordinates run from -1 at its left and top edges to 1 at its right and bottom edges.

use std::ops::Mul;

use serde::{Deserialize, Serialize};

use crate::size::Size;

/// The geometry of one sample: which part of its image it shows, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// Maps the sample's coordinates to the pixels of the upright image.
    pub(super) matrix: Matrix,
    /// The points that trade places, because the view is mirrored.
    pub(super) swaps: Vec<[usize; 2]>,
}

impl View {
    /// The view that shows all of an image.
    pub fn whole(source: Size) -> View {
        View::of(Rect::covering(source))
    }

    pub(super) fn of(window: Rect) -> View {
        View { matrix: Matrix::onto(window), swaps: Vec::new() }
    }

    /// Maps the image's pixels to the sample's coordinates.
    pub fn to_output(&self, source: [f32; 2]) -> [f32; 2] {
        let output = self.matrix.inverse().apply(source.map(f64::from));
        output.map(|value| value as f32)
    }

    /// Maps the sample's coordinates to the image's pixels.
    pub fn to_source(&self, output: [f32; 2]) -> [f32; 2] {
        let source = self.matrix.apply(output.map(f64::from));
        source.map(|value| value as f32)
    }

    /// An image's points as the sample's targets. A point that the view leaves out is `None`.
    pub fn place(&self, points: &[Option<[f32; 2]>]) -> Vec<Option<[f32; 2]>> {
        // A point on the image's very edge must survive rounding.
        let is_inside = |point: &[f32; 2]| point.iter().all(|value| value.abs() <= 1.000_001);
        let mut placed: Vec<_> = points
            .iter()
            .map(|point| point.map(|point| self.to_output(point)).filter(is_inside))
            .collect();
        for &[left, right] in &self.swaps {
            if left.max(right) < placed.len() {
                placed.swap(left, right);
            }
        }
        placed
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn covering(size: Size) -> Rect {
        Rect { x: 0.0, y: 0.0, width: size.width as f64, height: size.height as f64 }
    }
}

/// A homography, acting on columns (x, y, 1). `a * b` applies `b` first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Matrix(pub [[f64; 3]; 3]);

impl Matrix {
    pub const IDENTITY: Matrix = Matrix::stretch([1.0, 1.0], [0.0, 0.0]);

    /// Scales each axis, then shifts.
    pub const fn stretch(scale: [f64; 2], shift: [f64; 2]) -> Matrix {
        Matrix([[scale[0], 0.0, shift[0]], [0.0, scale[1], shift[1]], [0.0, 0.0, 1.0]])
    }

    /// Sends the square from -1 to 1 onto `rect`.
    pub fn onto(rect: Rect) -> Matrix {
        let half = [rect.width / 2.0, rect.height / 2.0];
        Matrix::stretch(half, [rect.x + half[0], rect.y + half[1]])
    }

    /// Sends `from` onto `to`.
    pub fn between(from: Rect, to: Rect) -> Matrix {
        Matrix::onto(to) * Matrix::onto(from).inverse()
    }

    /// Sends the square from -1 to 1 onto the quadrilateral whose corners are, in order, the
    /// top left, bottom left, top right and bottom right.
    pub fn onto_corners(corners: [[f64; 2]; 4]) -> Matrix {
        let square = [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]];
        Matrix::from_basis(corners) * Matrix::from_basis(square).inverse()
    }

    /// Sends the three unit vectors and their sum to the four points.
    fn from_basis([a, b, c, [x, y]]: [[f64; 2]; 4]) -> Matrix {
        let columns = Matrix([[a[0], b[0], c[0]], [a[1], b[1], c[1]], [1.0; 3]]);
        let weights = columns.inverse().project([x, y]);
        Matrix(columns.0.map(|row| [0, 1, 2].map(|column| row[column] * weights[column])))
    }

    pub fn apply(&self, point: [f64; 2]) -> [f64; 2] {
        let [x, y, w] = self.project(point);
        [x / w, y / w]
    }

    /// The image of `(x, y, 1)` before the perspective division.
    pub fn project(&self, [x, y]: [f64; 2]) -> [f64; 3] {
        self.0.map(|row| row[0] * x + row[1] * y + row[2])
    }

    pub fn inverse(&self) -> Matrix {
        let cofactor = |row: usize, column: usize| {
            let at = |down: usize, right: usize| self.0[(row + down) % 3][(column + right) % 3];
            at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
        };
        let determinant: f64 = (0..3).map(|k| self.0[0][k] * cofactor(0, k)).sum();
        Matrix([0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(column, row) / determinant)))
    }

    /// Where the square from -1 to 1 lands, if that is an upright rectangle, and whether it is
    /// mirrored left to right.
    pub fn as_window(&self) -> Option<(Rect, bool)> {
        let Matrix([[half_width, 0.0, x], [0.0, half_height, y], [0.0, 0.0, w]]) = *self else {
            return None;
        };
        let [half_width, half_height, x, y] = [half_width, half_height, x, y].map(|v| v / w);
        let window = Rect {
            x: x - half_width.abs(),
            y: y - half_height,
            width: 2.0 * half_width.abs(),
            height: 2.0 * half_height,
        };
        (half_height > 0.0).then_some((window, half_width < 0.0))
    }
}

impl Mul for Matrix {
    type Output = Matrix;

    fn mul(self, first: Matrix) -> Matrix {
        let entry = |row: [f64; 3], column| (0..3).map(|k| row[k] * first.0[k][column]).sum();
        Matrix(self.0.map(|row| [0, 1, 2].map(|column| entry(row, column))))
    }
}
