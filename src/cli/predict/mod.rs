//! `onecycle predict`.

mod draw;
mod rows;
mod sort;
mod tally;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onecycle::data::OwnOutput;
use onecycle::data::thumbnail;
use onecycle::experiment::{Selection, Trained, runs_in};
use onecycle::progress::{Progress, Unit};
use onecycle::run::atomic;
use onecycle::task::TaskSpec;
use onecycle::train::{Answer, Doubtful, Ensemble, ModelFile};

use super::context::Context;
use super::destination::Destination;
use super::images::ImageArgs;
use super::model_args::{NewestArgs, ThresholdArgs};
use draw::Drawer;
use rows::Rows;
use sort::Sorter;
use tally::Tally;

/// Predict for image files or folders, as CSV
#[derive(clap::Args)]
#[command(override_usage = "onecycle predict [OPTIONS] [RUN] <PATH>...")]
#[command(after_help = "Examples:
  onecycle predict photos/ --out predictions.csv
  onecycle predict model.safetensors cat.jpg --json
  onecycle predict photos/ --doubtful 20 --draw to-label/
  onecycle predict photos/ --run folds/ --sort-into sorted/")]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    /// A finished run's folder, a model file or a folder of folds. Repeat it to average several
    /// [default: the newest run under runs/]
    #[arg(long = "run", visible_alias = "model", value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Write the table to this file, and not to stdout. A .jsonl or .json file gets a line of JSON
    /// for each image
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threshold: ThresholdArgs,
    /// Blend in four augmented passes over each image, if the model was trained with augmentation
    #[arg(long)]
    tta: bool,
    /// Answer only for the N images that are most worth labelling next
    #[arg(long, value_name = "N")]
    doubtful: Option<NonZeroUsize>,
    /// Also link or copy each image into DIR/LABEL/, DIR/_unsure/ or DIR/_unfamiliar/
    #[arg(long, value_name = "DIR")]
    sort_into: Option<PathBuf>,
    /// Sort an image into _unsure/ if its answer leads by less than this, from 0 to 1
    #[arg(long, value_name = "M", default_value = "0.5", requires = "sort_into", value_parser = margin)]
    min_margin: f32,
    /// Also write each image into DIR with its labels, points or values drawn on it
    #[arg(long, value_name = "DIR")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    newest: NewestArgs,
}

fn margin(text: &str) -> Result<f32> {
    let margin = text.parse()?;
    ensure!((0.0..=1.0).contains(&margin), "a margin is from 0 to 1");
    Ok(margin)
}

impl Args {
    /// The models, and the task by which labels are chosen: the first one's, with any `--thresh`.
    fn open_models(&self, context: &Context) -> Result<(Vec<ModelFile>, TaskSpec)> {
        let mut files = Vec::new();
        for path in &self.runs {
            for run in runs_in(path)? {
                files.push(self.newest.open(Some(run), context)?.file);
            }
        }
        if files.is_empty() {
            files.push(self.newest.open(None, context)?.file);
        }
        let spec = self.threshold.apply(&files[0].card().task)?;
        files[0].task = spec.build()?;
        Ok((files, spec))
    }

    /// The file that `--out` stands for, and whether the rows are JSON.
    fn destination(&self, json: bool) -> Result<(Option<Destination>, bool)> {
        let Some(out) = &self.out else { return Ok((None, json)) };
        let (usual, json) = match out.extension().and_then(|extension| extension.to_str()) {
            Some("json") => ("predictions.json", true),
            extension if json || extension == Some("jsonl") => ("predictions.jsonl", true),
            _ => ("predictions.csv", false),
        };
        Ok((Some(Destination::of_table(out, usual, OwnOutput::Predictions)?), json))
    }
}

pub fn run(mut args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    args.runs.splice(..0, args.images.take_model()?);
    let (destination, json) = args.destination(context.json)?;
    let (files, spec) = args.open_models(context)?;
    let mut ensemble = Ensemble::new(&files, &context.compute()?, args.tta)?;
    ensemble.warn_of_idle_tta(terminal);

    let sorter = args.sort_into.as_deref().map(|it| Sorter::new(it, &spec, args.min_margin));
    let mut sorter = sorter.transpose()?;
    let range = files[0].card().transforms.images.range;
    let mut drawer = args.draw.as_deref().map(|it| Drawer::new(it, range)).transpose()?;
    let outputs = sorter.iter().map(Sorter::folder).chain(drawer.iter().map(Drawer::folder));
    let mut images = args.images.open(outputs.map(Path::to_owned).collect(), terminal)?;
    let mut tally = Tally::default();

    let mut predict = |file: Option<&mut dyn Write>| {
        let mut rows = Rows::start(&files[0], json, file)?;
        // Files come first, so that whoever reads a row finds them in place.
        let mut deliver = |answers: &[(PathBuf, Answer)]| {
            sorter.iter_mut().try_for_each(|sorter| sorter.sort(answers))?;
            drawer.iter_mut().try_for_each(|drawer| drawer.draw(answers))?;
            terminal.suspend(|| rows.write(answers))
        };
        let mut doubtful = args.doubtful.map(|wanted| Doubtful::new(&spec, wanted.get()));
        let size = ensemble.batch_size();
        terminal.start("predicting", None, Unit::Images);
        while let Some(answers) = images.answer_batch(size, |paths| ensemble.answer(paths))? {
            answers.iter().for_each(|(_, answer)| tally.add(answer));
            match &mut doubtful {
                Some(doubtful) => {
                    answers.into_iter().try_for_each(|(path, it)| doubtful.offer(path, it))?;
                }
                None => deliver(&answers)?,
            }
        }
        terminal.finish();
        if let Some(doubtful) = doubtful {
            worth_labelling(doubtful, &files[0])?.chunks(size).try_for_each(deliver)?;
        }
        // A mistyped path must not replace an earlier table with an empty one.
        images.require_any()
    };
    match &destination {
        Some(destination) => atomic::write(destination.prepare()?, |file| predict(Some(file)))?,
        None => predict(None)?,
    }

    ensemble.warn_of_store(terminal);
    terminal.note(&tally.to_string());
    if args.doubtful.is_some() {
        terminal.note("only those that are most worth labelling are listed");
    }
    if let Some(sorter) = sorter {
        terminal.note(&sorter.summary());
    }
    if let Some(destination) = destination {
        terminal.note(&format!("saved {}", destination.path().display()));
    }
    images.finish()
}

/// The picks of `doubtful`, where the images that `model`'s run had labels for come last.
fn worth_labelling(
    doubtful: Doubtful<PathBuf>,
    model: &ModelFile,
) -> Result<Vec<(PathBuf, Answer)>> {
    let range = model.card().transforms.images.range;
    let known = Trained::find(Selection::of(&model.path))?.labelled()?;
    doubtful.finish(|path| {
        !known.is_empty()
            && thumbnail(path, 1, range).is_ok_and(|(info, _)| known.contains(&info.digest))
    })
}
