//! The configs that the binary carries.

use std::path::Path;

/// Each config's name and text.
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

/// Whether `path` stands for a config, where it might as well stand for data.
pub fn is_config(path: &Path) -> bool {
    match path.extension() {
        Some(extension) if extension == "toml" => !path.is_dir(),
        _ => !path.exists() && find(path).is_some(),
    }
}
