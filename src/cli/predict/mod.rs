//! `onecycle predict`.

mod draw;
mod rows;
mod sort;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use onecycle::data::thumbnail;
use onecycle::experiment::{Selection, Trained};
use onecycle::progress::{Progress, Unit};
use onecycle::task::TaskSpec;
use onecycle::train::{Answer, Doubtful, Ensemble, ModelFile};

use super::Context;
use super::arguments::{EnsembleArgs, ThresholdArgs};
use super::images::ImageArgs;
use draw::Drawer;
use rows::Rows;
use sort::Sorter;

/// Predict for image files or folders, as CSV
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onecycle predict photos/ > predictions.csv
  onecycle predict --model model.safetensors --json cat.jpg
  onecycle predict photos/ --doubtful 20 --draw to-label/
  onecycle predict photos/ --run folds/ --sort-into sorted/")]
pub struct Args {
    #[command(flatten)]
    images: ImageArgs,
    #[command(flatten)]
    models: EnsembleArgs,
    #[command(flatten)]
    threshold: ThresholdArgs,
    /// Blend in four augmented passes over each image
    #[arg(long)]
    tta: bool,
    /// Answer only for the N images that are most worth labelling next
    #[arg(long, value_name = "N")]
    doubtful: Option<NonZeroUsize>,
    /// Also link or copy each image into DIR/LABEL/, DIR/_unsure/ or DIR/_unfamiliar/
    #[arg(long, value_name = "DIR")]
    sort_into: Option<PathBuf>,
    /// Sort an image into _unsure/ if its margin, from 0 to 1, is below this
    #[arg(long, value_name = "M", default_value = "0.5", requires = "sort_into", value_parser = margin)]
    min_margin: f32,
    /// Also write each image into DIR with its points or labels drawn on it
    #[arg(long, value_name = "DIR")]
    draw: Option<PathBuf>,
}

fn margin(text: &str) -> Result<f32> {
    let margin = text.parse()?;
    ensure!((0.0..=1.0).contains(&margin), "a margin is from 0 to 1");
    Ok(margin)
}

impl Args {
    /// The models, and the task by which labels are chosen: the first one's, with any `--thresh`.
    fn open_models(&self, context: &Context) -> Result<(Vec<ModelFile>, TaskSpec)> {
        let mut files = self.models.open(context)?;
        let spec = self.threshold.apply(&files[0].card().task)?;
        files[0].task = spec.build()?;
        Ok((files, spec))
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let terminal = &context.terminal;
    let (files, spec) = args.open_models(context)?;
    let mut ensemble = Ensemble::new(&files, &context.compute()?, args.tta)?;
    ensemble.warn_of_idle_tta(terminal);

    let sorter = args.sort_into.as_deref().map(|it| Sorter::new(it, &spec, args.min_margin));
    let mut sorter = sorter.transpose()?;
    let range = files[0].card().transforms.images.range;
    let mut drawer = args.draw.as_deref().map(|it| Drawer::new(it, range)).transpose()?;
    let outputs = sorter.iter().map(Sorter::folder).chain(drawer.iter().map(Drawer::folder));
    let mut images = args.images.open(outputs.map(PathBuf::from).collect(), terminal)?;
    let rows = Rows::start(&files[0], context.json)?;

    // Files come first, so that whoever reads a row finds them in place.
    let mut deliver = |answers: &[(PathBuf, Answer)]| {
        sorter.iter_mut().try_for_each(|sorter| sorter.sort(answers))?;
        drawer.iter_mut().try_for_each(|drawer| drawer.draw(answers))?;
        terminal.suspend(|| rows.print(answers))
    };
    let mut doubtful = args.doubtful.map(|wanted| Doubtful::new(&spec, wanted.get()));
    let size = ensemble.batch_size();
    terminal.start("predicting", None, Unit::Images);
    while let Some(answers) = images.answer_batch(size, |paths| ensemble.answer(paths))? {
        match &mut doubtful {
            Some(doubtful) => {
                answers.into_iter().try_for_each(|(path, answer)| doubtful.offer(path, answer))?;
            }
            None => deliver(&answers)?,
        }
    }
    if let Some(doubtful) = doubtful {
        let model = Some(files[0].path.clone());
        let known = Trained::find(Selection { model, ..Selection::default() })?.labelled()?;
        let is_labelled = |path: &PathBuf| {
            !known.is_empty()
                && thumbnail(path, 1, range).is_ok_and(|(info, _)| known.contains(&info.digest))
        };
        doubtful.finish(is_labelled)?.chunks(size).try_for_each(deliver)?;
    }
    if let Some(sorter) = sorter {
        terminal.note(&sorter.summary());
    }
    ensemble.warn_of_store(terminal);
    images.finish()
}
