//! `onecycle info`.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::DecimalBytes;
use onecycle::data::TaskKind;
use onecycle::format::{count, counted};
use onecycle::model::{Arch, HeadKind};
use onecycle::task::{Metric, NeedThreshold, Provenance, TaskSpec};
use serde::Serialize;

use super::context::Context;
use super::model_args::{NewestArgs, RunArgs};
use super::output::{self, Table};
use super::scores::INTERVAL;

/// Describe a model: task, labels, thresholds, size, score and training data
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle info runs/pets-1
  onecycle info model.safetensors --json")]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    newest: NewestArgs,
}

#[derive(Serialize)]
struct Info<'a> {
    model: String,
    bytes: u64,
    task: TaskKind,
    arch: Arch,
    head: HeadKind,
    /// The height and width that images are resized to.
    size: [usize; 2],
    /// The names of the labels, the points or the values.
    labels: Vec<String>,
    /// Of the labels that have one.
    thresholds: BTreeMap<String, f64>,
    needs: &'a [NeedThreshold],
    provenance: Option<Provenance>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let trained = args.newest.open(args.run.path(), context)?;
    trained.verify()?;
    let file = &trained.file;
    let spec = &file.card().task;
    let size = file.card().transforms.images.size;
    let info = Info {
        model: file.path.display().to_string(),
        bytes: file.path.metadata()?.len(),
        task: spec.kind(),
        arch: file.spec().arch,
        head: file.spec().head,
        size: [size.height, size.width],
        labels: spec.answer_names(),
        thresholds: thresholds(spec),
        needs: spec.needs(),
        provenance: trained.provenance()?,
    };
    if context.json { output::json(&info) } else { info.print() }
}

fn thresholds(spec: &TaskSpec) -> BTreeMap<String, f64> {
    let of_needs = spec.needs().iter().map(|need| (need.label.clone(), need.threshold.get()));
    let of_labels = spec.labels().iter().cloned().zip(spec.thresholds().unwrap_or_default());
    of_labels.chain(of_needs).collect()
}

fn fact(name: &str, text: impl std::fmt::Display) -> Result<()> {
    output::line(format!("{name:<12}{text}"))
}

impl Info<'_> {
    fn print(&self) -> Result<()> {
        let [height, width] = self.size;
        fact("model", format!("{}, {}", self.model, DecimalBytes(self.bytes)))?;
        fact("task", format!("{}: {}", self.task, self.question()))?;
        fact("network", format!("{}, with the {} head", self.arch, self.head))?;
        fact("input", format!("any image, resized to {height} pixels high and {width} wide"))?;
        match &self.provenance {
            Some(provenance) => print_provenance(provenance)?,
            None => {
                fact("trained on", "not known: this file is of release 0.1, and not in its run")?
            }
        }
        self.needs.iter().try_for_each(|need| fact("threshold", need))?;
        output::line("")?;
        self.answers().print()
    }

    fn question(&self) -> String {
        let answers = self.labels.len();
        match self.task {
            TaskKind::SingleLabel => format!("gives each image one of {} classes", count(answers)),
            TaskKind::MultiLabel => {
                format!("gives each image any of {}", counted(answers, "label"))
            }
            TaskKind::Points => format!("finds {} in each image", counted(answers, "point")),
            TaskKind::Values => format!("gives each image {}", counted(answers, "value")),
        }
    }

    fn answers(&self) -> Table {
        let noun = match self.task {
            TaskKind::SingleLabel => "class",
            TaskKind::MultiLabel => "label",
            TaskKind::Points => "point",
            TaskKind::Values => "value",
        };
        let mut table = Table::default();
        table.column(noun, self.labels.iter().cloned());
        if !self.thresholds.is_empty() {
            let threshold = |label| self.thresholds.get(label).map(|&it| output::figure(it));
            let cells = self.labels.iter().map(|label| threshold(label).unwrap_or("-".into()));
            table.column("threshold", cells);
        }
        let label_images = self.provenance.as_ref().map(|provenance| &provenance.label_images);
        if let Some(images) = label_images.filter(|images| !images.is_empty()) {
            let cells = self.labels.iter().map(|label| images.get(label).copied().unwrap_or(0));
            table.column("training images", cells.map(count));
        }
        table
    }
}

fn print_provenance(provenance: &Provenance) -> Result<()> {
    let Provenance { data, weights, images, scored_images, .. } = provenance;
    fact("trained on", format!("{} of {data}", counted(*images, "image")))?;
    fact("began as", weights.as_deref().unwrap_or("random weights"))?;
    if let Some(score) = provenance.score {
        let metric = Metric::named(&provenance.metric);
        let interval = provenance.interval.map_or(String::new(), |ends| {
            format!(" ({INTERVAL}: {})", ends.map(|end| metric.exact_text(end)).join(" to "))
        });
        fact("score", format!("{}{interval}", metric.with_value(score)))?;
        let basis = match provenance.cross_validated {
            true => format!("cross-validated on {}", counted(*scored_images, "image")),
            false => format!("on {}", counted(*scored_images, "validation image")),
        };
        fact("", format!("{basis}, as training ended"))?;
    }
    provenance.verdicts.iter().try_for_each(|verdict| fact("verdict", verdict))
}
