//! The run's curves: loss, learning rate and metrics.

use maud::{Markup, html};

use super::section::Section;
use super::table;
use super::words::Word;
use crate::format::duration;
use crate::report::chart::{Axis, Plot, Point};
use crate::task::{Metric, Metrics};

/// A loss that falls by more than this factor is drawn on a logarithmic axis.
const LOG_FROM: f64 = 100.0;

pub struct History {
    pub epochs: Vec<Epoch>,
    /// The index of the epoch whose weights were saved.
    pub kept: usize,
}

/// A probe counts as one epoch.
pub struct Epoch {
    pub stage: usize,
    pub phase: String,
    pub train_loss: f64,
    pub metrics: Metrics,
    pub seconds: f64,
    /// At evenly spaced steps, as is `losses`.
    pub rates: Vec<f64>,
    pub losses: Vec<f64>,
}

/// `headline` names the metric to plot. Shares are plotted together.
pub fn section(history: &History, headline: &str) -> Option<Section> {
    let names = history.epochs.first()?.metrics.iter().map(|(name, _)| name);
    let metrics: Vec<_> = names.map(Metric::named).collect();
    let is_share = Metric::named(headline).is_share;
    let plotted = |metric: &Metric| metric.name == headline || (is_share && metric.is_share);
    let plotted: Vec<_> = metrics.iter().copied().filter(plotted).collect();
    // A solved probe takes no steps, and alone it makes no curve.
    let has_steps = history.epochs.iter().any(|epoch| !epoch.rates.is_empty());
    let body = html! {
        p { (history.saved()?) }
        @if has_steps || history.epochs.len() > 1 {
            p {
                "If the " (Word::Loss) " keeps falling on the training images while it rises on "
                "the validation images, the model is learning the training images by heart."
            }
            .plots {
                (history.loss_plot())
                (history.metric_plot(&plotted, if is_share { "percent" } else { "lower is better" }))
                @if has_steps { (history.rate_plot()) }
            }
        }
        details { summary { "Each epoch in figures" } (history.table(&metrics)) }
    };
    Some(Section { id: "training", title: "Training", body })
}

fn heights(points: &[Point]) -> impl Iterator<Item = f64> + Clone {
    points.iter().map(|point| point.1)
}

impl History {
    /// Which weights the model's file holds.
    fn saved(&self) -> Option<Markup> {
        let stage = match self.epochs.get(self.kept)?.phase.as_str() {
            "probe" => html! { "the " (Word::Probe) ", which left the body as it was" },
            "frozen" => html! { "a " (Word::Frozen) " stage, in which the head learnt" },
            _ => html! { "an " (Word::Unfrozen) " stage, in which the body learnt too" },
        };
        Some(html! {
            "The saved " (Word::Weights) " are those of "
            strong { (Word::Epoch) " " (self.kept + 1) " of " (self.epochs.len()) }
            ". They come from " (stage) "."
            @if self.kept + 1 < self.epochs.len() {
                " The training after that did no better, and was undone."
            }
        })
    }

    fn loss_plot(&self) -> Plot {
        let train = self.within_epochs(|epoch| &epoch.losses);
        let valid = self.after_epochs(Metric::named("valid_loss"));
        let losses = heights(&train).chain(heights(&valid));
        let least = losses.clone().fold(f64::INFINITY, f64::min);
        let log = least > 0.0 && losses.clone().any(|loss| loss > LOG_FROM * least);
        let losses = losses.chain((!log).then_some(0.0));
        (self.plot("Loss", if log { "loss, logarithmic" } else { "loss" }, losses, log))
            .line("training", &train)
            .dotted_line("validation", &valid)
    }

    fn rate_plot(&self) -> Plot {
        let rates = self.within_epochs(|epoch| &epoch.rates);
        self.plot("Learning rate", "of the head", heights(&rates).chain([0.0]), false)
            .line("rate", &rates)
    }

    /// `metrics` are all shares, which can reach 100, or else one error, which can reach 0.
    fn metric_plot(&self, metrics: &[Metric], unit: &str) -> Plot {
        let lines: Vec<_> = metrics.iter().map(|&metric| self.after_epochs(metric)).collect();
        let title = if let [only] = metrics { only.title } else { "Scores" };
        let perfect = metrics.iter().map(|metric| if metric.is_share { 100.0 } else { 0.0 });
        let plot = self.plot(title, unit, heights(&lines.concat()).chain(perfect), false);
        (metrics.iter().zip(&lines))
            .fold(plot, |plot, (metric, line)| plot.dotted_line(metric.title, line))
    }

    /// An empty plot over the epochs, with the stages named.
    fn plot(
        &self,
        title: &str,
        unit: &str,
        heights: impl Iterator<Item = f64> + Clone,
        log: bool,
    ) -> Plot {
        let x = Axis::around([0.0, self.epochs.len() as f64].into_iter(), false);
        let y = Axis::around(heights, log);
        let mut plot =
            Plot::new(title, ("epoch", x), (unit, y)).flag("saved", (self.kept + 1) as f64);
        let mut start = 0.0;
        for stage in self.epochs.chunk_by(|a, b| a.stage == b.stage) {
            let end = start + stage.len() as f64;
            plot = plot.band(&stage[0].phase, start, end);
            start = end;
        }
        plot
    }

    /// Epoch i, counted from 0, runs from x = i to i + 1.
    fn within_epochs(&self, values: impl Fn(&Epoch) -> &Vec<f64>) -> Vec<Point> {
        let points = self.epochs.iter().enumerate().flat_map(|(index, epoch)| {
            let values = values(epoch);
            let x = move |step: usize| index as f64 + step as f64 / values.len() as f64;
            (1..).map(x).zip(values.iter().copied())
        });
        points.collect()
    }

    fn after_epochs(&self, metric: Metric) -> Vec<Point> {
        let scale = if metric.is_share { 100.0 } else { 1.0 };
        let point =
            |(x, epoch): (u32, &Epoch)| Some((x.into(), scale * epoch.metrics.get(metric.name)?));
        (1..).zip(&self.epochs).filter_map(point).collect()
    }

    fn table(&self, metrics: &[Metric]) -> Markup {
        let train_loss = Metric::named("train_loss");
        let titles = metrics.iter().map(|metric| metric.title);
        let header: Vec<_> =
            ["Epoch", train_loss.title].into_iter().chain(titles).chain(["Time"]).collect();
        let row = |(number, epoch): (usize, &Epoch)| {
            html! {
                tr {
                    @let saved = if number == self.kept + 1 { ", saved" } else { "" };
                    (table::name(&format!("{number}, {}{saved}", epoch.phase)))
                    (table::figure(train_loss, Some(epoch.train_loss)))
                    @for &metric in metrics {
                        (table::figure(metric, epoch.metrics.get(metric.name)))
                    }
                    (table::cell(epoch.seconds, &duration(epoch.seconds)))
                }
            }
        };
        table::sortable("Epochs", &header, &(1..).zip(&self.epochs).map(row).collect::<Vec<_>>())
    }
}
