//! Fine-tune a ResNet on your own images.
//!
//! A module imports only from the rows below its own; `docs/architecture.md` draws them.

pub mod data;
pub mod experiment;
pub mod kernels;
pub mod memory;
pub mod model;
pub mod net;
pub mod optim;
pub mod progress;
pub mod random;
pub mod report;
pub mod run;
pub mod task;
pub mod train;
