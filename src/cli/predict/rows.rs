//! Answers on stdout, as CSV or as lines of JSON.

use std::path::PathBuf;

use anyhow::Result;
use onecycle::data::{PREDICTED_BY, TaskKind};
use onecycle::task::Prediction;
use onecycle::train::{Answer, ModelFile};
use serde::Serialize;

use crate::cli::output;

pub struct Rows {
    json: bool,
    /// Without a mark, predicted points and values could later pass for annotations.
    is_marked: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    path: String,
    #[serde(flatten)]
    prediction: &'a Prediction,
    novelty: Option<f32>,
    unfamiliar: Option<bool>,
}

impl Rows {
    /// Prints the header, if there is one.
    pub fn start(file: &ModelFile, json: bool) -> Result<Self> {
        let is_marked = matches!(file.card().task.kind(), TaskKind::Points | TaskKind::Values);
        if !json {
            let mut header = vec!["path".to_owned()];
            header.extend(file.task.csv_header());
            header.extend(is_marked.then(|| PREDICTED_BY.into()));
            header.extend(["novelty".into(), "unfamiliar".into()]);
            output::csv(&header)?;
        }
        Ok(Self { json, is_marked })
    }

    /// Stdout is flushed at each line's end, so a reader has every row at once.
    pub fn print(&self, answers: &[(PathBuf, Answer)]) -> Result<()> {
        answers.iter().try_for_each(|(path, Answer { prediction, novelty, .. })| {
            let row = Row {
                path: path.display().to_string(),
                prediction,
                novelty: novelty.as_ref().map(|it| it.novelty),
                unfamiliar: novelty.as_ref().map(|it| it.unfamiliar),
            };
            if self.json { output::json(&row) } else { output::csv(&self.cells(row)) }
        })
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
