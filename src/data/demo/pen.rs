//! The few shapes that everything in the demo is made of.

use tiny_skia::{
    Color, FillRule, GradientStop, LineCap, LineJoin, LinearGradient, Paint, Path, PathBuilder,
    Pixmap, Rect, SpreadMode, Stroke, Transform,
};

pub type Point = (f32, f32);

/// Draws in coordinates from -1 to 1, with y pointing down.
pub struct Pen<'a> {
    pub pixmap: &'a mut Pixmap,
    /// Maps those coordinates to pixels.
    pub transform: Transform,
    /// Whether shapes get a dark edge, which sets them off from any backdrop.
    pub outlined: bool,
}

impl Pen<'_> {
    /// This pen, with `transform` applied to shapes first.
    pub fn moved(&mut self, transform: Transform) -> Pen<'_> {
        Pen {
            pixmap: self.pixmap,
            transform: self.transform.pre_concat(transform),
            outlined: self.outlined,
        }
    }

    pub fn ellipse(&mut self, (x, y): Point, (a, b): Point, colour: Color) {
        let bounds = Rect::from_ltrb(x - a, y - b, x + a, y + b);
        self.fill(bounds.and_then(PathBuilder::from_oval), colour);
    }

    pub fn circle(&mut self, centre: Point, radius: f32, colour: Color) {
        self.ellipse(centre, (radius, radius), colour);
    }

    pub fn polygon(&mut self, corners: &[Point], colour: Color) {
        let mut path = through(corners);
        path.close();
        self.fill(path.finish(), colour);
    }

    /// A polygon with its corners rounded off. A corner that is given twice stays sharp.
    pub fn blob(&mut self, corners: &[Point], colour: Color) {
        let between = |i: usize| {
            let a = corners[i % corners.len()];
            let b = corners[(i + 1) % corners.len()];
            (a.0.midpoint(b.0), a.1.midpoint(b.1))
        };
        let mut path = through(&[between(corners.len() - 1)]);
        for (i, &(x, y)) in corners.iter().enumerate() {
            let end = between(i);
            path.quad_to(x, y, end.0, end.1);
        }
        path.close();
        self.fill(path.finish(), colour);
    }

    pub fn line(&mut self, points: &[Point], width: f32, colour: Color) {
        if let Some(path) = through(points).finish() {
            self.stroke(&path, width, colour);
        }
    }

    /// Covers everything with a gradient.
    pub fn wash(&mut self, top: Color, bottom: Color) {
        let stops = vec![GradientStop::new(0.0, top), GradientStop::new(1.0, bottom)];
        let from = (0.0, -1.0).into();
        let to = (0.0, 0.6).into();
        let shader = LinearGradient::new(from, to, stops, SpreadMode::Pad, Transform::identity());
        if let Some((shader, all)) = shader.zip(Rect::from_ltrb(-1.0, -1.0, 1.0, 1.0)) {
            self.pixmap.fill_rect(all, &Paint { shader, ..Paint::default() }, self.transform, None);
        }
    }

    fn fill(&mut self, path: Option<Path>, colour: Color) {
        let Some(path) = path else { return };
        self.pixmap.fill_path(&path, &paint(colour), FillRule::Winding, self.transform, None);
        if self.outlined {
            self.stroke(&path, 0.035, ink());
        }
    }

    fn stroke(&mut self, path: &Path, width: f32, colour: Color) {
        let stroke = Stroke {
            width,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Stroke::default()
        };
        self.pixmap.stroke_path(path, &paint(colour), &stroke, self.transform, None);
    }
}

fn through(points: &[Point]) -> PathBuilder {
    let mut path = PathBuilder::new();
    path.move_to(points[0].0, points[0].1);
    for &(x, y) in &points[1..] {
        path.line_to(x, y);
    }
    path
}

fn paint(colour: Color) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color(colour);
    paint
}

pub fn ink() -> Color {
    hsl(240.0, 0.25, 0.16)
}

/// The hue is in degrees, and the saturation and the lightness run from 0 to 1.
pub fn hsl(hue: f32, saturation: f32, lightness: f32) -> Color {
    let reach = saturation * lightness.min(1.0 - lightness);
    let [red, green, blue] = [0.0, 8.0, 4.0].map(|offset| {
        let k = (offset + hue / 30.0).rem_euclid(12.0);
        (255.0 * (lightness - reach * (k - 3.0).min(9.0 - k).clamp(-1.0, 1.0))).round() as u8
    });
    Color::from_rgba8(red, green, blue, u8::MAX)
}
