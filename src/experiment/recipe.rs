//! The default recipes, for data that comes without one.

use super::point_recipe::point_recipe;
use super::{Config, Preset};
use crate::data::{Shapes, TaskKind};
use crate::model::{Arch, HeadKind};

/// These recipes serve a task of values too.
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
}
