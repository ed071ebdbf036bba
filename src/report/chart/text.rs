//! A chart in characters. The first line is drawn in Braille dots, 2 x 4 to a character.

use super::lines::Chart;
use super::plane::Plane;

const BRAILLE: u32 = 0x2800;
/// A Braille character's bit for each dot, by row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
/// For the lines after the first.
const SYMBOLS: [char; 3] = ['•', '+', '×'];
/// The least room for one tick: characters across, and rows down.
const TICK_ROOM: (usize, usize) = (7, 2);

impl Chart {
    /// `columns` wide, with `rows` for the plot itself and a few more for its title and legend.
    pub fn text(&self, columns: usize, rows: usize) -> String {
        let plane = self.plane();
        let rows = rows.max(4);
        let y_ticks = plane.y.ticks(rows / TICK_ROOM.1);
        let gutter = y_ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
        let mut canvas = Canvas::new(columns.saturating_sub(gutter + 2).max(16), rows);

        let mut legend = Vec::new();
        for (i, series) in self.series.iter().enumerate() {
            let symbol = i.checked_sub(1).map(|i| SYMBOLS[i % SYMBOLS.len()]);
            canvas.line(&plane.line(&series.points), symbol);
            if self.series.len() > 1 {
                legend.push(format!("{} {}", symbol.unwrap_or('⠒'), series.name));
            }
        }
        for (mark, letter) in self.marks.iter().zip('A'..='Z') {
            if let Some(point) = plane.place(mark.point) {
                canvas.plot(point, Some(letter));
                legend.push(format!("{letter} {}", mark.name));
            }
        }

        let mut lines = vec![self.title.clone(), self.y_label.clone()];
        for (row, cells) in canvas.cells.chunks(canvas.columns).enumerate() {
            let tick = y_ticks.iter().find(|tick| canvas.dot((0.0, tick.position)).1 / 4 == row);
            let (label, rule) = tick.map_or(("", '│'), |tick| (&tick.label, '┤'));
            lines.push(format!("{label:>gutter$} {rule}{}", String::from_iter(cells)));
        }
        let (rule, labels) = x_axis(&plane, &canvas, gutter + 2);
        let width = gutter + 2 + canvas.columns;
        lines.extend([
            format!("{:gutter$} └{rule}", ""),
            labels,
            format!("{:>width$}", self.x_label),
        ]);
        lines.push(legend.join("   "));
        let lines = lines.iter().map(|line| line.trim_end()).filter(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The rule under the canvas, and its labels on a line that starts `indent` further left.
fn x_axis(plane: &Plane, canvas: &Canvas, indent: usize) -> (String, String) {
    let mut rule = vec!['─'; canvas.columns];
    let mut labels = String::new();
    for tick in plane.x.ticks(canvas.columns / TICK_ROOM.0) {
        let column = canvas.dot((tick.position, 0.0)).0 / 2;
        let start = (indent + column).saturating_sub(tick.label.len() / 2);
        if start > labels.len() && start + tick.label.len() <= indent + canvas.columns {
            rule[column] = '┬';
            labels = format!("{labels:start$}{}", tick.label);
        }
    }
    (String::from_iter(rule), labels)
}

struct Canvas {
    columns: usize,
    rows: usize,
    cells: Vec<char>,
}

impl Canvas {
    fn new(columns: usize, rows: usize) -> Self {
        Self { columns, rows, cells: vec![' '; columns * rows] }
    }

    /// Counted from the top left.
    fn dot(&self, (x, y): (f64, f64)) -> (usize, usize) {
        let along = |share: f64, dots: usize| ((share * dots as f64) as usize).min(dots - 1);
        (along(x, 2 * self.columns), along(1.0 - y, 4 * self.rows))
    }

    /// A symbol takes the whole character, and a dot joins those already in it.
    fn plot(&mut self, point: (f64, f64), symbol: Option<char>) {
        let (x, y) = self.dot(point);
        let cell = &mut self.cells[y / 4 * self.columns + x / 2];
        let dots = u32::from(*cell).saturating_sub(BRAILLE) | DOTS[y % 4][x % 2];
        *cell = symbol.or(char::from_u32(BRAILLE + dots)).unwrap_or(*cell);
    }

    fn line(&mut self, points: &[(f64, f64)], symbol: Option<char>) {
        for (i, &to) in points.iter().enumerate() {
            let from = points[i.saturating_sub(1)];
            let a = self.dot(from);
            let b = self.dot(to);
            let steps = a.0.abs_diff(b.0).max(a.1.abs_diff(b.1)).max(1);
            for step in 1..=steps {
                let t = step as f64 / steps as f64;
                self.plot((from.0 + t * (to.0 - from.0), from.1 + t * (to.1 - from.1)), symbol);
            }
        }
    }
}
