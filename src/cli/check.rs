//! `onecycle check`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use onecycle::data::{
    DataDigest, Dataset, Keep, LabelCount, Problem, ProblemGroup, Severity, TaskKind,
};
use onecycle::kernels::Compute;
use onecycle::progress::Progress;
use serde::Serialize;

use super::context::Context;
use super::data_args::ConfigArgs;
use super::output;

/// How many problems of each kind are listed without `--all`.
const SHOWN: usize = 10;

/// Say what the data holds and what is wrong with it, without training
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle check photos/")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// List every problem, not only the first ten of each kind
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let experiment = args.config.load(context)?;
    let dataset = experiment.open_data(Keep::nothing(), &context.terminal)?;
    let report = Report::of(&dataset, experiment.config.images.range.or(dataset.range));
    if context.json {
        output::json(&report)?;
    } else {
        report.print(if args.all { usize::MAX } else { SHOWN })?;
    }

    if experiment.cross_validates(&dataset) {
        context
            .terminal
            .note("that split leaves too few images to score on, so training will learn from all of them, and score by cross-validation");
    }

    let mut errors = dataset.problems.iter().filter(|problem| problem.severity == Severity::Error);
    if let Some(first) = errors.next() {
        match errors.count() {
            0 => bail!("training cannot start: {first}"),
            more => bail!("training cannot start: {first} (and {more} more)"),
        }
    }
    experiment.rehearse(dataset, Compute::start(context.hardware.options())?, &context.terminal)
}

#[derive(Serialize)]
struct Report<'a> {
    task: TaskKind,
    train: usize,
    valid: usize,
    test: usize,
    unlabelled: usize,
    /// Their names, or their numbers where the data names none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    points: Vec<String>,
    /// Over all images of both sides, as is the next.
    masked_points: usize,
    unknown_labels: usize,
    /// For images of more than 8 bits, the levels of black and white.
    #[serde(skip_serializing_if = "Option::is_none")]
    levels: Option<[f64; 2]>,
    labels: BTreeMap<&'a str, usize>,
    labels_by_split: BTreeMap<&'a str, LabelCount>,
    /// Of the images' sides, then of the coordinates or values. A misread number stands out here.
    ranges: Vec<Range>,
    digest: DataDigest,
    problems: &'a [Problem],
}

impl<'a> Report<'a> {
    fn of(dataset: &'a Dataset, range: Option<onecycle::data::Range>) -> Self {
        let used = || dataset.train.iter().chain(&dataset.valid).copied();
        let images = || used().filter_map(|item| dataset.store.info(item).ok());
        let annotations = || used().map(|item| &dataset.items[item].annotation);
        let points = || annotations().flat_map(|annotation| annotation.points()).flatten();
        let mut ranges = vec![
            Range::of("image width", images().map(|image| image.width.into())),
            Range::of("image height", images().map(|image| image.height.into())),
            Range::of("x", points().map(|&[x, _]| x.into())),
            Range::of("y", points().map(|&[_, y]| y.into())),
        ];
        for (column, name) in dataset.columns.iter().enumerate() {
            ranges
                .push(Range::of(name, annotations().map(|annotation| annotation.values()[column])));
        }
        let counts = dataset.label_counts();
        Self {
            task: dataset.kind,
            train: dataset.train.len(),
            valid: dataset.valid.len(),
            test: dataset.test,
            unlabelled: dataset.unlabelled,
            points: match (&dataset.point_names[..], dataset.items.first()) {
                ([], Some(item)) => {
                    (0..item.annotation.points().len()).map(|it| it.to_string()).collect()
                }
                (names, _) => names.to_vec(),
            },
            masked_points: annotations()
                .flat_map(|it| it.points())
                .filter(|it| it.is_none())
                .count(),
            unknown_labels: annotations().map(|annotation| annotation.unknown().len()).sum(),
            levels: range.map(|range| range.ends()),
            labels: counts
                .iter()
                .map(|(&label, count)| (label, count.train + count.valid))
                .collect(),
            labels_by_split: counts,
            ranges: ranges.into_iter().flatten().collect(),
            digest: dataset.digest(),
            problems: &dataset.problems,
        }
    }

    fn print(&self, shown: usize) -> Result<()> {
        let Self { task, train, valid, .. } = self;
        output::line(format!("{task}: {train} training and {valid} validation images"))?;
        for (count, what) in [
            (self.test, "test images are kept for `validate --test`"),
            (self.unlabelled, "unlabelled images are not trained on"),
            (self.masked_points, "points are masked"),
            (self.unknown_labels, "labels are unknown, and masked"),
        ] {
            if count > 0 {
                output::line(format!("{count} {what}"))?;
            }
        }
        if self.points.len() > 1 {
            output::line(format!("points: {}", self.points.join(", ")))?;
        }
        if !self.labels.is_empty() {
            let row = |(label, count): (&&str, &LabelCount)| {
                vec![label.to_string(), count.train.to_string(), count.valid.to_string()]
            };
            output::line("")?;
            output::table(&["label", "train", "valid"], self.labels_by_split.iter().map(row))?;
        }
        if !self.ranges.is_empty() {
            output::line("")?;
            output::table(&["", "least", "median", "most"], self.ranges.iter().map(Range::row))?;
        }
        for group in ProblemGroup::all(self.problems, shown) {
            output::line(format!("\n{}: {group}", group.severity))?;
        }
        if self.problems.is_empty() {
            output::line("\nno problems")?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Range {
    name: String,
    least: f64,
    median: f64,
    most: f64,
}

impl Range {
    fn of(name: &str, numbers: impl Iterator<Item = f64>) -> Option<Self> {
        let mut numbers: Vec<_> = numbers.collect();
        numbers.sort_unstable_by(f64::total_cmp);
        Some(Self {
            name: name.into(),
            least: *numbers.first()?,
            median: numbers[numbers.len() / 2],
            most: *numbers.last()?,
        })
    }

    fn row(&self) -> Vec<String> {
        // Seven digits are enough to recognise a number by.
        let short = |number: f64| (number as f32).to_string();
        vec![self.name.clone(), short(self.least), short(self.median), short(self.most)]
    }
}
