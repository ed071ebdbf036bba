//! Pictures of a run, and its report.

mod chart;
mod font;
pub mod grid;
pub mod page;
pub mod png;

pub use chart::{Chart, Mark, Series};
