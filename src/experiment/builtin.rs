//! The configs that the binary carries.

use std::path::Path;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Config;
use super::point_recipe::point_recipe;
use crate::data::{Keep, Shapes, TaskKind};
use crate::model::{Arch, HeadKind};
use crate::progress::Progress;

/// By name.
pub const CONFIGS: [(&str, &str); 7] = [
    ("biwi", include_str!("../../configs/biwi.toml")),
    ("biwi-fast", include_str!("../../configs/biwi-fast.toml")),
    ("demo", include_str!("../../configs/demo.toml")),
    ("folders", include_str!("../../configs/folders.toml")),
    ("pascal", include_str!("../../configs/pascal.toml")),
    ("pascal-best", include_str!("../../configs/pascal-best.toml")),
    ("pascal-fast", include_str!("../../configs/pascal-fast.toml")),
];

/// The name and text of the config called `NAME`, `NAME.toml` or `configs/NAME.toml`.
pub(super) fn find(path: &Path) -> Option<(&'static str, &'static str)> {
    let path = path.strip_prefix("configs").unwrap_or(path).to_str()?;
    let wanted = path.strip_suffix(".toml").unwrap_or(path);
    CONFIGS.into_iter().find(|(name, _)| *name == wanted)
}

/// How long the default recipe may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// A probe alone, or for points a short run
    Fast,
    /// A probe and then the last blocks where that pays, or for points a few minutes
    #[default]
    Balanced,
    /// The same on a larger body, for about four times the wait
    Best,
}

/// It serves values too.
pub(super) fn recipe_for_labels(preset: Preset, arch: Option<Arch>) -> &'static str {
    match (arch.map(Arch::is_transformer), preset) {
        (Some(false), Preset::Fast) => include_str!("../../configs/default/resnet-fast.toml"),
        (Some(false), _) => include_str!("../../configs/default/resnet.toml"),
        (_, Preset::Fast) => include_str!("../../configs/default/fast.toml"),
        (_, Preset::Balanced) => include_str!("../../configs/default/balanced.toml"),
        (_, Preset::Best) => include_str!("../../configs/default/best.toml"),
    }
}

impl Config {
    /// The commented tables, all but `[data]`, with which this data is trained if it has no recipe
    /// of its own. They follow from the task, the preset, any body that was asked for and, for
    /// points, the head and the training images' `shapes`.
    pub(super) fn default_recipe(&self, arch: Option<Arch>, shapes: &Shapes) -> String {
        let preset = self.preset.unwrap_or_default();
        if self.data.task == TaskKind::Points {
            return point_recipe(shapes, preset, arch, self.model.head == Some(HeadKind::HeatMap));
        }
        recipe_for_labels(preset, arch).into()
    }

    /// What a recipe for points is fitted to. Faults in the data are left for whoever opens it next.
    pub(super) fn shapes(&self, progress: &dyn Progress) -> Shapes {
        let mut config = self.clone();
        // Every fold must get the same recipe, or their scores could not be pooled.
        config.data.split.folds = None;
        config.data.split.fold = None;
        let dataset = (self.data.task == TaskKind::Points)
            .then(|| config.open_data(Keep::nothing(), progress).ok());
        dataset.flatten().as_ref().and_then(Shapes::of).unwrap_or_default()
    }
}
