//! Pictures of a run.

mod chart;
pub mod font;
pub mod grid;

pub use chart::{Chart, Mark, Series};
