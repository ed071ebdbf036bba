//! A row of a comparison, and its means over folds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use toml::Value;

use super::entry::Entry;
use crate::experiment::settings::FOLDS;
use crate::task::{Intervals, Metrics};

/// What each task is ranked by.
pub(super) const HEADLINES: [&str; 4] = ["map", "accuracy", "mse", "rmse"];

/// One run, or the folds of one config.
#[derive(Serialize)]
pub struct Row {
    /// The run's folder. Folds have what their folders begin with, and a `*`.
    pub name: String,
    /// What the table, the notes and the plot call it, such as `#2` or `b1`.
    pub label: String,
    /// Rows of one set share validation images, and only they are ranked against each other.
    pub set: usize,
    /// The rank within its set, from 1. It is `None` if the row shares no images with any other.
    pub rank: Option<usize>,
    /// Names the set's best row and the row above this one, if their lead may be chance.
    pub too_close_to: Vec<String>,
    pub runs: Vec<String>,
    /// How many folds the data was divided into, which is more than `runs` if some are missing.
    pub folds: Option<usize>,
    /// This holds only the settings that are not the same in every row.
    pub settings: BTreeMap<String, Value>,
    /// These are means over `runs`, as are `seconds` and `epochs`.
    pub metrics: Metrics,
    pub intervals: Intervals,
    /// The sample standard deviations. Empty for one run.
    pub spread: Metrics,
    pub seconds: f64,
    /// The metrics after each epoch that all of `runs` have.
    #[serde(skip)]
    pub epochs: Vec<Metrics>,
}

impl Row {
    pub(super) fn new(group: &[Entry], differing: &BTreeSet<String>) -> Self {
        let runs: Vec<_> = group.iter().map(|entry| entry.summary.run.clone()).collect();
        let mut settings = group[0].settings.clone();
        let folds = settings.get(FOLDS).and_then(|folds| folds.as_integer()?.try_into().ok());
        settings.retain(|key, _| differing.contains(key));
        let finals: Vec<_> = group.iter().map(|entry| &entry.summary.metrics).collect();
        let epoch = |index: usize| {
            let epochs = group.iter().map(|entry| Some(&entry.summary.history.get(index)?.metrics));
            Some(summarise(&epochs.collect::<Option<Vec<_>>>()?, mean))
        };
        Self {
            name: common_name(&runs),
            label: String::new(),
            set: 0,
            rank: None,
            too_close_to: Vec::new(),
            runs,
            folds,
            settings,
            metrics: summarise(&finals, mean),
            intervals: pooled_intervals(group),
            spread: if group.len() > 1 {
                summarise(&finals, deviation)
            } else {
                Metrics::default()
            },
            seconds: mean(&group.iter().map(Entry::seconds).collect::<Vec<_>>()),
            epochs: (0..).map_while(epoch).collect(),
        }
    }

    /// The metric that ranks it.
    pub fn headline(&self) -> &'static str {
        HEADLINES.into_iter().find(|name| self.metrics.get(name).is_some()).unwrap_or("valid_loss")
    }

    /// A figure that is lower for a better row.
    pub(super) fn standing(&self) -> f64 {
        let value = self.metrics.get(self.headline()).unwrap_or_default();
        if Metrics::is_error(self.headline()) { value } else { -value }
    }
}

/// Gives intervals for the means over folds, which validate on different images and so err
/// independently.
fn pooled_intervals(group: &[Entry]) -> Intervals {
    let pooled = |name| {
        let mut sum = 0.0;
        let mut squares = [0.0; 2];
        for Entry { summary, .. } in group {
            let value = summary.metrics.get(name)?;
            sum += value;
            let ends = summary.intervals.get(name)?;
            squares = [0, 1].map(|end| squares[end] + (ends[end] - value).powi(2));
        }
        let [below, above] = squares.map(f64::sqrt);
        Some((name, [sum - below, sum + above].map(|end| end / group.len() as f64)))
    };
    group[0].summary.metrics.iter().filter_map(|(name, _)| pooled(name)).collect()
}

fn common_name(runs: &[String]) -> String {
    let mut name = runs[0].clone();
    while !runs.iter().all(|run| run.starts_with(&name)) {
        name.pop();
    }
    if runs.len() > 1 { name + "*" } else { name }
}

/// `statistic` of each metric over `runs`.
fn summarise(runs: &[&Metrics], statistic: fn(&[f64]) -> f64) -> Metrics {
    let values = |name| runs.iter().filter_map(|run| run.get(name)).collect::<Vec<_>>();
    Metrics::new(runs[0].iter().map(|(name, _)| (name, statistic(&values(name)))))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (squares / (values.len() - 1) as f64).sqrt()
}
