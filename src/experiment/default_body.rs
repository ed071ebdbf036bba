//! The pretrained body of a default recipe, before there is any data or task.

use anyhow::Result;
use serde::Deserialize;

use super::Preset;
use super::recipe::recipe_for_labels;
use super::setup::pretrained;
use crate::data::{AugmentConfig, ImageConfig, Transforms};
use crate::kernels::Compute;
use crate::model::{Model, ModelConfig};
use crate::progress::Progress;
use crate::train::Extractor;

/// The tables of a recipe that shape its features.
#[derive(Deserialize)]
struct Recipe {
    images: ImageConfig,
    model: ModelConfig,
}

/// The body and the preprocessing with which `preset` learns labels and values. The features that
/// it keeps are those that such a run, and then its model, look for.
pub fn default_body(
    preset: Preset,
    compute: &Compute,
    progress: &dyn Progress,
) -> Result<Extractor> {
    let Recipe { images, model } = toml::from_str(recipe_for_labels(preset, None))?;
    progress.note(&format!("using {}", model.weights_name()));
    let model = Model::new(model.spec(1), compute, 0, pretrained(&model, progress)?.as_ref())?;
    Extractor::new(model, Transforms::new(images, AugmentConfig::default()))
}
