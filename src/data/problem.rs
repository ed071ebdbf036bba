//! What can be wrong with a data set. Problems are collected, so that one pass reports them all.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Training cannot start.
    Error,
    /// Training goes on, and says so before its first step.
    Warning,
    /// Only `check` lists it.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    BadRow,
    GuessedEncoding,
    MissingImage,
    UnreadableImage,
    UnlistedImage,
    Unlabelled,
    Outlier,
    OddName,
    PartlyUsedImage,
    BlankImage,
    BadSplit,
    Leak,
    SharedGroup,
    OneScene,
    Duplicate,
    LabelCount,
    ValidationOnlyLabel,
    TrainingOnlyLabel,
    RareLabel,
    SimilarLabels,
    EmptyClass,
    PointScale,
    MaskedPoint,
}

impl ProblemKind {
    fn title(self) -> &'static str {
        match self {
            Self::BadRow => "annotations that cannot be read",
            Self::GuessedEncoding => {
                "tables that are not Unicode, so that their encoding is a guess"
            }
            Self::MissingImage => "images that are missing",
            Self::UnreadableImage => "images that cannot be read",
            Self::UnlistedImage => "images without an annotation",
            Self::Unlabelled => "unlabelled images, which are not trained on",
            Self::Outlier => "values that are probably mistakes, and are not trained on",
            Self::OddName => "class folders whose names are not UTF-8",
            Self::PartlyUsedImage => "images that hold more than is used",
            Self::BlankImage => "pictures that are blank or nearly flat",
            Self::BadSplit => "faults in the split",
            Self::Leak => "validation images that training has too, left out of the scores",
            Self::SharedGroup => "groups on both sides of the split, which flatter the scores",
            Self::OneScene => "images that are too alike to split by scene",
            Self::Duplicate => "copies within a split",
            Self::LabelCount => "too few or too many labels",
            Self::ValidationOnlyLabel => "labels that only validation has",
            Self::TrainingOnlyLabel => "labels that validation lacks",
            Self::RareLabel => "rare labels",
            Self::SimilarLabels => "labels with nearly the same name",
            Self::EmptyClass => "class folders without images",
            Self::PointScale => "points that are not in their images' pixels",
            Self::MaskedPoint => {
                "images with points that are blank, hidden or outside, and so masked"
            }
        }
    }

    pub(super) fn error(self, origin: &Origin, message: impl fmt::Display) -> Problem {
        self.problem(Severity::Error, origin, message)
    }

    pub(super) fn warning(self, origin: &Origin, message: impl fmt::Display) -> Problem {
        self.problem(Severity::Warning, origin, message)
    }

    pub(super) fn note(self, origin: &Origin, message: impl fmt::Display) -> Problem {
        self.problem(Severity::Note, origin, message)
    }

    fn problem(self, severity: Severity, origin: &Origin, message: impl fmt::Display) -> Problem {
        Problem { kind: self, severity, message: format!("{message:#}"), origin: origin.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    pub severity: Severity,
    pub message: String,
    #[serde(flatten)]
    pub origin: Origin,
}

impl Problem {
    /// Rewords a problem of the test side, which is at most a warning since training does not use
    /// it.
    pub(super) fn of_test_side(self) -> Self {
        let message = format!("on the test side: {}", self.message);
        Self { severity: self.severity.max(Severity::Warning), message, ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

/// The problems of one kind and severity. It displays as a title with a count, then a line for
/// each.
pub struct ProblemGroup<'a> {
    pub severity: Severity,
    kind: ProblemKind,
    problems: Vec<&'a Problem>,
    shown: usize,
}

impl<'a> ProblemGroup<'a> {
    /// Groups `problems`, gravest first. Each group displays at most `shown` of its own.
    pub fn all(
        problems: impl IntoIterator<Item = &'a Problem>,
        shown: usize,
    ) -> impl Iterator<Item = Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for problem in problems {
            groups.entry((problem.severity, problem.kind)).or_default().push(problem);
        }
        groups.into_iter().map(move |((severity, kind), problems)| Self {
            severity,
            kind,
            problems,
            shown,
        })
    }
}

impl fmt::Display for ProblemGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({}):", self.kind.title(), self.problems.len())?;
        for problem in self.problems.iter().take(self.shown) {
            write!(f, "\n  {problem}")?;
        }
        match self.problems.len().saturating_sub(self.shown) {
            0 => Ok(()),
            rest => write!(f, "\n  and {rest} more; `onecycle check --all` lists them"),
        }?;
        let is_image =
            matches!(self.kind, ProblemKind::MissingImage | ProblemKind::UnreadableImage);
        if is_image && self.severity == Severity::Error {
            write!(f, "\n  to go on without them, set data.skip_unreadable = true")?;
        }
        if self.kind == ProblemKind::Outlier {
            write!(f, "\n  to train on them, set data.table.keep_outliers = true")?;
        }
        Ok(())
    }
}
