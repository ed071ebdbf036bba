//! Fine-tune DINOv2 or a ResNet on your own images. The `onecycle` command is a thin layer over this library.
//!
//! | To | Start at |
//! | --- | --- |
//! | Read a config | [`experiment::Experiment::load`] |
//! | Train, or resume a run | [`experiment::Training`] |
//! | Follow a run, or stop it | [`train::Observer`] |
//! | Predict | [`train::ModelFile`] and [`train::Predictor`] |
//! | Export to ONNX | [`export::onnx`] |
//!
//! `examples/train.rs` trains a model and predicts with it. Predicting alone needs only the
//! model's file:
//!
//! ```no_run
//! use onecycle::kernels::{Compute, ComputeOptions};
//! use onecycle::train::{ModelFile, Predictor};
//!
//! let file = ModelFile::open("model.safetensors".as_ref())?;
//! let compute = Compute::new(ComputeOptions::default())?;
//! for prediction in Predictor::new(&file, &compute, false)?.predict(&["cat.jpg"])? {
//!     println!("{}", prediction?.caption());
//! }
//! # anyhow::Ok(())
//! ```
//!
//! The library never prints: it returns values, or tells a [`progress::Progress`]. Its errors are
//! `anyhow`'s, worded for users. All parallel work runs on rayon's global pool, which
//! [`kernels::use_threads`] sizes. Build with optimisation, without which the kernels are far too
//! slow to train.
//!
//! A module imports only from the rows below its own; `docs/architecture.md` draws them.

pub mod bench;
mod cache;
pub mod data;
pub mod experiment;
pub mod export;
pub mod format;
pub mod kernels;
pub mod memory;
pub mod model;
pub mod net;
pub mod optim;
pub mod progress;
mod quantile;
pub mod random;
pub mod report;
pub mod run;
pub mod shell;
pub mod size;
pub mod task;
pub mod train;
