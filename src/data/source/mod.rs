//! Sources list the images with their annotations, sides and groups. They open no image.

pub mod biwi;
pub mod coco;
mod ends;
mod finder;
pub mod folders;
mod listing;
mod masks;
mod objects;
mod outliers;
pub mod parts;
mod place;
mod rows;
mod sheet;
pub mod table;
pub mod targets;
pub mod voc;
pub mod yolo;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::files::{Contents, below, file_name, has_extension, is_image};
use super::side::Side;
use super::table::{is_separated, is_structured};
use super::{DataConfig, Source, TaskKind};
pub use listing::{Listing, lost_image};
pub use place::Place;
pub use sheet::Sheet;

impl Place {
    /// `path` is a folder, or the file of annotations itself.
    pub fn of(config: &DataConfig, path: &Path) -> Result<Self> {
        ensure!(path.exists(), "there is no data at {}", path.display());
        if !path.is_dir() {
            ensure!(path.is_file(), "{} is neither a folder nor a regular file", path.display());
            let root = path.parent().filter(|parent| parent.is_dir()).unwrap_or(Path::new("."));
            return Ok(Self { root: root.into(), file: Some(path.into()), is_alone: true });
        }
        let named = [&config.table.file, &config.table.folder, &config.split.list];
        let mut root = path.to_owned();
        while config.source != Source::Biwi
            && !named.into_iter().flatten().any(|name| below(&root, name).exists())
            && let Some(inner) = wrapped(&root)?
        {
            root = inner;
        }
        let file = config.table.file.as_ref().map(|file| below(&root, file));
        Ok(Self { root, file, is_alone: false })
    }
}

/// Whether `file` is of a kind that annotates many images.
pub fn annotates(file: &Path) -> bool {
    is_separated(file) || is_structured(file) || coco::is_file(file) || yolo::is_file(file)
}

/// The one folder within `folder`, if that is all of the data, as unpacking an archive leaves it.
fn wrapped(folder: &Path) -> Result<Option<PathBuf>> {
    let Contents { folders, files } = Contents::of(folder)?;
    let [inner] = &folders[..] else { return Ok(None) };
    if Side::named(&file_name(inner)).is_some()
        || files
            .iter()
            .any(|file| is_image(file) || annotates(file) || has_extension(file, &["xml"]))
    {
        return Ok(None);
    }
    let within = Contents::of(inner)?;
    let is_data = !within.folders.is_empty() || within.files.iter().any(|file| annotates(file));
    Ok(is_data.then(|| inner.clone()))
}

impl Listing {
    /// `path` is a folder, or the file of annotations itself.
    pub fn read(config: &DataConfig, path: &Path) -> Result<Self> {
        let place = Place::of(config, path)?;
        let task = config.task;
        let of_labels = matches!(task, TaskKind::SingleLabel | TaskKind::MultiLabel);
        match config.source {
            Source::Table => table::read(config, &place),
            Source::Folders => {
                ensure!(
                    of_labels,
                    "class folders give labels, not {task}; set data.task = \"single-label\", or use a table"
                );
                folders::read(config, &place.root)
            }
            Source::Biwi => {
                ensure!(
                    task == TaskKind::Points,
                    "BIWI's poses give points; set data.task = \"points\""
                );
                biwi::read(&place.root)
            }
            Source::Voc => {
                ensure!(of_labels, "VOC's objects give labels; set data.task = \"multi-label\"");
                voc::read(config, &place.root)
            }
            Source::Coco | Source::Yolo if task == TaskKind::Values => bail!(
                "objects give labels or points; set data.task = \"multi-label\" or \"points\""
            ),
            Source::Coco => coco::read(config, &place),
            Source::Yolo => yolo::read(config, &place),
        }
    }
}
