//! How far off the predicted points are.

use maud::{Markup, html};

use super::album::{Album, Link, Subset, Worst};
use super::content::Page;
use super::marks::Mark;
use super::section::{Findings, Section};
use super::words::Word;
use super::{spread, table, text};
use crate::format::{number, percent};
use crate::report::chart::{Axis, Plot, Point};
use crate::task::{CONFIDENT, Metric, Metrics};

/// The first is the one by which a point is weak.
const COLUMNS: [&str; 5] =
    ["pixel_error", "median_error", "within_5px", "confident", "confident_error"];
/// The images that are shown for each point.
const SHOWN: usize = 12;

/// One point on all the images that have it.
struct Errors<'a> {
    name: &'a str,
    metrics: &'a Metrics,
    images: usize,
    worst: f64,
    link: Link,
}

impl Errors<'_> {
    fn mean(&self) -> f64 {
        self.metrics.get(COLUMNS[0]).unwrap_or(f64::NEG_INFINITY)
    }
}

pub fn findings(page: &Page, album: &mut Album) -> Findings {
    let names = page.spec.answer_names();
    let mut offsets = Vec::new();
    let mut by_point = vec![Vec::new(); names.len()];
    for (image, shown) in page.images.iter().enumerate() {
        let prediction = page.prediction(image);
        let marks = Mark::all(shown.sample.annotation.points(), &prediction);
        for (distances, mark) in by_point.iter_mut().zip(marks) {
            offsets.extend(mark.offset());
            distances.extend(mark.distance().map(|distance| (image, distance)));
        }
    }
    let distances: Vec<_> = by_point.iter().flatten().map(|&(_, distance)| distance).collect();
    let errors = |(point, own): (usize, Vec<(usize, f64)>)| {
        let name = &names[point];
        // A lone point has no row of its own among the scores.
        let metrics =
            page.scores.breakdown.get(point).map_or(&page.scores.metrics, |it| &it.metrics);
        let images = own.len();
        let worst = own.iter().map(|&(_, distance)| distance).fold(0.0, f64::max);
        let parts = vec![Worst::from_iter(own).first(SHOWN, "Labelled with it")];
        let link = album.link(Subset { title: format!("Point {name}"), point: Some(point), parts });
        Errors { name, metrics, images, worst, link }
    };
    let mut points: Vec<_> = by_point.into_iter().enumerate().map(errors).collect();
    points.sort_by(|a, b| b.mean().total_cmp(&a.mean()));
    album.favour(points[0].link);

    let figure = |name| page.scores.metrics.get(name).map(|it| Metric::named(name).text(it));
    let body = html! {
        p { (spread::in_words(&distances, " pixels")) " Pixels are those of your own files." }
        @if let Some((share, error)) = figure("confident").zip(figure("confident_error")) {
            p {
                "The model gives " strong { (share) } " of the visible points a "
                (Word::Confidence) " of " (percent(CONFIDENT.into(), 0)) " or more. Those are off "
                "by " strong { (error) " pixels" } " on average."
            }
        }
        .plots { (spread::histogram(&distances, "distance in pixels")) (landing(&offsets)) }
        @if points.len() > 1 { (each_point(&points)) }
    };
    Findings {
        sections: vec![Section { id: "errors", title: "Errors", body }],
        weakest: weakest(&points, &distances),
    }
}

fn weakest(points: &[Errors], distances: &[f64]) -> Markup {
    let weakest = &points[0];
    html! {
        @if points.len() > 1 && weakest.images > 0 {
            "The largest mean error is that of the point " (text::mention(weakest.name))
            ", at " (number(weakest.mean())) " pixels. At worst it is off by "
            (number(weakest.worst)) "."
        } @else {
            (spread::in_words(distances, " pixels"))
        }
        " " (weakest.link.around(html! { "See its worst images" }))
    }
}

fn each_point(points: &[Errors]) -> Markup {
    let is_given = |name: &&str| points.iter().any(|it| it.metrics.get(name).is_some());
    let metrics: Vec<_> = COLUMNS.into_iter().filter(is_given).map(Metric::named).collect();
    let titles = metrics.iter().map(|metric| metric.title);
    let header: Vec<_> = ["Point"].into_iter().chain(titles).chain(["Worst", "Images"]).collect();
    let row = |point: &Errors| {
        html! {
            tr {
                (table::heading(point.link.around(text::name(point.name))))
                @for &metric in &metrics { (table::figure(metric, point.metrics.get(metric.name))) }
                (table::figure(Metric::named(COLUMNS[0]), (point.images > 0).then_some(point.worst)))
                (table::count(point.images))
            }
        }
    };
    html! {
        h3 { "Each point" }
        p { "The weakest by mean error come first. Choose a name to see its worst images." }
        (table::sortable("Errors of each point", &header, &Vec::from_iter(points.iter().map(row))))
        ul.quiet { @for metric in &metrics { li { b { (metric.title) ". " } (metric.meaning) } } }
    }
}

/// The offsets around their targets, with up as up.
fn landing(offsets: &[Point]) -> Markup {
    let reach = offsets.iter().fold(0.0, |reach: f64, (x, y)| reach.max(x.abs()).max(y.abs()));
    let axis = || Axis::around([-reach, reach].into_iter(), false);
    let upright: Vec<_> = offsets.iter().map(|&(x, y)| (x, -y)).collect();
    let plot = Plot::new(
        "Where predictions land",
        ("pixels right of the label", axis()),
        ("pixels above the label", axis()),
    )
    .guide((-reach, 0.0), (reach, 0.0))
    .guide((0.0, -reach), (0.0, reach));
    html! { .square { (plot.scatter(&upright)) } }
}
