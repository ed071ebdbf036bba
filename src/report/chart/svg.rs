//! Plots that stretch to any width. The marks are SVG, and the words around them are HTML, so
//! that they keep their size on a phone.

use maud::{Markup, Render, html};

use super::axis::Axis;
use super::plane::{Plane, Point};

/// The side of the SVG's own square.
const EXTENT: f64 = 1000.0;
const TICKS: usize = 5;
/// A scatter shows an even sample of at most this many points.
const MOST_DOTS: usize = 2000;

pub struct Plot {
    title: String,
    x_label: String,
    y_label: String,
    plane: Plane,
    /// The names of the series, which take the stylesheet's colours in turn.
    legend: Vec<String>,
    drawn: Vec<Markup>,
    written: Vec<Markup>,
}

impl Plot {
    /// `x` and `y` are each a label and an axis.
    pub fn new(title: &str, x: (&str, Axis), y: (&str, Axis)) -> Self {
        Self {
            title: title.into(),
            x_label: x.0.into(),
            y_label: y.0.into(),
            plane: Plane { x: x.1, y: y.1 },
            legend: vec![],
            drawn: vec![],
            written: vec![],
        }
    }

    pub fn line(mut self, name: &str, points: &[Point]) -> Self {
        let class = self.next_series(name);
        self.drawn(|plot| html! { path.line.(class) d=(plot.path(points)) {} })
    }

    /// A line with a dot at each point.
    pub fn dotted_line(self, name: &str, points: &[Point]) -> Self {
        let class = series_class(self.legend.len());
        (self.line(name, points)).drawn(|plot| html! { path.dot.(class) d=(plot.dots(points)) {} })
    }

    pub fn scatter(self, points: &[Point]) -> Self {
        let stride = points.len().div_ceil(MOST_DOTS).max(1);
        // A path for each, so that a crowd of faint dots looks dense.
        self.drawn(|plot| {
            let dots = points.iter().step_by(stride).map(|&point| plot.dots(&[point]));
            html! { g.scatter { @for dot in dots { path d=(dot) {} } } }
        })
    }

    /// Bars of `width`, from the left end and the height of each.
    pub fn bars(self, width: f64, bars: &[Point]) -> Self {
        let outline = |&(x, y): &Point| [(x, 0.0), (x, y), (x + width, y), (x + width, 0.0)];
        self.drawn(|plot| html! { @for bar in bars { path.bar d=(plot.path(&outline(bar))) {} } })
    }

    /// A line to judge the marks by.
    pub fn guide(self, from: Point, to: Point) -> Self {
        self.drawn(|plot| html! { path.guide d=(plot.path(&[from, to])) {} })
    }

    /// Names the part of the plot from `start` to `end`.
    pub fn band(self, name: &str, start: f64, end: f64) -> Self {
        let [start, end] = [start, end].map(|x| 100.0 * self.plane.x.place(x).unwrap_or(0.0));
        let style = format!("left:{start:.1}%;width:{:.1}%", end - start);
        self.written(html! { span.band style=(style) { (name) } })
    }

    /// Draws a named line up the plot at `x`.
    pub fn flag(self, name: &str, x: f64) -> Self {
        let style = format!("left:{:.1}%", 100.0 * self.plane.x.place(x).unwrap_or(0.0));
        self.written(html! { span.flag style=(style) { span { (name) } } })
    }

    /// Adds SVG, for which [`Self::path`] gives coordinates.
    pub fn drawn(mut self, draw: impl FnOnce(&Self) -> Markup) -> Self {
        self.drawn.push(draw(&self));
        self
    }

    /// Adds HTML, to be placed in percent of the plotted area.
    pub fn written(mut self, markup: Markup) -> Self {
        self.written.push(markup);
        self
    }

    pub fn path(&self, points: &[Point]) -> String {
        let places: Vec<_> = self.places(points).collect();
        if places.is_empty() { String::new() } else { format!("M{}", places.join(" ")) }
    }

    /// Lines of no length, which their round caps turn into dots.
    fn dots(&self, points: &[Point]) -> String {
        self.places(points).map(|place| format!("M{place}h.01")).collect()
    }

    fn places(&self, points: &[Point]) -> impl Iterator<Item = String> {
        let places = self.plane.line(points).into_iter();
        places.map(|(x, y)| format!("{:.0},{:.0}", EXTENT * x, EXTENT * (1.0 - y)))
    }

    fn next_series(&mut self, name: &str) -> String {
        self.legend.push(name.to_owned());
        series_class(self.legend.len() - 1)
    }
}

fn series_class(index: usize) -> String {
    format!("series-{index}")
}

impl Render for Plot {
    fn render(&self) -> Markup {
        let Self { x_label, y_label, plane, .. } = self;
        let x_ticks = plane.x.ticks(TICKS);
        let y_ticks = plane.y.ticks(TICKS);
        let rules = y_ticks.iter().map(|tick| EXTENT * (1.0 - tick.position));
        let grid: String = rules.map(|y| format!("M0,{y:.0}H{EXTENT}")).collect();
        let at = |side: &str, position: f64| format!("{side}:{:.1}%", 100.0 * position);
        html! {
            figure.plot {
                figcaption {
                    h3 { (self.title) }
                    @if self.legend.len() > 1 {
                        @for (index, name) in self.legend.iter().enumerate() {
                            span.key.(series_class(index)) { (name) }
                        }
                    }
                }
                .y-label { (y_label) }
                .area role="img" aria-label={ (self.title) ": " (y_label) " against " (x_label) } {
                    svg viewBox={ "0 0 " (EXTENT) " " (EXTENT) } preserveAspectRatio="none" {
                        path.grid d=(grid) {}
                        @for markup in &self.drawn { (markup) }
                    }
                    @for tick in &x_ticks {
                        span.x style=(at("left", tick.position)) { (tick.label) }
                    }
                    @for tick in &y_ticks {
                        span.y style=(at("bottom", tick.position)) { (tick.label) }
                    }
                    @for markup in &self.written { (markup) }
                }
                .x-label { (x_label) }
            }
        }
    }
}
