//! One image and what the model should say about it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What the model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKind {
    MultiLabel,
    SingleLabel,
    Points,
    Values,
}

impl fmt::Display for TaskKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::MultiLabel => "multi-label",
            Self::SingleLabel => "single-label",
            Self::Points => "points",
            Self::Values => "values",
        })
    }
}

/// An image's target. All items of a data set have the same variant, and the same number of
/// points or values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Annotation {
    /// The labels are sorted and distinct. A single-label item has exactly one.
    Labels(Vec<String>),
    /// The image has `labels`. Nobody knows whether it has those in `unknown`, so they are masked.
    PartlyKnown { labels: Vec<String>, unknown: Vec<String> },
    /// `[x, y]` in the pixels of the upright image. `None` is masked: blank, or outside the image.
    Points(Vec<Option<[f32; 2]>>),
    /// The values are finite, and in the user's own units.
    Values(Vec<f64>),
}

impl Annotation {
    /// Sorts both lists. A label that the image has is not unknown.
    pub fn of_labels(
        labels: impl IntoIterator<Item = String>,
        unknown: impl IntoIterator<Item = String>,
    ) -> Self {
        let labels: BTreeSet<_> = labels.into_iter().collect();
        let unknown: BTreeSet<_> = unknown.into_iter().filter(|it| !labels.contains(it)).collect();
        let [labels, unknown] = [labels, unknown].map(Vec::from_iter);
        if unknown.is_empty() {
            Self::Labels(labels)
        } else {
            Self::PartlyKnown { labels, unknown }
        }
    }

    /// Gives each label the name that `spell` makes of it.
    pub(super) fn respell(&mut self, spell: impl Fn(&String) -> String) {
        if let Self::Labels(_) | Self::PartlyKnown { .. } = self {
            *self = Self::of_labels(
                self.labels().iter().map(&spell),
                self.unknown().iter().map(&spell),
            );
        }
    }

    /// The labels that the image may or may not have.
    pub fn unknown(&self) -> &[String] {
        match self {
            Self::PartlyKnown { unknown, .. } => unknown,
            _ => &[],
        }
    }

    /// The labels, and then each unknown one with a question mark.
    pub fn spelt_labels(&self) -> Vec<String> {
        let unknown = self.unknown().iter().map(|label| format!("{label}?"));
        self.labels().iter().cloned().chain(unknown).collect()
    }

    /// Empty unless the task is one of labels.
    pub fn labels(&self) -> &[String] {
        match self {
            Self::Labels(labels) | Self::PartlyKnown { labels, .. } => labels,
            _ => &[],
        }
    }

    /// Empty unless the task is one of points.
    pub fn points(&self) -> &[Option<[f32; 2]>] {
        match self {
            Self::Points(points) => points,
            _ => &[],
        }
    }

    /// Empty unless the task is one of values.
    pub fn values(&self) -> &[f64] {
        match self {
            Self::Values(values) => values,
            _ => &[],
        }
    }
}

/// A place in the user's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Origin {
    #[serde(serialize_with = "lossy")]
    pub file: Arc<Path>,
    /// Lines are counted from 1.
    pub line: Option<usize>,
}

impl Origin {
    pub fn file(file: &Path) -> Self {
        Self { file: file.into(), line: None }
    }

    /// The same file, at `line`.
    pub fn at(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line: Some(line) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Serde refuses a path that is not UTF-8.
fn lossy<S: serde::Serializer>(path: &Arc<Path>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub path: PathBuf,
    /// The name that the user knows: the table's cell, or the path below the data's root.
    pub name: String,
    pub annotation: Annotation,
    /// Where the annotation was written.
    pub origin: Origin,
}

impl Item {
    /// An item that is listed nowhere but in its folder.
    pub fn new(path: PathBuf, name: String, annotation: Annotation) -> Self {
        Self { origin: Origin::file(&path), path, name, annotation }
    }
}
