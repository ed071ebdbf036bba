//! Pictures of a run.

pub mod font;
