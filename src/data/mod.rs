//! The datablock: from files on disk to batches of pixels.

mod config;
mod decode;
pub mod demo;
mod geometry;
mod item;
mod loader;
mod problem;
mod resample;
mod store;
mod text;
mod transform;

pub use crate::kernels::Size;
pub use config::{DataConfig, DecimalMark, Fraction, Source, SplitConfig, TableConfig};
pub use decode::{ImageInfo, decode};
pub use geometry::View;
pub use item::{Annotation, Item, Origin, TaskKind};
pub use loader::{Batch, Loader, shuffled};
pub use problem::{Problem, ProblemGroup, ProblemKind, Severity};
pub use store::{ImageStore, Keep};
pub use text::read_text;
pub use transform::{AugmentConfig, ImageConfig, Pass, Resize, Transforms};
