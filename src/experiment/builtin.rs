//! The configs that the binary carries.

use std::path::Path;

use crate::data::TaskKind;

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

/// The commented tables, all but `[data]`, with which data that has no config is trained.
pub fn default_recipe(task: TaskKind) -> &'static str {
    match task {
        TaskKind::MultiLabel => include_str!("../../configs/default/multi-label.toml"),
        TaskKind::SingleLabel => include_str!("../../configs/default/single-label.toml"),
        TaskKind::Points => include_str!("../../configs/default/points.toml"),
        TaskKind::Values => include_str!("../../configs/default/values.toml"),
    }
}
