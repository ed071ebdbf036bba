//! The run's curves: loss, learning rate and metrics.

use maud::{Markup, html};

use super::plot::{Plot, Point};
use super::{Section, table};
use crate::format::duration;
use crate::report::chart::axis::Axis;
use crate::task::{Metric, Metrics};

/// A loss that falls by more than this factor is drawn on a logarithmic axis.
const LOG_FROM: f64 = 100.0;

pub struct History {
    pub rounds: Vec<Round>,
    /// The index of the round whose weights were saved.
    pub kept: usize,
}

/// The training up to one validation: an epoch, or a whole probe.
pub struct Round {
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
    let names = history.rounds.first()?.metrics.iter().map(|(name, _)| name);
    let metrics: Vec<_> = names.map(Metric::named).collect();
    let is_share = Metric::named(headline).is_share;
    let plotted = |metric: &Metric| metric.name == headline || (is_share && metric.is_share);
    let plotted: Vec<_> = metrics.iter().copied().filter(plotted).collect();
    let body = html! {
        p {
            "The loss is the error that training drives down. If it keeps falling on the training "
            "images while it rises on the validation images, the model is learning them by heart."
            @if history.kept + 1 < history.rounds.len() {
                " The saved model is that of round " (history.kept + 1) "; what came after did no better."
            }
        }
        .plots {
            (history.loss_plot())
            (history.metric_plot(&plotted, if is_share { "percent" } else { "lower is better" }))
            // A solved probe takes no steps.
            @if history.rounds.iter().any(|round| !round.rates.is_empty()) {
                (history.rate_plot())
            }
        }
        details { summary { "Each round in figures" } (history.table(&metrics)) }
    };
    Some(Section { id: "training", title: "Training", body })
}

fn heights(points: &[Point]) -> impl Iterator<Item = f64> + Clone {
    points.iter().map(|point| point.1)
}

impl History {
    fn loss_plot(&self) -> Plot {
        let train = self.within_rounds(|round| &round.losses);
        let valid = self.after_rounds(Metric::named("valid_loss"));
        let losses = heights(&train).chain(heights(&valid));
        let least = losses.clone().fold(f64::INFINITY, f64::min);
        let log = least > 0.0 && losses.clone().any(|loss| loss > LOG_FROM * least);
        let losses = losses.chain((!log).then_some(0.0));
        (self.plot("Loss", if log { "loss, logarithmic" } else { "loss" }, losses, log))
            .line("training", &train)
            .dotted_line("validation", &valid)
    }

    fn rate_plot(&self) -> Plot {
        let rates = self.within_rounds(|round| &round.rates);
        self.plot("Learning rate", "of the head", heights(&rates).chain([0.0]), false)
            .line("rate", &rates)
    }

    /// `metrics` are all shares, which can reach 100, or else one error, which can reach 0.
    fn metric_plot(&self, metrics: &[Metric], unit: &str) -> Plot {
        let lines: Vec<_> = metrics.iter().map(|&metric| self.after_rounds(metric)).collect();
        let title = if let [only] = metrics { only.title } else { "Scores" };
        let perfect = metrics.iter().map(|metric| if metric.is_share { 100.0 } else { 0.0 });
        let plot = self.plot(title, unit, heights(&lines.concat()).chain(perfect), false);
        (metrics.iter().zip(&lines))
            .fold(plot, |plot, (metric, line)| plot.dotted_line(metric.title, line))
    }

    /// An empty plot over the rounds, with the stages named.
    fn plot(
        &self,
        title: &str,
        unit: &str,
        heights: impl Iterator<Item = f64> + Clone,
        log: bool,
    ) -> Plot {
        let has_probe = self.rounds.iter().any(|round| round.phase == "probe");
        let x_label = if has_probe { "round: a probe or an epoch" } else { "epoch" };
        let x = Axis::around([0.0, self.rounds.len() as f64].into_iter(), false);
        let y = Axis::around(heights, log);
        let mut plot = Plot::new(title, (x_label, x), (unit, y));
        let mut start = 0.0;
        for stage in self.rounds.chunk_by(|a, b| a.stage == b.stage) {
            let end = start + stage.len() as f64;
            plot = plot.band(&stage[0].phase, start, end);
            start = end;
        }
        plot
    }

    /// Round i, counted from 0, runs from x = i to i + 1.
    fn within_rounds(&self, values: impl Fn(&Round) -> &Vec<f64>) -> Vec<Point> {
        let points = self.rounds.iter().enumerate().flat_map(|(index, round)| {
            let values = values(round);
            let x = move |step: usize| index as f64 + step as f64 / values.len() as f64;
            (1..).map(x).zip(values.iter().copied())
        });
        points.collect()
    }

    fn after_rounds(&self, metric: Metric) -> Vec<Point> {
        let scale = if metric.is_share { 100.0 } else { 1.0 };
        let point =
            |(x, round): (u32, &Round)| Some((x.into(), scale * round.metrics.get(metric.name)?));
        (1..).zip(&self.rounds).filter_map(point).collect()
    }

    fn table(&self, metrics: &[Metric]) -> Markup {
        let train_loss = Metric::named("train_loss");
        let titles = metrics.iter().map(|metric| metric.title);
        let header: Vec<_> =
            ["Round", train_loss.title].into_iter().chain(titles).chain(["Time"]).collect();
        let row = |(number, round): (usize, &Round)| {
            html! {
                tr {
                    (table::name(&format!("{number}, {}", round.phase)))
                    (table::figure(train_loss, Some(round.train_loss)))
                    @for &metric in metrics {
                        (table::figure(metric, round.metrics.get(metric.name)))
                    }
                    (table::cell(round.seconds, &duration(round.seconds)))
                }
            }
        };
        table::sortable("Rounds", &header, &(1..).zip(&self.rounds).map(row).collect::<Vec<_>>())
    }
}
