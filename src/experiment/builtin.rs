//! The configs that the binary carries.

use std::path::Path;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::data::TaskKind;
use crate::model::Arch;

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
    /// A probe alone
    Fast,
    /// A probe, and then the last blocks where that pays
    #[default]
    Balanced,
    /// The same on a larger body, for about four times the wait
    Best,
}

/// The commented tables, all but `[data]`, with which data that has no recipe of its own is
/// trained. `arch` is the body that the user asked for, if any.
pub fn default_recipe(task: TaskKind, preset: Preset, arch: Option<Arch>) -> &'static str {
    match (task, arch.map(Arch::is_transformer), preset) {
        (TaskKind::Points, Some(true), _) => {
            include_str!("../../configs/default/points-dinov2.toml")
        }
        (TaskKind::Points, ..) => include_str!("../../configs/default/points.toml"),
        (_, Some(false), Preset::Fast) => include_str!("../../configs/default/resnet-fast.toml"),
        (_, Some(false), _) => include_str!("../../configs/default/resnet.toml"),
        (.., Preset::Fast) => include_str!("../../configs/default/fast.toml"),
        (.., Preset::Balanced) => include_str!("../../configs/default/balanced.toml"),
        (.., Preset::Best) => include_str!("../../configs/default/best.toml"),
    }
}
