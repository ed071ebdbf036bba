//! `onecycle predict`.

use std::cell::Cell;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use onecycle::data::{PREDICTED_BY, TaskKind, image_files};
use onecycle::progress::{Progress, Unit};
use onecycle::task::Prediction;
use onecycle::train::Predictor;
use serde::Serialize;

use super::arguments::ThresholdArgs;
use super::{Context, ModelArgs, output};

/// Predict for image files or folders, as CSV
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle predict photos/ > predictions.csv
  onecycle predict --model model.safetensors --json cat.jpg")]
pub struct Args {
    /// Images, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    threshold: ThresholdArgs,
    /// Blend in four augmented passes over each image
    #[arg(long)]
    tta: bool,
}

#[derive(Serialize)]
struct Line {
    path: String,
    #[serde(flatten)]
    prediction: Prediction,
}

impl Line {
    /// `mark` ends a row of CSV.
    fn print(&self, json: bool, mark: &[String]) -> Result<()> {
        if json {
            output::json(self)
        } else {
            output::csv(&[vec![self.path.clone()], self.prediction.cells(), mark.to_vec()].concat())
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    let mut file = args.model.open(context)?.file;
    file.task = args.threshold.apply(&file.card().task)?.build()?;
    let mut predictor = Predictor::new(&file, &context.compute()?, args.tta)?;
    predictor.warn_of_idle_tta(terminal);
    // Without a mark, predicted points and values could later pass for annotations.
    let needs_mark = matches!(file.card().task.kind(), TaskKind::Points | TaskKind::Values);
    let [title, mark] = [PREDICTED_BY, env!("CARGO_PKG_NAME")]
        .map(|cell| Vec::from_iter(needs_mark.then(|| cell.to_owned())));
    if !context.json {
        output::csv(&[vec!["path".into()], file.task.csv_header(), title].concat())?;
    }

    terminal.start("predicting", None, Unit::Images);
    let (mut predicted, failed) = (0, Cell::new(0));
    let report = |error: anyhow::Error| {
        terminal.note(&format!("error: {error:#}"));
        failed.set(failed.get() + 1);
    };
    let files = args.paths.iter().flat_map(|path| image_files(path));
    let mut files = files.filter_map(|file| file.map_err(report).ok()).peekable();
    while files.peek().is_some() {
        let paths: Vec<_> = files.by_ref().take(predictor.batch_size()).collect();
        let lines: Vec<_> = (paths.iter().zip(predictor.predict(&paths)?))
            .filter_map(|(path, answer)| {
                Some(Line {
                    path: path.display().to_string(),
                    prediction: answer.map_err(report).ok()?,
                })
            })
            .collect();
        predicted += lines.len();
        terminal.suspend(|| lines.iter().try_for_each(|line| line.print(context.json, &mark)))?;
        terminal.advance(paths.len() as u64);
    }
    let failed = failed.get();
    ensure!(failed == 0, "{failed} of {} files have no answer", predicted + failed);
    ensure!(predicted > 0, "found no image in {}", args.paths[0].display());
    Ok(())
}
