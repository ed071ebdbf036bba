//! Gathers what a report tells, for a run that is finishing and for any saved model alike.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Summary, Trained};
use crate::kernels::Compute;
use crate::model::Model;
use crate::net::{self, archive};
use crate::progress::Progress;
use crate::report::page::{History, Image, Page, Round};
use crate::run::{Hardware, Run, atomic, json};
use crate::task::Scores;
use crate::train::{Epoch, ModelCard, Validation};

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
    /// its path.
    pub fn report(
        &self,
        out: Option<&Path>,
        hardware: Hardware,
        progress: &dyn Progress,
    ) -> Result<PathBuf> {
        let (file, run) = (&self.file, self.own_run()?);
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
            (None, Some(run)) => run.report(),
            (None, None) => file.path.with_extension("report.html"),
        };
        report.write(&path, &mut model, progress)?;
        Ok(path)
    }
}

impl Report<'_> {
    pub fn write(self, path: &Path, model: &mut Model, progress: &dyn Progress) -> Result<()> {
        let Self { subject, run, card, validation, scores, other_data } = self;
        let images = validation.images.iter().zip(validation.samples()).map(|(image, sample)| {
            Image { name: &image.name, path: image.path.as_ref(), digest: image.digest, sample }
        });
        let name = subject.canonicalize()?.file_name().unwrap_or_default().display().to_string();
        let page = Page {
            title: name,
            arch: card.arch,
            spec: &card.task,
            task: &*card.task.build()?,
            transforms: &card.transforms,
            images: images.collect(),
            outputs: &validation.outputs,
            scores,
            is_held_out: run.is_some(),
            other_data,
            history: run.and_then(|run| optional(Summary::load(run), progress)).map(history),
            check: run.and_then(|run| optional(json::load(&run.check()), progress)),
            config: run
                .and_then(|run| optional(run.record(), progress))
                .map(|record| without_secrets(&record.config)),
        };
        atomic::write_text(path, &page.html(model, progress)?)
    }
}

/// A file that is gone from the run costs only its own section.
fn optional<T>(read: Result<T>, progress: &dyn Progress) -> Option<T> {
    let warn =
        |error: &_| progress.note(&format!("warning: {error:#}; the report goes without it"));
    read.inspect_err(warn).ok()
}

/// The page is made to be passed on, and the data's address may hold a password or a signature.
fn without_secrets(config: &str) -> String {
    let lines = config.lines().map(|line| {
        let root = line.strip_prefix("root = ").and_then(|root| root.parse::<toml::Value>().ok());
        match root.as_ref().and_then(toml::Value::as_str).filter(|root| archive::is_address(root)) {
            Some(address) => format!("root = {}\n", toml::Value::from(net::public(address))),
            None => format!("{line}\n"),
        }
    });
    lines.collect()
}

fn history(summary: Summary) -> History {
    let round = |epoch: Epoch| Round {
        stage: epoch.stage,
        rates: epoch.curve.iter().map(|step| step.lr.into()).collect(),
        losses: epoch.curve.iter().map(|step| step.loss.into()).collect(),
        phase: epoch.phase,
        train_loss: epoch.train_loss,
        metrics: epoch.metrics,
        seconds: epoch.seconds,
    };
    History { rounds: summary.history.into_iter().map(round).collect(), kept: summary.kept }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_password_and_query_and_a_path_nothing() {
        let config = |root| format!("seed = 0\n[data]\nroot = \"{root}\"\n");
        let signed = config("https://me:secret@example.org/a.zip?key=secret");
        assert_eq!(without_secrets(&signed), config("https://example.org/a.zip"));
        assert_eq!(without_secrets(&config("/me@home/a#1")), config("/me@home/a#1"));
    }
}
