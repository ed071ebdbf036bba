//! `onecycle check`

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use onecycle::data::{
    DataDigest, Dataset, Keep, LabelCount, Problem, ProblemGroup, Severity, TaskKind,
};
use onecycle::task::TaskSpec;
use serde::Serialize;

use super::{ConfigArgs, Context, output};

/// How many problems of each kind are listed without `--all`.
const SHOWN: usize = 10;

/// Audit the data without training
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onecycle check --data photos")]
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
    let report = Report::of(&dataset);
    if context.json {
        output::json(&report)?;
    } else {
        report.print(if args.all { usize::MAX } else { SHOWN })?;
    }

    let mut errors = dataset.problems.iter().filter(|problem| problem.severity == Severity::Error);
    if let Some(first) = errors.next() {
        match errors.count() {
            0 => bail!("training cannot start: {first}"),
            more => bail!("training cannot start: {first} (and {more} more)"),
        }
    }
    // These refuse settings that do not fit the data.
    experiment.transforms(&dataset, &context.terminal)?;
    TaskSpec::fit(&experiment.config.task, &dataset)?;
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    task: TaskKind,
    train: usize,
    valid: usize,
    labels: BTreeMap<&'a str, usize>,
    labels_by_split: BTreeMap<&'a str, LabelCount>,
    /// Of the images' sides, then of the coordinates or values. A misread number stands out here.
    ranges: Vec<Range>,
    digest: DataDigest,
    problems: &'a [Problem],
}

impl<'a> Report<'a> {
    fn of(dataset: &'a Dataset) -> Self {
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
