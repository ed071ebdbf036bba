//! A line chart as data, which `text` and `picture` draw.

use super::axis::Axis;
use super::plane::{Plane, Point};

/// Points that are not finite, or that a logarithmic axis cannot show, are left out.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub log_x: bool,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
}

/// A line through `points`, in their order.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
}

/// One point to draw attention to. The legend shows its name and nothing else.
#[derive(Clone, Debug)]
pub struct Mark {
    pub name: String,
    pub point: Point,
}

impl Chart {
    /// Axes that reach every point and mark.
    pub(super) fn plane(&self) -> Plane {
        let lines = self.series.iter().flat_map(|series| &series.points);
        let points = lines.chain(self.marks.iter().map(|mark| &mark.point));
        Plane {
            x: Axis::around(points.clone().map(|point| point.0), self.log_x),
            y: Axis::around(points.map(|point| point.1), false),
        }
    }
}
