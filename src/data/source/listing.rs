//! What a source found.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Sheet;
use crate::data::files::name_below;
use crate::data::side::Side;
use crate::data::{DataConfig, Item, Origin, Problem, ProblemKind};

#[derive(Default)]
pub struct Listing {
    /// The folder that the config's paths are relative to.
    pub root: PathBuf,
    pub items: Vec<Item>,
    /// The side that its folder or its file of annotations gives each item.
    pub sides: Vec<Option<Side>>,
    /// The `data.split.group` that the layout implies.
    pub group: Option<&'static str>,
    /// The images that the data holds without a target.
    pub unlabelled: usize,
    /// The names of the values, for a task of values.
    pub columns: Vec<String>,
    /// The names of the points, where the data names them.
    pub point_names: Vec<String>,
    /// Whether points are fractions of their image's width and height.
    pub has_relative_points: bool,
    /// The number of images that have one object with key points, and of those that have several.
    pub posed: [usize; 2],
    pub problems: Vec<Problem>,
    /// These matter only where the test side is used.
    pub test_problems: Vec<Problem>,
    /// The files and folders that the annotations came from, each with the side that it holds.
    pub read: Vec<(PathBuf, Option<Side>)>,
    /// What was seen and left out, beyond the files and folders at the top.
    pub passed_over: Vec<String>,
    pub sheet: Option<Sheet>,
}

impl Listing {
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// Where a problem of the whole data set is reported.
    pub fn origin(&self) -> Origin {
        Origin::file(self.sheet.as_ref().map_or(&*self.root, |sheet| &sheet.table().origin.file))
    }

    /// `path` as the user knows it.
    pub fn name(&self, path: &Path) -> String {
        name_below(&self.root, path)
    }

    /// Puts everything that `read` adds from `source` on `side`.
    pub fn read_side(
        &mut self,
        source: &Path,
        side: Option<Side>,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.read.push((source.to_owned(), side));
        self.on_side(side, read)
    }

    /// Puts everything that `read` adds on `side`.
    pub fn on_side(
        &mut self,
        side: Option<Side>,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.problems.len();
        read(self)?;
        self.sides.resize(self.items.len(), side);
        if side == Some(Side::Test) {
            self.test_problems.extend(self.problems.drain(before..));
        }
        Ok(())
    }

    /// The path of an image, unless it was not found.
    pub fn found(
        &mut self,
        config: &DataConfig,
        origin: &Origin,
        path: Result<PathBuf>,
    ) -> Option<PathBuf> {
        let missing = |cause: anyhow::Error| {
            let problem = lost_image(config, ProblemKind::MissingImage, origin, &cause.to_string());
            self.problems.push(problem);
        };
        path.map_err(missing).ok()
    }

    pub fn add_unlabelled(&mut self, images: usize, origin: &Origin, cause: impl Display) {
        self.unlabelled += images;
        self.problems.push(ProblemKind::Unlabelled.warning(origin, cause));
    }

    /// Keeps the items for which `is_kept` is true.
    pub fn retain(&mut self, is_kept: &[bool]) {
        retain(&mut self.items, is_kept);
        retain(&mut self.sides, is_kept);
        if let Some(sheet) = &mut self.sheet {
            retain(&mut sheet.rows, is_kept);
        }
    }
}

fn retain<T>(list: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    list.retain(|_| is_kept.next() == Some(&true));
}

/// An image that is missing or unreadable stops training, unless the config skips it.
pub fn lost_image(config: &DataConfig, kind: ProblemKind, origin: &Origin, cause: &str) -> Problem {
    if config.skip_unreadable {
        kind.warning(origin, format!("{cause}; skipped"))
    } else {
        kind.error(origin, cause)
    }
}
