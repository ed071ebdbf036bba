//! A chart as a PNG.

use std::path::Path;

use anyhow::Result;
use image::{RgbImage, imageops};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::lines::Chart;
use super::plane::Plane;
use crate::report::{font, png};

/// Plotters does not smooth thick lines, so all is drawn at twice the file's size and reduced.
const CANVAS: (u32, u32) = (1800, 1120);
/// The edges of the plot on the canvas.
const LEFT: i32 = 170;
const RIGHT: i32 = 1750;
const TOP: i32 = 190;
const BOTTOM: i32 = 980;
const LEGEND_Y: i32 = 135;

const INK: RGBColor = RGBColor(40, 44, 52);
const GRID: RGBColor = RGBColor(226, 229, 234);
/// From Okabe and Ito's palette, which colour-blind readers can tell apart.
pub(super) const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

type Canvas<'a> = DrawingArea<BitMapBackend<'a>, Shift>;

impl Chart {
    pub fn png(&self, path: &Path) -> Result<()> {
        let mut large = RgbImage::new(CANVAS.0, CANVAS.1);
        self.draw(&BitMapBackend::with_buffer(&mut large, CANVAS).into_drawing_area())?;
        png::save(&imageops::thumbnail(&large, CANVAS.0 / 2, CANVAS.1 / 2), path)
    }

    fn draw(&self, canvas: &Canvas) -> Result<()> {
        let plane = self.plane();
        canvas.fill(&WHITE)?;
        canvas.draw_text(&self.title, &style(44.0, HPos::Left), (LEFT, 65))?;
        self.draw_axes(canvas, &plane)?;

        let mut colours = COLOURS.into_iter().cycle();
        let mut legend = Legend { canvas, x: LEFT };
        for (series, colour) in self.series.iter().zip(&mut colours) {
            let line: Vec<_> = plane.line(&series.points).into_iter().map(pixel).collect();
            draw_line(canvas, &line, colour)?;
            let (x, y) = legend.add(&series.name)?;
            draw_line(canvas, &[(x - 16, y), (x + 16, y)], colour)?;
        }
        for (mark, colour) in self.marks.iter().zip(colours) {
            if let Some(point) = plane.place(mark.point) {
                for centre in [pixel(point), legend.add(&mark.name)?] {
                    canvas.draw(&Circle::new(centre, 16, WHITE.filled()))?;
                    canvas.draw(&Circle::new(centre, 12, colour.filled()))?;
                }
            }
        }
        Ok(())
    }

    fn draw_axes(&self, canvas: &Canvas, plane: &Plane) -> Result<()> {
        let rule = |from, to, colour: RGBColor| {
            canvas.draw(&PathElement::new([from, to], colour.stroke_width(2)))
        };
        for tick in plane.x.ticks(12) {
            let (x, _) = pixel((tick.position, 0.0));
            rule((x, TOP), (x, BOTTOM), GRID)?;
            canvas.draw_text(&tick.label, &style(30.0, HPos::Center), (x, BOTTOM + 34))?;
        }
        for tick in plane.y.ticks(9) {
            let (_, y) = pixel((0.0, tick.position));
            rule((LEFT, y), (RIGHT, y), GRID)?;
            canvas.draw_text(&tick.label, &style(30.0, HPos::Right), (LEFT - 14, y))?;
        }
        rule((LEFT, TOP), (LEFT, BOTTOM), INK)?;
        rule((LEFT, BOTTOM), (RIGHT, BOTTOM), INK)?;
        let (across, down) = pixel((0.5, 0.5));
        let name = style(34.0, HPos::Center);
        canvas.draw_text(&self.x_label, &name, (across, BOTTOM + 92))?;
        canvas.draw_text(&self.y_label, &name.transform(FontTransform::Rotate270), (30, down))?;
        Ok(())
    }
}

/// One row above the plot, where it covers no data.
struct Legend<'a, 'b> {
    canvas: &'a Canvas<'b>,
    x: i32,
}

impl Legend<'_, '_> {
    /// Writes a name, and gives the centre of the room left for its symbol.
    fn add(&mut self, name: &str) -> Result<(i32, i32)> {
        let style = style(32.0, HPos::Left);
        let symbol = (self.x + 16, LEGEND_Y);
        self.canvas.draw_text(name, &style, (self.x + 46, LEGEND_Y))?;
        self.x += 90 + self.canvas.estimate_text_size(name, &style)?.0 as i32;
        Ok(symbol)
    }
}

/// Segment by segment with round joints, because plotters' own joints spike at sharp turns.
fn draw_line(canvas: &Canvas, points: &[(i32, i32)], colour: RGBColor) -> Result<()> {
    for segment in points.windows(2) {
        canvas.draw(&PathElement::new(segment, colour.stroke_width(5)))?;
    }
    let radius = if points.len() == 1 { 8 } else { 2 };
    for &point in points {
        canvas.draw(&Circle::new(point, radius, colour.filled()))?;
    }
    Ok(())
}

fn pixel((x, y): (f64, f64)) -> (i32, i32) {
    let between =
        |from: i32, to: i32, share: f64| from + (f64::from(to - from) * share).round() as i32;
    (between(LEFT, RIGHT, x), between(BOTTOM, TOP, y))
}

fn style(size: f64, align: HPos) -> TextStyle<'static> {
    font::sans(size).color(&INK).pos(Pos::new(align, VPos::Center))
}
