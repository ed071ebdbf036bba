//! A stage: some epochs at one size, as a probe, frozen or unfrozen, under one cycle of the learning rate.

use std::num::NonZeroU32;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::kernels::Phase;
use crate::size::Size;

/// One `[[train.stages]]` table. Each stage starts with a fresh optimiser.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Only a probe may leave this out.
    pub epochs: Option<u32>,
    /// An epoch goes through the training images again until it has this many steps.
    #[serde(default)]
    pub min_steps: u32,
    /// An epoch ends after this many steps.
    pub max_steps: Option<NonZeroU32>,
    /// Runs the body once, and fits the head alone to the features that it gave.
    #[serde(default)]
    pub probe: bool,
    /// Keeps the body fixed, but for its normalisation layers.
    #[serde(default)]
    pub frozen: bool,
    /// Only so many of a transformer's last blocks learn.
    pub blocks: Option<NonZeroU32>,
    /// Has the body normalise by the statistics that it came with, as it does in a probe.
    #[serde(default)]
    pub keep_statistics: bool,
    /// Trains on the images as validation shows them, with no random crop or augmentation.
    #[serde(default)]
    pub plain: bool,
    /// Descends the squared error of the latest solved probe, in place of the task's loss.
    #[serde(default)]
    pub probe_loss: bool,
    /// The peak of the cycle. A probe without one is solved in closed form.
    pub lr: Option<Rates>,
    /// Unless this is set, the stage uses `images.size`.
    pub size: Option<Size>,
    /// The cycle starts at its peak divided by this.
    #[serde(default)]
    pub div: Divisor,
    /// The share of the steps that the rate spends rising.
    #[serde(default)]
    pub pct_start: Share,
    /// Skips it if a solved probe has found that the body already suits the labels.
    #[serde(default)]
    pub if_needed: bool,
    /// Makes it a trial: it leaves out some training images, and is undone unless it lowers their
    /// error by this share.
    pub trial: Option<Share>,
    /// Runs only if the latest trial gained this share or, before any trial, if the stage before
    /// lowered the validation loss by it.
    pub after_gain: Option<Share>,
}

impl Stage {
    /// These three are the defaults of a probe that takes steps.
    const PROBE_EPOCHS: u32 = 8;
    const PROBE_MIN_STEPS: u32 = 40;
    const PROBE_RATE: f64 = 1e-3;

    pub fn phase(&self) -> &'static str {
        match self.body_phase() {
            Phase::Infer => "probe",
            Phase::Frozen => "frozen",
            Phase::Unfrozen => "unfrozen",
        }
    }

    pub(super) fn body_phase(&self) -> Phase {
        match self {
            Self { probe: true, .. } => Phase::Infer,
            Self { frozen: true, .. } => Phase::Frozen,
            _ => Phase::Unfrozen,
        }
    }

    /// Whether it is a probe that takes no steps.
    pub fn is_solved(&self) -> bool {
        self.lr.is_none()
    }

    /// Whether it may be skipped.
    pub(super) fn is_optional(&self) -> bool {
        self.if_needed || self.after_gain.is_some()
    }

    /// 0 switches a stage off.
    pub fn epochs(&self) -> u32 {
        self.epochs.unwrap_or(1)
    }

    /// Counts its validations, each of which is a row of the history. A probe's epochs are so short
    /// that it does so once, at its end.
    pub fn rows(&self) -> u32 {
        if self.probe { 1 } else { self.epochs() }
    }

    /// The peak rate of each layer group.
    pub(super) fn rates(&self) -> [f64; 3] {
        self.lr.map_or([0.0; 3], |rates| rates.0)
    }

    /// Gives a probe what it needs to take steps, if it has a rate or its head cannot be solved.
    pub(super) fn fill_defaults(&mut self, is_solvable: bool) {
        if !is_solvable {
            self.lr.get_or_insert(Rates([Self::PROBE_RATE; 3]));
        }
        if self.epochs.is_none() && !self.is_solved() {
            self.epochs = Some(Self::PROBE_EPOCHS);
            self.min_steps = self.min_steps.max(Self::PROBE_MIN_STEPS);
        }
    }
}

/// A learning rate for each layer group: early body, late body, head.
///
/// Written as one rate for all, as `[first, last]` with the middle one their geometric mean, or
/// as all three.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rates(pub [f64; 3]);

impl Rates {
    pub(super) fn from_list(rates: &[f64]) -> Result<Self, String> {
        if let Some(rate) = rates.iter().find(|rate| !(rate.is_finite() && **rate > 0.0)) {
            return Err(format!("a learning rate must be above 0, not {rate}"));
        }
        match *rates {
            [all] => Ok(Self([all; 3])),
            [first, last] => Ok(Self([first, (first * last).sqrt(), last])),
            [first, middle, last] => Ok(Self([first, middle, last])),
            _ => Err("there are three layer groups: give one, two or three rates".into()),
        }
    }
}

impl<'de> Deserialize<'de> for Rates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Rate::deserialize(deserializer)? {
            Rate::One(rate) => Ok(Self([rate; 3])),
            Rate::PerGroup(rates) => Ok(rates),
            Rate::Auto => Err(de::Error::custom(
                "a stage needs a number here; `onecycle lr-find` suggests one for the first",
            )),
        }
    }
}

/// `train.lr`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// The rate finder chooses.
    Auto,
    One(f64),
    PerGroup(Rates),
}

impl Serialize for Rate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => "auto".serialize(serializer),
            Self::One(rate) => rate.serialize(serializer),
            Self::PerGroup(rates) => rates.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RateVisitor)
    }
}

struct RateVisitor;

impl<'de> Visitor<'de> for RateVisitor {
    type Value = Rate;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a rate such as 3e-3, a list of two or three rates, or \"auto\"")
    }

    fn visit_f64<E: de::Error>(self, rate: f64) -> Result<Rate, E> {
        Rates::from_list(&[rate]).map_err(E::custom)?;
        Ok(Rate::One(rate))
    }

    fn visit_i64<E: de::Error>(self, rate: i64) -> Result<Rate, E> {
        self.visit_f64(rate as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Rate, E> {
        match text {
            "auto" => Ok(Rate::Auto),
            _ => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Rate, A::Error> {
        let rates = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
        let rates = Rates::from_list(&rates).map_err(de::Error::custom)?;
        Ok(Rate::PerGroup(rates))
    }
}

/// A finite number of 1 or more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Divisor(pub(super) f64);

impl Default for Divisor {
    fn default() -> Self {
        Self(25.0)
    }
}

impl TryFrom<f64> for Divisor {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        match value {
            1.0..f64::INFINITY => Ok(Self(value)),
            _ => Err(format!("must be 1 or more, not {value}")),
        }
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Share(pub(super) f64);

impl Default for Share {
    fn default() -> Self {
        Self(0.25)
    }
}

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        match value {
            0.0..=1.0 => Ok(Self(value)),
            _ => Err(format!("must be from 0 to 1, not {value}")),
        }
    }
}
