//! `data.root`: a path, an archive's address, or the demo.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::data::demo;
use crate::net::archive;
use crate::progress::Progress;

/// The root that stands for the pictures which the binary draws.
pub const DEMO: &str = "builtin:demo";
/// Where they are drawn, in the current folder, for the user to look at.
pub const DEMO_FOLDER: &str = "demo-data";

fn is_path(root: &str) -> bool {
    root != DEMO && !archive::is_address(root)
}

/// `root` in a form that means the same from any folder.
pub(super) fn anchor(root: &str, base: &Path) -> Result<String> {
    if is_path(root) { absolute(root, base) } else { Ok(root.to_owned()) }
}

/// A config may have been written on Windows, and no shell expands the `~` in it.
pub(super) fn absolute(path: &str, base: &Path) -> Result<String> {
    ensure!(
        !path.contains(char::is_control),
        "{path:?} holds a control character: between double quotes, `\\t` is a tab. \
         Write a Windows path in single quotes, or with / for \\"
    );
    let path = path.replace('\\', "/");
    let path = match (path.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    // Collecting the components drops a trailing slash.
    let path: PathBuf = std::path::absolute(path)?.components().collect();
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("a config cannot hold {}, which is not UTF-8", path.display()))
}

/// Where the data is on this machine, after any download or drawing.
pub(super) fn fetch(root: &str, progress: &dyn Progress) -> Result<PathBuf> {
    if root == DEMO {
        let folder = PathBuf::from(DEMO_FOLDER);
        if !folder.join("train.csv").exists() {
            demo::draw(&folder, progress)?;
        }
        Ok(folder)
    } else if is_path(root) {
        let path = PathBuf::from(root);
        ensure!(path.exists(), "there is no data at {root}: check `data.root` or --data");
        Ok(path)
    } else {
        archive::fetch(root, progress)
    }
}

/// The folder that holds the data at `root`, with links resolved, or `None` if `root` is no path.
pub(super) fn folder(root: &str) -> Option<PathBuf> {
    let mut path = Path::new(root).canonicalize().ok().filter(|_| is_path(root))?;
    if path.is_file() {
        path.pop();
    }
    Some(path)
}

/// The data's [`folder`], if the current folder lies within it.
pub(super) fn around_current_folder(root: &str) -> Option<PathBuf> {
    let here = Path::new(".").canonicalize().ok()?;
    folder(root).filter(|data| here.starts_with(data))
}
