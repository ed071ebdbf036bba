//! Pictures of a run.

pub mod font;
pub mod grid;
