//! What the data check found before training. A run keeps it, since finding it again would mean
//! reading every image.

use std::collections::BTreeMap;

use maud::html;
use serde::{Deserialize, Serialize};

use super::section::Section;
use crate::data::{Dataset, ProblemGroup};
use crate::format::counted;

/// The problems of each kind that are kept.
const LISTED: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataCheck {
    pub(super) train: usize,
    valid: usize,
    /// The training images of each label.
    labels: BTreeMap<String, usize>,
    findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Finding {
    severity: String,
    /// As `check` prints it: a title, then a line for each problem.
    text: String,
}

impl DataCheck {
    pub fn of(dataset: &Dataset) -> Self {
        let labels = dataset.label_counts().into_iter();
        let finding = |group: ProblemGroup| Finding {
            severity: group.severity.to_string(),
            text: group.to_string(),
        };
        Self {
            train: dataset.train.len(),
            valid: dataset.valid.len(),
            labels: labels.map(|(label, count)| (label.to_owned(), count.train)).collect(),
            findings: ProblemGroup::all(&dataset.problems, LISTED).map(finding).collect(),
        }
    }

    /// With each finding's text as `reword` gives it.
    pub fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.text = reword(&finding.text));
        self
    }

    pub(super) fn trained_on(&self, label: &str) -> usize {
        self.labels.get(label).copied().unwrap_or(0)
    }

    pub(super) fn section(&self) -> Section {
        let body = html! {
            p {
                "Before training, the run's " (counted(self.train, "training image")) " and "
                (counted(self.valid, "validation image")) " were read and checked. "
                @if self.findings.is_empty() { "No problem was found." }
            }
            @for Finding { severity, text } in &self.findings {
                @let (title, problems) = text.split_once(":\n").unwrap_or((text, ""));
                details open[severity != "note"] {
                    summary { span.chip.(severity) { (severity) } " " (title) }
                    ul.problems { @for problem in problems.lines() { li { (problem) } } }
                }
            }
        };
        Section { id: "data", title: "Data check", body }
    }
}
