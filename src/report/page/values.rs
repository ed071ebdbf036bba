//! How far off the predicted values are, overall and by range of the true value.

use maud::{Markup, html};

use super::album::{Album, Link, Subset, Worst};
use super::content::Page;
use super::section::{Findings, Section};
use super::words::Word;
use super::{spread, table, text};
use crate::format::{count, counted, number};
use crate::quantile::quantile;
use crate::report::chart::{Axis, Plot, Point};
use crate::task::{Breakdown, Metric};

/// So many of the weakest values get a plot and a table of ranges.
const DETAILED: usize = 12;
/// The most ranges that a value is cut into, give or take one.
const RANGES: usize = 10;
/// The error in a range with fewer images is mostly chance.
const TELLING_IMAGES: usize = 5;
/// The images that are shown for each value or range.
const SHOWN: usize = 12;

/// The true and the predicted value of the page's image with this index.
#[derive(Clone, Copy)]
struct Pair {
    image: usize,
    actual: f64,
    predicted: f64,
}

impl Pair {
    fn error(&self) -> f64 {
        self.predicted - self.actual
    }
}

struct Value<'a> {
    scores: &'a Breakdown,
    pairs: Vec<Pair>,
}

/// The images whose true value lies between two round numbers.
struct Range {
    name: String,
    images: usize,
    typical_error: f64,
    /// The mean error, which is positive where predictions are too high.
    bias: f64,
    link: Link,
}

pub fn findings(page: &Page, album: &mut Album) -> Findings {
    let mut values: Vec<_> =
        page.scores.breakdown.iter().map(|scores| Value { scores, pairs: Vec::new() }).collect();
    for (image, shown) in page.images.iter().enumerate() {
        let prediction = page.prediction(image);
        let pairs = shown.sample.annotation.values().iter().zip(prediction.values());
        for (value, (&actual, &(_, predicted))) in values.iter_mut().zip(pairs) {
            value.pairs.push(Pair { image, actual, predicted });
        }
    }
    // Values may each have their own unit, so only R² can compare them.
    values.sort_by(|a, b| {
        a.r2().unwrap_or(f64::INFINITY).total_cmp(&b.r2().unwrap_or(f64::INFINITY))
    });
    let (weakest, body) = match &values[..] {
        [only] => one(only, album),
        _ => several(&values, album),
    };
    Findings { sections: vec![Section { id: "errors", title: "Errors", body }], weakest }
}

/// The weakest spot and the section's body.
fn one(value: &Value, album: &mut Album) -> (Markup, Markup) {
    let ranges = value.ranges(album);
    let weakness = |range: &Range| (range.images >= TELLING_IMAGES, range.typical_error);
    let weakest = ranges.iter().reduce(|a, b| if weakness(b) > weakness(a) { b } else { a });
    let weakest = weakest.expect("a scored image lies in some range");
    album.favour(weakest.link);
    let sentence = html! {
        "The " (Word::TypicalError) " is largest, at " (number(weakest.typical_error)) ", on the "
        (counted(weakest.images, "image")) " whose " (text::mention(&value.scores.name)) " is "
        (weakest.name) ". On average the model is " (bias(weakest.bias))
        " there. " (weakest.link.around(html! { "See the worst of them" }))
    };
    let errors = value.errors();
    let body = html! {
        p { (spread::in_words(&errors, "")) }
        p { "Each dot is an image. A perfect model would put them all on the dashed line." }
        .plots { (value.against_truth()) (spread::histogram(&errors, "size of the error")) }
        h3 { "By range of the true value" }
        p { "Choose a range to see its worst images." }
        (range_table(&value.scores.name, &ranges))
    };
    (sentence, body)
}

/// As [`one`], for `values` that begin with the weakest.
fn several(values: &[Value], album: &mut Album) -> (Markup, Markup) {
    let [rmse, r2] = ["rmse", "r2"].map(Metric::named);
    let links: Vec<_> =
        values.iter().map(|it| link(it.scores.name.clone(), &it.pairs, album)).collect();
    album.favour(links[0]);
    let weakest = values[0].scores;
    let figure = |metric: Metric| metric.text(weakest.metrics.get(metric.name).unwrap_or(0.0));
    let sentence = html! {
        "The value with the lowest R² is " (text::mention(&weakest.name)) ", at " (figure(r2))
        ". Its " (Word::TypicalError) " is " (figure(rmse)) ". "
        (links[0].around(html! { "See its worst images" }))
    };
    let row = |(value, link): (&Value, &Link)| {
        html! {
            tr {
                (table::heading(link.around(text::name(&value.scores.name))))
                (table::figure(r2, value.r2()))
                (table::figure(rmse, value.scores.metrics.get(rmse.name)))
                (table::figure(rmse, quantile(value.errors(), 0.9)))
            }
        }
    };
    let rows: Vec<_> = values.iter().zip(&links).map(row).collect();
    let header = ["Value", r2.title, rmse.title, "Nine in ten within"];
    let body = html! {
        p { "The weakest by R² come first. Choose a name or a range to see its worst images." }
        (table::sorted("Errors of each value", &header, Some(r2.title), &rows))
        p.advice {
            "In each plot a dot is an image. A perfect model would put them all on the dashed line."
            @if values.len() > DETAILED {
                " These are the " (DETAILED) " weakest of " (count(values.len())) " values."
            }
        }
        @for value in values.iter().take(DETAILED) {
            .plots { (value.against_truth()) (range_table(&value.scores.name, &value.ranges(album))) }
        }
    };
    (sentence, body)
}

impl Value<'_> {
    /// `None` if the true values do not vary.
    fn r2(&self) -> Option<f64> {
        let varies = self.pairs.iter().any(|pair| pair.actual != self.pairs[0].actual);
        self.scores.metrics.get("r2").filter(|_| varies)
    }

    fn errors(&self) -> Vec<f64> {
        self.pairs.iter().map(|pair| pair.error().abs()).collect()
    }

    fn against_truth(&self) -> Plot {
        let dots: Vec<Point> = self.pairs.iter().map(|it| (it.actual, it.predicted)).collect();
        let values = dots.iter().flat_map(|&(actual, predicted)| [actual, predicted]);
        let low = values.clone().fold(f64::INFINITY, f64::min);
        let high = values.clone().fold(low, f64::max);
        let axis = || Axis::around(values.clone(), false);
        Plot::new(&self.scores.name, ("true", axis()), ("predicted", axis()))
            .guide((low, low), (high, high))
            .scatter(&dots)
    }

    /// Those that have images, in rising order. They are cut where an axis would have its ticks.
    fn ranges(&self, album: &mut Album) -> Vec<Range> {
        let actuals = self.pairs.iter().map(|pair| pair.actual);
        let ticks = Axis::around(actuals, false).ticks(RANGES);
        // Each edge is the number that the reader sees, and not one that rounds to it.
        let edges: Vec<(f64, String)> = ticks
            .into_iter()
            .filter_map(|tick| Some((tick.label.parse().ok()?, tick.label)))
            .collect();
        let mut bins = vec![Vec::new(); edges.len() + 1];
        for &pair in &self.pairs {
            bins[edges.partition_point(|edge| edge.0 <= pair.actual)].push(pair);
        }
        let range = |(bin, pairs): (usize, &Vec<Pair>)| {
            let name = match (bin.checked_sub(1).map(|below| &edges[below]), edges.get(bin)) {
                (Some((_, low)), Some((_, high))) => format!("{low} to under {high}"),
                (Some((_, low)), None) => format!("{low} or more"),
                (None, Some((_, high))) => format!("under {high}"),
                (None, None) => "anything".into(),
            };
            let mean = |power| {
                pairs.iter().map(|pair| pair.error().powi(power)).sum::<f64>() / pairs.len() as f64
            };
            Range {
                link: link(format!("{}: {name}", self.scores.name), pairs, album),
                name,
                images: pairs.len(),
                typical_error: mean(2).sqrt(),
                bias: mean(1),
            }
        };
        bins.iter().enumerate().filter(|(_, pairs)| !pairs.is_empty()).map(range).collect()
    }
}

fn link(title: String, pairs: &[Pair], album: &mut Album) -> Link {
    let worst: Worst = pairs.iter().map(|pair| (pair.image, pair.error().abs())).collect();
    album.link(Subset { title, point: None, parts: vec![worst.first(SHOWN, "Scored")] })
}

fn bias(bias: f64) -> String {
    format!("{} too {}", number(bias.abs()), if bias < 0.0 { "low" } else { "high" })
}

fn range_table(value: &str, ranges: &[Range]) -> Markup {
    let rmse = Metric::named("rmse");
    let row = |(index, range): (usize, &Range)| {
        html! {
            tr {
                th scope="row" data-value=(index) { (range.link.around(html! { (range.name) })) }
                (table::count(range.images))
                (table::figure(rmse, Some(range.typical_error)))
                (table::cell(range.bias, &bias(range.bias)))
            }
        }
    };
    let rows: Vec<_> = ranges.iter().enumerate().map(row).collect();
    let header = ["True value", "Images", rmse.title, "On average"];
    html! {
        .ranges { (table::sorted(&format!("Errors by range of {value}"), &header, Some(header[0]), &rows)) }
    }
}
