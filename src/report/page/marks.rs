//! Points drawn over a picture, with their names. All coordinates are the file's pixels.

use maud::{Markup, html};

use super::photo::Window;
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
/// A close-up is this many times as wide as the points reach, which leaves room for their names.
const MARGIN: f32 = 2.6;
/// A close-up enlarges a picture by no more than this.
const MOST_ZOOM: f32 = 3.0;
/// The height of a line of names, as a share of the window's longer side.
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

/// The part of a picture to show: a square around the points where they are a small part of it,
/// as an animal is of its arena. That may reach past the picture's edge.
pub fn window(marks: &[Mark], size: Size) -> Window {
    let whole = Window::whole(size);
    if marks.len() < 2 {
        return whole;
    }
    let [left, right] = reach(marks, 0);
    let [top, bottom] = reach(marks, 1);
    let side = MARGIN * (right - left).max(bottom - top);
    let side = side.max(whole.width.max(whole.height) / MOST_ZOOM);
    if side >= whole.width.min(whole.height) {
        return whole;
    }
    let start = |low: f32, high: f32| (low + high - side) / 2.0;
    Window { left: start(left, right), top: start(top, bottom), width: side, height: side }
}

/// The least and the greatest coordinate of all dots along `axis`.
fn reach(marks: &[Mark], axis: usize) -> [f32; 2] {
    let dots = marks.iter().flat_map(|mark| [mark.place()[axis], mark.predicted[axis]]);
    dots.fold([f32::INFINITY, f32::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)])
}

pub fn overlay(marks: &[Mark], window: Window) -> Markup {
    html! {
        @if marks.len() > 1 { (names(marks, window)) }
        @if !marks.is_empty() {
            g.points.crowded[marks.len() > CROWD] { @for mark in marks { (mark.draw()) } }
        }
    }
}

/// The names stand in a column on each side of the points, since names right beside their dots
/// would cover each other on a small animal.
fn names(marks: &[Mark], window: Window) -> Markup {
    let mut named: Vec<_> = marks.iter().collect();
    if named.len() > MOST_NAMED {
        let distance = |mark: &Mark| mark.distance().unwrap_or(0.0);
        named.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        named.truncate(WORST_NAMED);
    }
    let line = LINE * window.width.max(window.height);
    let letters = named.iter().map(|mark| mark.name.chars().count()).max().unwrap_or(0);
    let needed = (LETTER * line * letters as f32).min(window.width);
    let [least, most] = reach(marks, 0);
    let left_room = (least - line / 2.0 - window.left).min(window.width);
    let right_room = (window.left + window.width - most - line / 2.0).min(window.width);
    // Where only one side has room, it takes all the names. Where neither has, the wider does, and
    // they then cover some of the points.
    let is_left = |mark: &&Mark| match left_room.min(right_room) >= needed {
        true => mark.place()[0] < least.midpoint(most),
        false => left_room > right_room,
    };
    let (left, right): (Vec<_>, Vec<_>) = named.into_iter().partition(is_left);
    let columns = [
        (left, window.left + left_room.max(needed), "end"),
        (right, window.left + window.width - right_room.max(needed), "start"),
    ];
    html! {
        g.names style=(format!("--line:{line:.2}px")) {
            @for (side, x, anchor) in columns {
                @for (mark, y) in stacked(&side, line, window) {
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
/// the `window`.
fn stacked<'a>(marks: &[&'a Mark<'a>], line: f32, window: Window) -> Vec<(&'a Mark<'a>, f32)> {
    let mut rows: Vec<_> = marks.iter().map(|&mark| (mark, mark.place()[1])).collect();
    rows.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut least = window.top + line / 2.0;
    for (_, y) in &mut rows {
        *y = y.max(least);
        least = *y + line;
    }
    let mut most = window.top + window.height - line / 2.0;
    for (_, y) in rows.iter_mut().rev() {
        *y = y.min(most);
        most = *y - line;
    }
    rows
}
