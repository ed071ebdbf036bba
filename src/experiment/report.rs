//! Gathers what a report tells, for a run that is finishing and for any saved model alike.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::load::reread;
use super::{Summary, Trained, shareable};
use crate::data::Pass;
use crate::kernels::{Compute, Images};
use crate::model::Model;
use crate::progress::Progress;
use crate::report::page::{self, DataCheck, HeatMap, History, Image, Page, TrainingDoubts};
use crate::run::{Hardware, Run, atomic, json};
use crate::task::{Scores, Suspect};
use crate::train::{Doubted, Epoch, ModelCard, Scored, Validation};

/// The heat maps are made in batches that fit any machine that could train the model.
const HEAT_BATCH: usize = 8;

pub(super) struct Report<'a> {
    /// The model's file or its run's folder, which names the page.
    pub subject: &'a Path,
    pub run: Option<&'a Run>,
    pub card: &'a ModelCard,
    pub validation: &'a Validation,
    pub scores: &'a Scores,
    pub other_data: Option<String>,
}

impl Trained {
    /// Writes the report to `out`, or else into the model's run or beside its file, and gives
    /// its path. A report on other data than the run's has a name of its own.
    pub fn report(
        &self,
        out: Option<&Path>,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<PathBuf> {
        let file = &self.file;
        let run = self.own_run()?;
        let compute = Compute::announced(hardware.options(), progress)?;
        let validation = self.validation_on(|| Ok(compute.clone()), false, hardware, progress)?;
        let mut model = file.model(&compute)?;
        let report = Report {
            subject: run.map_or(&file.path, Run::folder),
            run,
            card: file.card(),
            validation: &validation,
            scores: &validation.assess(&file.card().task)?,
            other_data: self.other_data(),
        };
        let path = match (out, run) {
            (Some(out), _) => out.to_owned(),
            (None, Some(run)) => match &report.other_data {
                Some(data) => run.folder().join(other_report(data)),
                None => run.report(),
            },
            (None, None) => file.path.with_extension("report.html"),
        };
        report.write(&path, &mut model, progress)?;
        Ok(path)
    }
}

impl Report<'_> {
    pub fn write(self, path: &Path, model: &mut Model, progress: &dyn Progress) -> Result<()> {
        let Self { subject, run, card, validation, scores, other_data } = self;
        let doubted = validation.doubted.as_deref().map(|doubted| {
            let suspect =
                |(image, &Doubted { label, is_given, probability, .. }): (usize, &Doubted)| {
                    (shown(&doubted[image].image), Suspect { image, label, is_given, probability })
                };
            let (images, suspects) = doubted.iter().enumerate().map(suspect).unzip();
            TrainingDoubts { images, suspects }
        });
        let name = subject.canonicalize()?.file_name().unwrap_or_default().display().to_string();
        let config =
            run.and_then(|run| optional(run.record(), progress)).map(|record| record.config);
        let folder = config.as_deref().and_then(data_folder);
        let check: Option<DataCheck> =
            run.and_then(|run| optional(json::load(&run.check()), progress));
        let page = Page {
            path: typed(subject).unwrap_or_else(|| name.clone()),
            title: name,
            has_run: run.is_some(),
            arch: card.network.arch,
            spec: &card.task,
            task: &*card.task.build()?,
            transforms: &card.transforms,
            images: validation.images.iter().map(shown).collect(),
            doubted,
            is_cross_validated: validation.is_cross_validated,
            outputs: &validation.outputs,
            scores,
            other_data: other_data.as_deref().map(shareable::source),
            history: run.and_then(|run| optional(Summary::load(run), progress)).map(history),
            check: check
                .map(|check| check.reworded(|text| shareable::message(text, folder.as_deref()))),
            config: config.as_deref().map(shareable::config),
        };
        atomic::write_text(path, &page.html(&heat_maps(&page, model)?, progress)?)
    }
}

/// Those that `page` wants. It tells the user itself of any image that cannot be read.
fn heat_maps(page: &Page, model: &mut Model) -> Result<BTreeMap<usize, HeatMap>> {
    let size = page.transforms.images.size;
    let render = |(image, direction): (usize, Vec<f32>)| {
        let mut pixels = vec![0; size.area() * 3];
        page.transforms.render_file(page.images[image].path, Pass::Valid, &mut pixels).ok()?;
        Some((image, direction, pixels))
    };
    let rendered: Vec<_> = page.wanted_heat_maps().into_par_iter().filter_map(render).collect();
    let mut maps = BTreeMap::new();
    for batch in rendered.chunks(HEAT_BATCH) {
        let count = batch.len();
        let pixels: Vec<_> = batch.iter().flat_map(|(.., pixels)| pixels).copied().collect();
        let directions = batch.iter().flat_map(|(_, direction, _)| direction).copied();
        let directions = Tensor::from_vec(directions.collect(), (count, ()), &Device::Cpu)?;
        let heat = model.saliency(Images { pixels: &pixels, count, size }, &directions)?;
        maps.extend(batch.iter().map(|&(image, ..)| image).zip(heat.to_vec3()?));
    }
    Ok(maps)
}

/// The way to `subject` from the current folder. One that lies elsewhere has none, since the page
/// is to hold no absolute path.
fn typed(subject: &Path) -> Option<String> {
    let whole = std::path::absolute(subject).ok()?;
    let current = std::env::current_dir().ok().filter(|folder| folder.parent().is_some())?;
    let way = whole.strip_prefix(current).ok()?;
    way.to_str().filter(|way| !way.is_empty()).map(str::to_owned)
}

fn shown(image: &Scored) -> Image<'_> {
    Image {
        name: shareable::location(&image.name),
        path: image.path.as_ref(),
        digest: image.digest,
        sample: image.sample(),
    }
}

/// A file that is gone from the run costs only its own section.
fn optional<T>(read: Result<T>, progress: &dyn Progress) -> Option<T> {
    let warn =
        |error: &_| progress.note(&format!("warning: {error:#}; the report goes without it"));
    read.inspect_err(warn).ok()
}

/// `report-NAME.html`, after the last part of the data's path.
fn other_report(data: &str) -> String {
    let data = PathBuf::from(shareable::source(data));
    let name = data.file_stem().map_or("data".into(), |stem| stem.to_string_lossy());
    format!("report-{}.html", name.replace(|letter: char| !letter.is_alphanumeric(), "-"))
}

/// Spells the data's folder as the data check's messages do, with no link resolved.
fn data_folder(config: &str) -> Option<PathBuf> {
    let root = PathBuf::from(reread(config, &[]).ok()?.data.root);
    if root.is_file() { root.parent().map(Path::to_owned) } else { Some(root) }
}

fn history(summary: Summary) -> History {
    let row = |epoch: Epoch| page::Epoch {
        stage: epoch.stage,
        rates: epoch.curve.iter().map(|step| step.lr.into()).collect(),
        losses: epoch.curve.iter().map(|step| step.loss.into()).collect(),
        phase: epoch.phase,
        train_loss: epoch.train_loss,
        metrics: epoch.metrics,
        seconds: epoch.seconds,
    };
    History { epochs: summary.history.into_iter().map(row).collect(), kept: summary.kept }
}
