//! Sources list the images and their annotations. They open no image.

pub mod biwi;
mod finder;
mod folders;
mod table;
pub mod targets;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{DataConfig, Item, Origin, Problem, ProblemKind, Source, TaskKind};
pub use table::Sheet;

/// What a source found.
#[derive(Default)]
pub struct Listing {
    /// The folder that the config's paths are relative to.
    pub root: PathBuf,
    pub items: Vec<Item>,
    /// The names of the values, for a task of values.
    pub columns: Vec<String>,
    /// The names of the points, where a table names them.
    pub point_names: Vec<String>,
    pub problems: Vec<Problem>,
    pub sheet: Option<Sheet>,
}

impl Listing {
    /// `root` is a folder, or the table itself.
    pub fn read(config: &DataConfig, root: &Path) -> Result<Self> {
        require_present(root)?;
        let task = config.task;
        match config.source {
            Source::Table => table::read(config, root),
            Source::Folders => {
                ensure!(
                    matches!(task, TaskKind::SingleLabel | TaskKind::MultiLabel),
                    "class folders give labels, not {task}; set data.task = \"single-label\", or use a table"
                );
                folders::read(root)
            }
            Source::Biwi => {
                ensure!(
                    task == TaskKind::Points,
                    "BIWI's poses give points; set data.task = \"points\""
                );
                biwi::read(root)
            }
        }
    }

    /// Where a problem of the whole data set is reported.
    pub fn origin(&self) -> Origin {
        Origin::file(
            self.sheet.as_ref().map_or(self.root.as_path(), |sheet| &sheet.table.origin.file),
        )
    }

    fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }
}

pub fn require_present(root: &Path) -> Result<()> {
    ensure!(root.exists(), "there is no data at {}", root.display());
    Ok(())
}

/// An image that is missing or unreadable stops training, unless the config skips it.
pub fn lost_image(config: &DataConfig, kind: ProblemKind, origin: &Origin, cause: &str) -> Problem {
    if config.skip_unreadable {
        kind.warning(origin, format!("{cause}; skipped"))
    } else {
        kind.error(origin, cause)
    }
}
