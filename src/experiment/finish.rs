//! The files of a finished run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::earlier::Change;
use super::report::Report;
use super::setup::Setup;
use super::{Summary, provenance, tables};
use crate::data::{Annotation, Exposure, Pass};
use crate::model::Model;
use crate::progress::Progress;
use crate::report::grid::{self, Cell};
use crate::report::page::DataCheck;
use crate::report::png;
use crate::report::{Chart, Series};
use crate::run::{LockedRun, json};
use crate::task::{Metric, Prediction, Scores};
use crate::train::{Epoch, Fitted, ModelCard};

/// The images in `predictions.png`.
const SHOWN: usize = 12;

pub struct Outcome {
    pub summary: Summary,
    pub scores: Scores,
}

impl Setup<'_> {
    /// The model goes last and marks the run as finished. Until then the checkpoint stays, so a
    /// failure here costs only the steps since it.
    pub(super) fn finish(
        &self,
        run: &LockedRun,
        mut fitted: Fitted,
        mut model: Model,
        clock: Instant,
        progress: &dyn Progress,
    ) -> Result<Outcome> {
        let weights = &model.tensors()?;
        let mut transforms = self.transforms.at(self.learner().size(&fitted.stage));
        // It changes no pixel, and may change on resuming.
        transforms.images.cache_mb = None;
        let mut card = ModelCard {
            id: ModelCard::identify(weights)?,
            network: self.model_spec(),
            task: self.spec.clone(),
            transforms,
            familiar: fitted.familiar.take(),
            provenance: None,
        };
        let infos = self.dataset.train.iter().flat_map(|&item| self.dataset.store.info(item));
        fitted.validation.trained_on = infos.map(|info| info.digest).collect();
        fitted.validation.exposure = Exposure::of(&self.dataset);
        fitted.validation.steered_training = self.config.train.is_steered_by_validation();
        fitted.validation.model_id = card.id.clone();
        fitted.validation.identify(&self.dataset);
        if let Some(parent) = self.parent {
            parent.pass_on_exposure(&mut fitted.validation);
            parent.pass_on_doubts(&mut fitted.validation, &self.dataset, self.spec.labels());
        }
        let mut scores = fitted.validation.assess(&self.spec)?;
        let mut provenance = provenance::of(&run.record()?, &fitted.validation, &scores)?;
        let counts = self.dataset.label_counts().into_iter().filter(|(_, count)| count.train > 0);
        provenance.label_images =
            counts.map(|(label, count)| (label.into(), count.train)).collect();
        card.provenance = Some(provenance);
        let change =
            self.earlier.and_then(|it| it.change(&self.spec, &*self.task, &fitted.validation));
        scores.notes.extend(change.as_ref().map(Change::to_string));

        let folder = run.folder();
        fitted.validation.save(&run.validation())?;
        tables::save_scored(
            &folder.join("valid.csv"),
            &fitted.validation,
            &*self.task,
            &scores.losses,
        )?;
        tables::save_doubted(&run.doubted(), &fitted.validation, self.spec.labels())?;
        Epoch::save_all(run, &fitted.history)?;
        loss_chart(&fitted.history).png(&folder.join("loss.png"))?;
        self.draw_predictions(&fitted, &folder.join("predictions.png"))?;
        let summary = Summary {
            run: folder.display().to_string(),
            seconds: clock.elapsed().as_secs_f64(),
            metrics: scores.metrics.clone(),
            intervals: scores.intervals.clone(),
            verdicts: scores.verdicts.clone(),
            notes: scores.notes.clone(),
            unseen: scores.unseen.clone(),
            cross_validated: fitted.validation.is_cross_validated,
            change,
            doubted: fitted.validation.doubted.as_ref().map(Vec::len),
            history: fitted.history,
            kept: fitted.kept,
        };
        json::save(&run.summary(), &summary)?;
        json::save(&run.check(), &DataCheck::of(&self.dataset))?;
        let report = Report {
            subject: folder,
            run: Some(run),
            card: &card,
            validation: &fitted.validation,
            scores: &scores,
            other_data: None,
        };
        try_report(|| report.write(&run.report(), &mut model, progress), progress);
        card.save(&run.model(), weights)?;
        run.tidy();
        Ok(Outcome { summary, scores })
    }

    /// Images from all through the validation set, which is often sorted by class.
    fn draw_predictions(&self, fitted: &Fitted, path: &Path) -> Result<()> {
        let valid = self.dataset.scored();
        let count = SHOWN.min(valid.len());
        let rows: Vec<_> = (0..count).map(|index| index * valid.len() / count).collect();
        let items: Vec<_> = rows.iter().map(|&row| valid[row]).collect();
        let batch = self.learner().loader(&fitted.stage).batch(&items, Pass::Valid)?;
        let width = self.task.outputs();
        let cells: Vec<_> = (rows.iter().zip(batch.samples()))
            .map(|(&row, pixels)| {
                let image = &fitted.validation.images[row];
                let prediction = self
                    .task
                    .predict(&fitted.validation.outputs[row * width..][..width], &image.view);
                Cell {
                    pixels,
                    size: batch.size,
                    caption: captions(&image.annotation, &prediction),
                    targets: image
                        .view
                        .place(image.annotation.points())
                        .into_iter()
                        .flatten()
                        .collect(),
                    predictions: prediction.marks(&image.view),
                }
            })
            .collect();
        png::save(&grid::draw(&cells)?, path)
    }
}

/// Not even a bug in the report may cost the model, which is yet to be saved.
fn try_report(write: impl FnOnce() -> Result<()>, progress: &dyn Progress) {
    let written = catch_unwind(AssertUnwindSafe(write));
    if let Err(error) = written.unwrap_or_else(|_| Err(anyhow!("drawing it failed"))) {
        progress.note(&format!(
            "warning: there is no report: {error:#}; `onecycle report` tries again"
        ));
    }
}

/// Points need none: they are drawn on the image.
fn captions(target: &Annotation, prediction: &Prediction) -> Vec<String> {
    let Some(target) = grid::caption(target) else {
        return Vec::new();
    };
    vec![format!("is: {target}"), format!("got: {}", prediction.caption())]
}

fn loss_chart(history: &[Epoch]) -> Chart {
    let series = |name: &str, loss: fn(&Epoch) -> f64| Series {
        name: Metric::named(name).to_string(),
        points: (1..).map(f64::from).zip(history.iter().map(loss)).collect(),
    };
    Chart {
        title: "Loss".into(),
        x_label: "epochs trained".into(),
        y_label: "loss".into(),
        log_x: false,
        series: vec![
            series("train_loss", |epoch| epoch.train_loss),
            series("valid_loss", Epoch::valid_loss),
        ],
        marks: Vec::new(),
    }
}
