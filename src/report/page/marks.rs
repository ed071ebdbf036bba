//! Points drawn over a picture, with their names. All coordinates are the file's pixels.

use maud::{Markup, html};

use crate::data::Size;
use crate::format::{chance, number};
use crate::report::chart::Point;
use crate::report::grid::opacity;
use crate::task::Prediction;

/// With more points than this, the dots are smaller.
const CROWD: usize = 10;
/// With more points than this, only the `WORST_NAMED` have their names written out. The others
/// tell theirs when they are pointed at.
const MOST_NAMED: usize = 16;
const WORST_NAMED: usize = 6;
/// The height of a line of names, as a share of the picture's longer side.
const LINE: f32 = 0.055;
/// The width of a wide letter, in lines.
const LETTER: f32 = 0.52;

/// One predicted point beside its target, which a hidden point lacks.
pub struct Mark<'a> {
    pub name: &'a str,
    pub confidence: Option<f32>,
    target: Option<[f32; 2]>,
    predicted: [f32; 2],
}

impl<'a> Mark<'a> {
    /// Empty unless the task is one of points.
    pub fn all(targets: &[Option<[f32; 2]>], prediction: &'a Prediction) -> Vec<Self> {
        let Prediction::Points { points, names, confidences } = prediction else { return vec![] };
        let mark = |(index, (name, &target)): (usize, (&'a String, &_))| Self {
            name,
            confidence: confidences.get(index).copied(),
            target,
            predicted: points[index],
        };
        names.iter().zip(targets).enumerate().map(mark).collect()
    }

    /// The way from the target to the prediction.
    pub fn offset(&self) -> Option<Point> {
        let [x, y] = self.target?;
        Some(((self.predicted[0] - x).into(), (self.predicted[1] - y).into()))
    }

    pub fn distance(&self) -> Option<f64> {
        self.offset().map(|(x, y)| x.hypot(y))
    }

    /// Where the point's name leads to.
    fn place(&self) -> [f32; 2] {
        self.target.unwrap_or(self.predicted)
    }

    fn description(&self) -> String {
        let error = match self.distance() {
            Some(distance) => format!("off by {} pixels", number(distance)),
            None => "not labelled".into(),
        };
        let confidence = self.confidence.map(|it| format!(", confidence {}", chance(it.into())));
        format!("{}: {error}{}", self.name, confidence.unwrap_or_default())
    }

    /// A line ties the prediction to its target.
    fn draw(&self) -> Markup {
        let [x, y] = self.predicted;
        let faded = self.confidence.map(|it| format!("{:.2}", opacity(it)));
        html! {
            g.point {
                title { (self.description()) }
                @if let Some([from_x, from_y]) = self.target {
                    path.tie d=(format!("M{from_x:.1},{from_y:.1}L{x:.1},{y:.1}")) {}
                    g.target { (dot([from_x, from_y])) }
                }
                g.prediction opacity=[faded] { (dot(self.predicted)) }
            }
        }
    }
}

fn dot([x, y]: [f32; 2]) -> Markup {
    let path = format!("M{x:.1},{y:.1}h.01");
    html! { path.outline d=(path) {} path d=(path) {} }
}

pub fn overlay(marks: &[Mark], size: Size) -> Markup {
    html! {
        @if marks.len() > 1 { (names(marks, size)) }
        @if !marks.is_empty() {
            g.points.crowded[marks.len() > CROWD] { @for mark in marks { (mark.draw()) } }
        }
    }
}

/// The names stand in a column on each side of the points, since names right beside their dots
/// would cover each other on a small animal.
fn names(marks: &[Mark], size: Size) -> Markup {
    let mut named: Vec<_> = marks.iter().collect();
    if named.len() > MOST_NAMED {
        let distance = |mark: &Mark| mark.distance().unwrap_or(0.0);
        named.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        named.truncate(WORST_NAMED);
    }
    named.sort_by(|a, b| a.place()[0].total_cmp(&b.place()[0]));
    let width = size.width as f32;
    let line = LINE * size.width.max(size.height) as f32;
    let (left, right) = named.split_at(named.len() / 2);
    let room = |side: &[&Mark]| {
        LETTER * line * side.iter().map(|mark| mark.name.chars().count()).max().unwrap_or(0) as f32
    };
    let left_edge = (named[0].place()[0] - line).max(room(left));
    let right_edge = (named[named.len() - 1].place()[0] + line).min(width - room(right));
    // Near the picture's edge both columns would be pushed onto one spot, so they become one.
    let columns = match left_edge < right_edge {
        true => vec![(left, left_edge, "end"), (right, right_edge, "start")],
        false if named[0].place()[0] < width / 2.0 => {
            let edge = named[named.len() - 1].place()[0] + line;
            vec![(&named[..], edge.min(width - room(&named)).max(0.0), "start")]
        }
        false => {
            let edge = named[0].place()[0] - line;
            vec![(&named[..], edge.max(room(&named)).min(width), "end")]
        }
    };
    html! {
        g.names style=(format!("--line:{line:.2}px")) {
            @for (side, x, anchor) in columns {
                @for (mark, y) in stacked(side, line, size.height as f32) {
                    @let [to_x, to_y] = mark.place();
                    path d=(format!("M{x:.1},{y:.1}L{to_x:.1},{to_y:.1}")) {}
                    text x=(format!("{x:.1}")) y=(format!("{y:.1}")) text-anchor=(anchor) {
                        (mark.name)
                    }
                }
            }
        }
    }
}

/// Each mark with the height of its name: near its own, but a `line` from the next name and within
/// the picture's `height`.
fn stacked<'a>(marks: &[&'a Mark<'a>], line: f32, height: f32) -> Vec<(&'a Mark<'a>, f32)> {
    let mut rows: Vec<_> = marks.iter().map(|&mark| (mark, mark.place()[1])).collect();
    rows.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut least = line / 2.0;
    for (_, y) in &mut rows {
        *y = y.max(least);
        least = *y + line;
    }
    let mut most = height - line / 2.0;
    for (_, y) in rows.iter_mut().rev() {
        *y = y.min(most);
        most = *y - line;
    }
    rows
}
