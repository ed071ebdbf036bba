//! A table with a row per image.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::finder::{Finder, loose};
use super::targets::Targets;
use super::{Listing, lost_image};
use crate::data::files::{Contents, below, file_name};
use crate::data::table::{self, Row, Table, roles};
use crate::data::{DataConfig, Item, Origin, Problem, ProblemKind, TableConfig, TaskKind};

/// The table behind a listing, whose other columns the split may need.
pub struct Sheet {
    pub table: Table,
    pub image: usize,
    pub targets: Vec<usize>,
    /// Where the images are.
    pub folder: PathBuf,
    /// The row of each item.
    rows: Vec<usize>,
}

impl Sheet {
    /// Each item's cell in the column called `name`.
    pub fn cells(&self, name: &str) -> Result<Vec<&str>> {
        let column = self.table.column(name)?;
        Ok(self.rows.iter().map(|&row| self.table.rows[row].cell(column)).collect())
    }
}

pub fn read(config: &DataConfig, root: &Path) -> Result<Listing> {
    let settings = &config.table;
    let (root, file) = locate(settings, root)?;
    let table = Table::read(&file)?;
    let image =
        settings.image.as_ref().map_or_else(|| roles::image(&table), |name| table.column(name))?;
    let targets = Targets::choose(&table, config, image)?;

    let suffix = settings.suffix.as_deref().unwrap_or("");
    let file_of = |name: &str| format!("{}{suffix}", name.strip_suffix(suffix).unwrap_or(name));
    let mut finder = Finder::default();
    let folder = match &settings.folder {
        Some(folder) => below(root, folder),
        None => {
            const SAMPLE: usize = 64;
            let names = table.filled(image).step_by(table.rows.len().div_ceil(SAMPLE));
            finder.folder(root, &file, &names.map(file_of).collect::<Vec<_>>())?
        }
    };
    ensure!(
        folder.is_dir(),
        "there is no folder {}; data.table.folder is relative to the data's root",
        folder.display()
    );

    let mut listing = Listing::at(root);
    listing.problems.extend(table.warning.clone());
    let (mut rows, mut listed) = (Vec::new(), Vec::new());
    for (index, row) in table.rows.iter().enumerate() {
        let origin = table.origin.at(row.line);
        let name = row.cell(image);
        if name.is_empty() {
            let cause = format!(
                "column `{}` names no image; fill it in or remove the row",
                table.names[image]
            );
            listing.problems.push(ProblemKind::BadRow.error(&origin, cause));
            continue;
        }
        let path = finder.find(&folder, &file_of(name)).map_err(|cause| {
            listing.problems.push(lost_image(
                config,
                ProblemKind::MissingImage,
                &origin,
                &cause.to_string(),
            ));
        });
        let annotation =
            require_width(&table, row).and_then(|()| targets.read(&table, row)).map_err(|cause| {
                listing.problems.push(ProblemKind::BadRow.error(&origin, cause));
            });
        listed.extend(path.clone());
        if let (Ok(path), Ok(annotation)) = (path, annotation) {
            listing.items.push(Item {
                path,
                name: name.replace('\\', "/").trim_start_matches("./").into(),
                annotation,
                origin,
            });
            rows.push(index);
        }
    }
    listing.problems.extend(unlisted(&listed, &file));
    match config.task {
        TaskKind::Values => listing.columns = targets.names,
        TaskKind::Points => listing.point_names = roles::point_names(&targets.names),
        _ => {}
    }
    listing.sheet = Some(Sheet { table, image, targets: targets.columns, folder, rows });
    Ok(listing)
}

/// The data's folder and its table.
fn locate<'a>(settings: &TableConfig, root: &'a Path) -> Result<(&'a Path, PathBuf)> {
    if root.is_file() {
        let folder = root.parent().filter(|parent| parent.is_dir()).unwrap_or(Path::new("."));
        return Ok((folder, root.to_owned()));
    }
    let file = match &settings.file {
        Some(file) => below(root, file),
        None => table::find(root)?.with_context(|| {
            format!("{} holds no CSV table{}; name one with data.table.file, or choose another data.source", root.display(), table::passed_over(root))
        })?,
    };
    Ok((root, file))
}

fn require_width(table: &Table, row: &Row) -> Result<()> {
    ensure!(
        row.width() <= table.names.len(),
        "the row has {} cells and the header names {}; put quotes around a cell that holds the separator, or name the column",
        row.width(),
        table.names.len()
    );
    Ok(())
}

/// The images that lie beside the `listed` ones.
fn unlisted(listed: &[PathBuf], table: &Path) -> Vec<Problem> {
    let folders: BTreeSet<_> = listed.iter().filter_map(|path| path.parent()).collect();
    // A file system that ignores case finds a file by another spelling than it lists.
    let spelling = |path: &PathBuf| PathBuf::from(loose(&path.to_string_lossy()));
    let listed: HashSet<_> = listed.iter().map(spelling).collect();
    let cause = format!("{} has no row for it", file_name(table));
    let mut problems = Vec::new();
    for contents in folders.into_iter().filter_map(|folder| Contents::of(folder).ok()) {
        let strays = contents.images().filter(|image| !listed.contains(&spelling(image)));
        problems.extend(
            strays.map(|image| ProblemKind::UnlistedImage.warning(&Origin::file(image), &cause)),
        );
    }
    problems
}
