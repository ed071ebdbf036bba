//! The datablock: from files on disk to batches of pixels.

mod audit;
mod config;
mod dataset;
mod decode;
pub mod demo;
mod exposure;
mod files;
mod format;
mod geometry;
mod inspection;
mod item;
pub mod layout;
mod likeness;
mod loader;
mod naming;
mod open;
mod picture;
mod problem;
mod question;
mod range;
mod resample;
mod sets;
mod shapes;
mod side;
mod source;
mod split;
mod stamp;
mod store;
mod table;
mod tally;
#[cfg(test)]
mod tests;
mod text;
mod transform;

pub use crate::size::Size;
pub use config::{
    DataConfig, DecimalMark, Fraction, Source, SplitConfig, SplitVersion, TableConfig,
};
pub use dataset::{DataDigest, Dataset, LabelCount};
pub use decode::{ImageInfo, thumbnail};
pub use exposure::Exposure;
pub use files::{image_files, search_images};
pub use geometry::View;
pub use item::{Annotation, Item, Origin, TaskKind};
pub use loader::{Batch, Loader, shuffled};
pub use problem::{Problem, ProblemGroup, ProblemKind, Severity};
pub use question::Question;
pub use range::{Levels, Range};
pub use shapes::{Shapes, Subject};
pub use stamp::Stamp;
pub use store::{ImageStore, Keep};
pub use table::{OwnOutput, PREDICTED_BY};
pub use text::read_text;
pub use transform::{AugmentConfig, ImageConfig, Pass, Resize, Transforms};
