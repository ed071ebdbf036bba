//! How far off the predictions of points and values are.

use maud::{Markup, html};

use super::plot::{Plot, Point};
use super::{Page, Section, table};
use crate::format::number;
use crate::report::chart::axis::Axis;
use crate::task::{Breakdown, CONFIDENT, Metric};

/// The shares of the predictions that the spread is told by.
const QUANTILES: [f64; 3] = [0.5, 0.9, 1.0];
const POINT_METRICS: [&str; 5] =
    ["pixel_error", "median_error", "within_5px", "confident", "confident_error"];
const BINS: usize = 30;
/// The columns of values that get a plot.
const PLOTTED: usize = 12;

pub fn of_points(page: &Page) -> Section {
    // By point: the way from each target to its prediction, in pixels.
    let mut offsets = vec![Vec::new(); page.spec.answer_names().len()];
    for (image, shown) in page.images.iter().enumerate() {
        let prediction = page.prediction(image);
        let pairs = shown.sample.annotation.points().iter().zip(prediction.points());
        for (offsets, (target, &predicted)) in offsets.iter_mut().zip(pairs) {
            offsets.extend(target.map(|target| offset(target, predicted)));
        }
    }
    let all = offsets.concat();
    let distances = Spread::of_offsets(&all);
    let points = &page.scores.breakdown;
    let is_given = |name: &&str| points.iter().any(|point| point.metrics.get(name).is_some());
    let metrics: Vec<_> = POINT_METRICS.into_iter().filter(is_given).map(Metric::named).collect();
    let titles = metrics.iter().map(|metric| metric.title);
    let header: Vec<_> = ["Point"].into_iter().chain(titles).chain(["Worst", "Images"]).collect();
    let row = |(point, offsets): (&Breakdown, &Vec<Point>)| {
        html! {
            tr {
                (table::name(&point.name))
                @for &metric in &metrics { (table::figure(metric, point.metrics.get(metric.name))) }
                (table::figure(metrics[0], Spread::of_offsets(offsets).quantile(1.0)))
                (table::count(point.support))
            }
        }
    };
    let figure = |name| page.scores.metrics.get(name).map(|it| Metric::named(name).text(it));
    let body = html! {
        p { (distances.in_words(" pixels")) }
        @if let Some((share, error)) = figure("confident").zip(figure("confident_error")) {
            p {
                "The model gives " strong { (share) } " of the visible points a confidence of "
                (CONFIDENT) " or more. Those are off by " strong { (error) " pixels" } " on average."
            }
        }
        .plots { (distances.histogram("distance in pixels")) (target(&all)) }
        @if offsets.len() > 1 {
            @let rows: Vec<_> = points.iter().zip(&offsets).map(row).collect();
            h3 { "Each point's error, in pixels" }
            (table::sortable("Errors of each point", &header, &rows))
        }
    };
    Section { id: "errors", title: "Errors", body }
}

pub fn offset(target: [f32; 2], predicted: [f32; 2]) -> Point {
    ((predicted[0] - target[0]).into(), (predicted[1] - target[1]).into())
}

/// The offsets around their targets, with up as up.
fn target(offsets: &[Point]) -> Markup {
    let reach = offsets.iter().fold(0.0, |reach: f64, (x, y)| reach.max(x.abs()).max(y.abs()));
    let axis = || Axis::around([-reach, reach].into_iter(), false);
    let upright: Vec<_> = offsets.iter().map(|&(x, y)| (x, -y)).collect();
    let plot = Plot::new(
        "Where predictions land",
        ("pixels right of the target", axis()),
        ("pixels above the target", axis()),
    )
    .guide((-reach, 0.0), (reach, 0.0))
    .guide((0.0, -reach), (0.0, reach));
    html! { .square { (plot.scatter(&upright)) } }
}

pub fn of_values(page: &Page) -> Section {
    let columns = &page.scores.breakdown;
    // By column: each image's true and predicted value.
    let mut pairs = vec![Vec::new(); columns.len()];
    for (image, shown) in page.images.iter().enumerate() {
        let prediction = page.prediction(image);
        let values = shown.sample.annotation.values().iter().zip(prediction.values());
        for (pairs, (&actual, (_, predicted))) in pairs.iter_mut().zip(values) {
            pairs.push((actual, *predicted));
        }
    }
    let spread = |pairs: &[Point]| {
        Spread::of(pairs.iter().map(|(actual, predicted)| (predicted - actual).abs()))
    };
    let metrics = ["rmse", "r2"].map(Metric::named);
    let header = ["Value", metrics[0].title, metrics[1].title, "Nine in ten within"];
    let rows: Vec<_> = (columns.iter().zip(&pairs))
        .map(|(column, pairs)| {
            html! {
                tr {
                    (table::name(&column.name))
                    @for metric in metrics {
                        (table::figure(metric, column.metrics.get(metric.name)))
                    }
                    (table::figure(metrics[0], spread(pairs).quantile(0.9)))
                }
            }
        })
        .collect();
    let body = html! {
        p {
            "Each dot is an image. A perfect model would put them all on the dashed line. "
            @if let [only] = &pairs[..] { (spread(only).in_words("")) }
            @if columns.len() > PLOTTED { "The first " (PLOTTED) " values are plotted." }
        }
        .plots {
            @for (column, pairs) in columns.iter().zip(&pairs).take(PLOTTED) {
                (against_truth(&column.name, pairs))
            }
            @if let [only] = &pairs[..] { (spread(only).histogram("size of the error")) }
        }
        @if columns.len() > 1 {
            (table::sortable("Errors of each value", &header, &rows))
        }
    };
    Section { id: "errors", title: "Errors", body }
}

fn against_truth(name: &str, pairs: &[Point]) -> Plot {
    let values = pairs.iter().flat_map(|&(actual, predicted)| [actual, predicted]);
    let low = values.clone().fold(f64::INFINITY, f64::min);
    let high = values.clone().fold(low, f64::max);
    let axis = || Axis::around(values.clone(), false);
    Plot::new(name, ("true", axis()), ("predicted", axis()))
        .guide((low, low), (high, high))
        .scatter(pairs)
}

/// The sizes of errors, in ascending order.
struct Spread(Vec<f64>);

impl Spread {
    fn of(errors: impl Iterator<Item = f64>) -> Self {
        let mut errors: Vec<_> = errors.collect();
        errors.sort_unstable_by(f64::total_cmp);
        Self(errors)
    }

    fn of_offsets(offsets: &[Point]) -> Self {
        Self::of(offsets.iter().map(|&(x, y)| x.hypot(y)))
    }

    /// The least error that `share` of them do not exceed.
    fn quantile(&self, share: f64) -> Option<f64> {
        let rank = (share * self.0.len() as f64).ceil() as usize;
        self.0.get(rank.checked_sub(1)?).copied()
    }

    fn in_words(&self, unit: &str) -> Markup {
        let [half, most, all] = QUANTILES.map(|share| number(self.quantile(share).unwrap_or(0.0)));
        html! {
            "Half of the predictions are within " strong { (half) (unit) } " of their targets, and "
            "nine in ten within " strong { (most) } ". The worst is off by " strong { (all) } "."
        }
    }

    fn histogram(&self, x_label: &str) -> Plot {
        let worst = self.quantile(1.0).filter(|&worst| worst > 0.0).unwrap_or(1.0);
        let width = worst / BINS as f64;
        let mut bars: Vec<_> = (0..BINS).map(|bin| (bin as f64 * width, 0.0)).collect();
        for error in &self.0 {
            bars[((error / width) as usize).min(BINS - 1)].1 += 1.0;
        }
        let x = Axis::around([0.0, worst].into_iter(), false);
        let y = Axis::around(bars.iter().map(|bar| bar.1).chain([0.0]), false);
        Plot::new("The spread of the error", (x_label, x), ("predictions", y)).bars(width, &bars)
    }
}
