//! The `[data]` section of a config.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::TaskKind;

/// As `data.split.group`, this groups images by their folder, unless a column has this name.
pub const FOLDER: &str = "folder";

/// As `data.split.group`, this groups images by what their paths name, unless a column has this
/// name.
pub const PATH: &str = "paths";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataConfig {
    /// A folder, a table, or the address of an archive. Empty until the user names one.
    #[serde(default)]
    pub root: String,
    pub task: TaskKind,
    #[serde(default)]
    pub source: Source,
    /// Leave out images that are missing or unreadable, instead of refusing to start.
    #[serde(default)]
    pub skip_unreadable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: TableConfig,
    #[serde(default, skip_serializing_if = "is_default")]
    pub split: SplitConfig,
}

impl DataConfig {
    /// Every other setting has its default.
    pub fn new(root: impl Into<String>, task: TaskKind, source: Source) -> Self {
        Self {
            root: root.into(),
            task,
            source,
            skip_unreadable: false,
            table: TableConfig::default(),
            split: SplitConfig::default(),
        }
    }

    /// Whether the data must give the images and sides that release 0.1 took from it.
    pub(super) fn is_of_first_release(&self) -> bool {
        self.split.version == SplitVersion::First
    }
}

/// Where the annotations are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A row per image.
    #[default]
    Table,
    /// A folder per class.
    Folders,
    /// A pose file beside each frame, and a calibration in each folder.
    Biwi,
    /// An XML file of objects for each image.
    Voc,
    /// A JSON file of images, objects and categories.
    Coco,
    /// A text file of objects for each image, and the classes in `data.yaml`.
    Yolo,
}

/// How to read a table. Paths are relative to the data's root; what is left out is recognised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableConfig {
    /// The table, or the file of a COCO or YOLO source.
    pub file: Option<PathBuf>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The column of file names.
    pub image: Option<String>,
    /// The column of labels.
    pub labels: Option<String>,
    /// What stands between the labels of one cell.
    pub delimiter: Option<String>,
    /// The columns of points (x, y, x, y, ...), of values, or of 0/1 labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The folder that the file names are relative to.
    pub folder: Option<PathBuf>,
    /// Appended to every file name.
    pub suffix: Option<String>,
    /// Settles numbers such as `1,234` when the table itself does not.
    pub decimal: Option<DecimalMark>,
    /// Trains on values far from all others, and on a class -1, instead of leaving them out.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_outliers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Which images validate. `column`, `folders` and `list` are the user's own splits; the next three
/// keys shape one that is drawn. With none of them, the data's own split is used if it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SplitConfig {
    /// A column that is true for validation images.
    pub column: Option<String>,
    /// The images below folders of these names validate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    /// A text file in the data's root that names a validation image on each line.
    pub list: Option<PathBuf>,
    pub fraction: Option<Fraction>,
    /// A column whose values never straddle a drawn split or a fold, `"folder"` for each
    /// image's folder, or `"paths"` for the person or the like that its path names. When left out,
    /// a column called `person`, `video` or the like, or else what the paths show.
    pub group: Option<String>,
    /// Hold out the same share of every label.
    #[serde(skip_serializing_if = "is_default")]
    pub stratify: bool,
    /// Divides the training images into this many folds. Any validation images are then set aside.
    pub folds: Option<usize>,
    /// The one of `folds` that validates, counted from 1.
    pub fold: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub version: SplitVersion,
}

/// The rules by which copies and groups are recognised and a split is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum SplitVersion {
    /// Runs of release 0.1 keep its rules: only exact copies and plainly named groups count, and
    /// lots follow the order of the images.
    First = 1,
    #[default]
    Second = 2,
}

impl TryFrom<u32> for SplitVersion {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        match number {
            1 => Ok(Self::First),
            2 => Ok(Self::Second),
            _ => Err(format!("the split's version is 1 or 2, not {number}")),
        }
    }
}

impl From<SplitVersion> for u32 {
    fn from(version: SplitVersion) -> u32 {
        version as u32
    }
}

impl SplitConfig {
    /// Whether it asks for no validation side at all.
    pub fn trains_on_all(&self) -> bool {
        self.fraction == Some(Fraction(0.0)) && self.folds.is_none()
    }

    /// Whether it says which images validate.
    pub fn is_given(&self) -> bool {
        self.column.is_some() || !self.folders.is_empty() || self.list.is_some()
    }
}

/// The share of the images that validates: less than 1, and 0 to train on them all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fraction(f64);

impl Fraction {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Default for Fraction {
    fn default() -> Self {
        Self(0.2)
    }
}

impl TryFrom<f64> for Fraction {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        if (0.0..1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err(format!(
                "the validation fraction must be at least 0 and less than 1, such as 0.2, but is {share}"
            ))
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
