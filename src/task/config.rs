//! The `[task]` table of a config.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::BadKey;
use crate::data::TaskKind;
use crate::model::HeadKind;

/// Every setting is optional, and one that the task has no use for is an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskConfig {
    /// The task chooses its loss; naming it only guards against a mix-up.
    pub loss: Option<Loss>,
    pub threshold: Option<Threshold>,
    pub label_smoothing: Option<Smoothing>,
    pub y_range: Option<YRange>,
}

impl TaskConfig {
    /// The head for a task of this kind, given the one that was `asked` for. Any head on points
    /// that pools needs a range, and gets the image's unless it has one.
    pub fn choose_head(&mut self, kind: TaskKind, asked: Option<HeadKind>) -> Result<HeadKind> {
        let points = kind == TaskKind::Points;
        let ranged = self.y_range.is_some();
        let squared = self.loss == Some(Loss::Mse);
        let usual =
            if points && !ranged && !squared { HeadKind::SoftArgmax } else { HeadKind::Book };
        let head = asked.unwrap_or(usual);
        if head.finds_points() {
            ensure!(points, "\"{head}\" finds points, and does not fit a {kind} task");
            ensure!(!ranged, "\"{head}\" gives positions as they are: remove task.y_range");
        } else if points {
            self.y_range.get_or_insert(YRange::UNIT);
        }
        Ok(head)
    }

    fn fitting_loss(&self, kind: TaskKind) -> Loss {
        match kind {
            TaskKind::MultiLabel => Loss::Bce,
            TaskKind::SingleLabel => Loss::CrossEntropy,
            TaskKind::Points => Readout::of(self.y_range).loss(),
            TaskKind::Values => Loss::Mse,
        }
    }

    /// Checks that the settings fit a task of this kind.
    pub fn check(&self, kind: TaskKind) -> Result<(), BadKey> {
        use TaskKind::*;
        const ADVICE: &str = "remove the key, or change data.task";
        let fitting = self.fitting_loss(kind);
        if let Some(loss) = self.loss.filter(|&loss| loss != fitting) {
            let reason = format!(
                "\"{loss}\" does not fit this {kind} task, which trains with \"{fitting}\": {ADVICE}"
            );
            return Err(BadKey::new("loss", reason));
        }
        let settings = [
            ("threshold", self.threshold.is_some(), kind == MultiLabel),
            ("label_smoothing", self.label_smoothing.is_some(), kind == SingleLabel),
            ("y_range", self.y_range.is_some(), matches!(kind, Points | Values)),
        ];
        match settings.into_iter().find(|&(_, is_set, fits)| is_set && !fits) {
            Some((key, ..)) => {
                Err(BadKey::new(key, format!("has no meaning for a {kind} task: {ADVICE}")))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// Binary cross-entropy on logits.
    Bce,
    CrossEntropy,
    Mse,
    /// The mean absolute error.
    L1,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a head's outputs become the positions of points.
#[derive(Clone, Copy)]
pub(super) enum Readout {
    /// The head finds points, and its outputs are their positions.
    Direct,
    /// The head pools, and a sigmoid squashes its outputs into this range.
    Bounded(YRange),
}

impl Readout {
    /// Configs and model files have a range only if the head pools.
    pub fn of(y_range: Option<YRange>) -> Self {
        y_range.map_or(Self::Direct, Self::Bounded)
    }

    fn loss(self) -> Loss {
        match self {
            Self::Direct => Loss::L1,
            Self::Bounded(_) => Loss::Mse,
        }
    }
}

/// A label is predicted when its probability is greater than this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Threshold(f64);

impl Threshold {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl fmt::Display for Threshold {
    /// Writes every digit, since a threshold for a need may be very near 0 or 1.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_tiny = self.0 > 0.0 && self.0 < 1e-4;
        if is_tiny { write!(f, "{:e}", self.0) } else { write!(f, "{}", self.0) }
    }
}

impl Default for Threshold {
    fn default() -> Self {
        Self(0.5)
    }
}

impl TryFrom<f64> for Threshold {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        ensure!(
            (0.0..=1.0).contains(&value),
            "a threshold is a probability from 0 to 1, not {value}"
        );
        Ok(Self(value))
    }
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let value: f64 = text.parse().context("expected a number such as 0.5")?;
        value.try_into()
    }
}

/// The share of a single-label target that is spread evenly over all classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Smoothing(f64);

impl Smoothing {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Smoothing {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        ensure!(
            (0.0..1.0).contains(&value),
            "label smoothing is at least 0 and less than 1, such as 0.1, not {value}"
        );
        Ok(Self(value))
    }
}

/// The interval into which a sigmoid squashes the outputs, written `[low, high]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>")]
pub struct YRange([f64; 2]);

impl YRange {
    /// The span of an image, in the coordinates that points are learned in.
    pub const UNIT: Self = Self([-1.0, 1.0]);

    pub fn low(self) -> f64 {
        self.0[0]
    }

    pub fn high(self) -> f64 {
        self.0[1]
    }

    pub fn width(self) -> f64 {
        self.high() - self.low()
    }
}

impl TryFrom<Vec<f64>> for YRange {
    type Error = Error;

    fn try_from(ends: Vec<f64>) -> Result<Self> {
        let range = <[f64; 2]>::try_from(&ends[..]).ok().map(Self);
        range
            .filter(|range| range.width() > 0.0 && range.width().is_finite())
            .with_context(|| format!("a range is [low, high] with low < high, not {ends:?}"))
    }
}

impl fmt::Display for YRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}, {}]", self.low(), self.high())
    }
}
