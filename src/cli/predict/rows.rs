//! Answers as CSV or as lines of JSON, on stdout or in a file.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use onecycle::data::{PREDICTED_BY, TaskKind};
use onecycle::run::sheet;
use onecycle::task::Prediction;
use onecycle::train::{Answer, ModelFile};
use serde::Serialize;

use crate::cli::output;

pub struct Rows<'a> {
    /// `None` for stdout.
    file: Option<&'a mut dyn Write>,
    json: bool,
    /// Without a mark, predicted points and values could later pass for annotations.
    is_marked: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    path: String,
    #[serde(flatten)]
    prediction: &'a Prediction,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
    novelty: Option<f32>,
    unfamiliar: Option<bool>,
}

impl<'a> Rows<'a> {
    /// Writes the header, if there is one.
    pub fn start(model: &ModelFile, json: bool, file: Option<&'a mut dyn Write>) -> Result<Self> {
        let is_marked = matches!(model.card().task.kind(), TaskKind::Points | TaskKind::Values);
        let mut rows = Self { file, json, is_marked };
        if !json {
            let mut header = vec!["path".to_owned()];
            header.extend(model.task.csv_header());
            header.extend(is_marked.then(|| PREDICTED_BY.into()));
            header.extend(["novelty".into(), "unfamiliar".into()]);
            rows.write_cells(&header)?;
        }
        Ok(rows)
    }

    /// Stdout is flushed at each line's end, so a reader has every row at once.
    pub fn write(&mut self, answers: &[(PathBuf, Answer)]) -> Result<()> {
        answers.iter().try_for_each(|(path, Answer { prediction, novelty, .. })| {
            let row = Row {
                path: path.display().to_string(),
                prediction,
                confidence: prediction.confidence(),
                novelty: novelty.as_ref().map(|it| it.novelty),
                unfamiliar: novelty.as_ref().map(|it| it.unfamiliar),
            };
            if self.json { self.write_json(&row) } else { self.write_cells(&self.cells(row)) }
        })
    }

    fn write_json(&mut self, row: &Row) -> Result<()> {
        match &mut self.file {
            Some(file) => Ok(writeln!(file, "{}", serde_json::to_string(row)?)?),
            None => output::json(row),
        }
    }

    fn write_cells(&mut self, cells: &[String]) -> Result<()> {
        match &mut self.file {
            Some(file) => Ok(sheet::write_row(file, cells)?),
            None => output::csv(cells),
        }
    }

    fn cells(&self, row: Row) -> Vec<String> {
        let mut cells = vec![row.path];
        cells.extend(row.prediction.cells());
        cells.extend(self.is_marked.then(|| env!("CARGO_PKG_NAME").into()));
        cells.push(row.novelty.map_or(String::new(), |novelty| format!("{novelty:.6}")));
        cells.push(row.unfamiliar.map_or(String::new(), |mark| mark.to_string()));
        cells
    }
}
