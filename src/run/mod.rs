//! The run folder, and the kinds of file in it.

pub mod atomic;
mod folder;
mod hardware;
pub mod json;
pub mod npy;
mod outbox;
mod seal;
pub mod sheet;
pub mod tensor_file;
pub mod tensorboard;

pub use folder::{LockedRun, RUNS, Record, Run};
pub use hardware::Hardware;
pub use outbox::{Content, Outbox};
