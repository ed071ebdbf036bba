//! Charts for a terminal, for a PNG file and for the report.
//!
//! All three share their axes, their ticks and the placing of points, in `axis` and `plane`.
//! Only the drawing is apart, because each medium lays out its words in its own way. `text` has a
//! grid of characters. `picture` sets type itself, so that the file needs no browser. `svg` leaves
//! its words and colours to the page, so that they keep their size on a phone and follow dark mode.

mod axis;
mod lines;
mod picture;
mod plane;
mod svg;
mod text;

pub(super) use axis::Axis;
pub use lines::{Chart, Mark, Series};
pub(super) use plane::Point;
pub(super) use svg::Plot;

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(points: &[(f64, f64)]) -> Chart {
        let series = Series { name: "<b>=1+1".to_owned(), points: points.to_vec() };
        Chart { title: "title".to_owned(), series: vec![series], ..Chart::default() }
    }

    fn picture(chart: &Chart) -> image::RgbImage {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("chart.png");
        chart.png(&path).unwrap();
        image::open(path).unwrap().into_rgb8()
    }

    fn valley() -> Chart {
        Chart {
            log_x: true,
            marks: vec![Mark { name: "lowest".to_owned(), point: (1e-3, 0.0) }],
            ..chart(&[(1e-5, 1.0), (1e-3, 0.0), (1e-1, 1.0)])
        }
    }

    #[test]
    fn text_puts_a_mark_over_its_tick_on_a_log_axis() {
        let text = valley().text(60, 10);
        let lines: Vec<Vec<char>> = text.lines().map(|line| line.chars().collect()).collect();
        assert!(lines.iter().all(|line| line.len() <= 60), "{text}");
        let axis = lines.iter().position(|line| line.contains(&'└')).unwrap();
        let column = lines[axis - 1].iter().position(|&c| c == 'A').unwrap();
        assert_eq!(lines[axis][column], '┬', "{text}");
        assert_eq!(String::from_iter(&lines[axis + 1][column - 2..column + 2]), "1e-3");
        assert!(text.ends_with("A lowest"), "{text}");
    }

    #[test]
    fn the_picture_has_the_mark_at_the_foot_of_the_line() {
        let picture = picture(&valley());
        let lowest = |colour: plotters::style::RGBColor| {
            let found = picture
                .enumerate_pixels()
                .filter(|pixel| pixel.2.0 == [colour.0, colour.1, colour.2]);
            found.last().map(|(x, y, _)| (x, y)).unwrap()
        };
        let line = lowest(picture::COLOURS[0]);
        let mark = lowest(picture::COLOURS[1]);
        assert!(line.0.abs_diff(mark.0) < 30 && line.1.abs_diff(mark.1) < 30, "{line:?} {mark:?}");
        assert!(mark.1 > picture.height() * 3 / 4);
    }

    #[test]
    fn epochs_get_whole_ticks() {
        let ticks = chart(&[(1.0, 0.5), (3.0, 0.2)]).plane().x.ticks(12);
        let labels: Vec<_> = ticks.into_iter().map(|tick| tick.label).collect();
        assert_eq!(labels, ["1", "2", "3"]);
    }

    #[test]
    fn degenerate_series_are_drawn() {
        for points in [
            &[][..],
            &[(0.0, 0.0)],
            &[(1.0, 5.0), (2.0, 5.0 + 1e-15)],
            &[
                (1.0, f64::NAN),
                (2.0, f64::INFINITY),
                (3.0, 1e30),
                (4.0, -f64::MAX),
                (5.0, f64::MAX),
            ],
        ] {
            for (log_x, columns, rows) in [(false, 80, 12), (true, 0, 0)] {
                let text = Chart { log_x, ..chart(points) }.text(columns, rows);
                assert!(text.starts_with("title") && !text.contains("NaN"), "{text}");
            }
            assert!(picture(&chart(points)).pixels().any(|pixel| pixel.0 != [255; 3]));
        }
    }
}
