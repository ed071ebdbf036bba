//! The `[images]` and `[augment]` tables of a config.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::data::Range;
use crate::size::Size;

/// How images of any shape become samples of one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImageConfig {
    pub size: Size,
    /// The default is `Crop`, or `Squish` if the targets are points.
    pub resize: Option<Resize>,
    /// The smallest share of an image's area that `RandomCrop` takes.
    #[serde(deserialize_with = "share")]
    pub min_scale: f64,
    /// The size that `resize` aims at and that augmentation works on, if not `size`.
    pub presize: Option<Size>,
    /// The memory for decoded images, in millions of bytes. Unless set, it suits the machine.
    pub cache_mb: Option<u64>,
    /// This applies to images of more than 8 bits. Unless it is set, training takes it from its
    /// images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

impl Default for ImageConfig {
    fn default() -> Self {
        ImageConfig {
            size: Size::square(224),
            resize: None,
            min_scale: 0.08,
            presize: None,
            cache_mb: None,
            range: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resize {
    /// A window of random area, shape and place: fastai's `RandomResizedCrop`.
    RandomCrop,
    /// The largest window of the sample's shape.
    #[default]
    Crop,
    /// The whole image, stretched.
    Squish,
    /// The whole image, with its reflection around it.
    Pad,
}

/// Random changes to training samples: fastai's `aug_transforms`. Each is off unless set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AugmentConfig {
    /// Mirrors half of the samples left to right.
    pub flip: bool,
    /// The points, counted from 0, that trade places in a mirror.
    #[serde(deserialize_with = "pairs")]
    pub flip_pairs: Option<Vec<[usize; 2]>>,
    /// The largest rotation, in degrees.
    #[serde(deserialize_with = "degrees")]
    pub rotate: f64,
    /// The largest magnification.
    #[serde(deserialize_with = "zoom")]
    pub zoom: f64,
    /// How far a corner may move in perspective, in half widths or heights.
    #[serde(deserialize_with = "warp")]
    pub warp: f64,
    /// How much brightness and contrast may change.
    #[serde(deserialize_with = "lighting")]
    pub lighting: f64,
    /// The smallest share of the area left by a last crop, which is drawn once for each batch.
    #[serde(deserialize_with = "share")]
    pub min_scale: f64,
    /// Training sees a square of this share of the sample's longer side, mostly around the points.
    #[serde(deserialize_with = "window", skip_serializing_if = "Option::is_none")]
    pub window: Option<f64>,
}

impl Default for AugmentConfig {
    fn default() -> Self {
        AugmentConfig {
            flip: false,
            flip_pairs: None,
            rotate: 0.0,
            zoom: 1.0,
            warp: 0.0,
            lighting: 0.0,
            min_scale: 1.0,
            window: None,
        }
    }
}

#[cfg(test)]
impl AugmentConfig {
    /// The defaults of fastai's `aug_transforms`.
    pub fn standard() -> AugmentConfig {
        AugmentConfig {
            flip: true,
            rotate: 10.0,
            zoom: 1.1,
            warp: 0.2,
            lighting: 0.2,
            ..AugmentConfig::default()
        }
    }
}

fn share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.01..=1.0, "a share of the area")
}

fn window<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    within(input, 0.01..=1.0, "a share of the longer side").map(Some)
}

fn degrees<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.0..=180.0, "an angle in degrees")
}

fn zoom<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 1.0..=4.0, "a magnification")
}

/// Much beyond 0.3 the horizon of the perspective enters the sample.
fn warp<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.0..=0.3, "a strength")
}

fn lighting<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.0..=0.9, "a strength")
}

fn within<'de, D: Deserializer<'de>>(
    input: D,
    range: RangeInclusive<f64>,
    what: &str,
) -> Result<f64, D::Error> {
    let value = f64::deserialize(input)?;
    if range.contains(&value) {
        return Ok(value);
    }
    let (low, high) = range.into_inner();
    Err(Error::custom(format!("expected {what} from {low} to {high}, not {value}")))
}

fn pairs<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<[usize; 2]>>, D::Error> {
    let pairs = Option::<Vec<[usize; 2]>>::deserialize(input)?;
    let mut seen = HashSet::new();
    let mut points = pairs.iter().flatten().flatten();
    match points.find(|&&point| !seen.insert(point)) {
        Some(point) => Err(Error::custom(format!(
            "point {point} is named twice; a point on the midline needs no pair"
        ))),
        None => Ok(pairs),
    }
}
