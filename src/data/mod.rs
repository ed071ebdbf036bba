//! The datablock: from files on disk to batches of pixels.

mod audit;
mod config;
mod dataset;
mod decode;
pub mod demo;
mod files;
mod geometry;
mod item;
pub mod layout;
mod loader;
mod problem;
mod resample;
mod source;
mod split;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod transform;

pub use crate::kernels::Size;
pub use config::{DataConfig, DecimalMark, Fraction, Source, SplitConfig, TableConfig};
pub use dataset::{DataDigest, Dataset, LabelCount};
pub use decode::{ImageInfo, thumbnail};
pub use files::image_files;
pub use geometry::View;
pub use item::{Annotation, Item, Origin, TaskKind};
pub use loader::{Batch, Loader, shuffled};
pub use problem::{Problem, ProblemGroup, ProblemKind, Severity};
pub use store::{ImageStore, Keep};
pub use text::read_text;
pub use transform::{AugmentConfig, ImageConfig, Pass, Resize, Transforms};
