//! The datablock: from files on disk to batches of pixels.

mod config;
mod item;
mod problem;
mod text;

pub use config::{DataConfig, DecimalMark, Fraction, Source, SplitConfig, TableConfig};
pub use item::{Annotation, Item, Origin, TaskKind};
pub use problem::{Problem, ProblemGroup, ProblemKind, Severity};
pub use text::read_text;
