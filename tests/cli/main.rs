//! Drives the real binary, offline, on data that the tests draw.

mod bench;
mod browser;
mod certainty;
mod choosing;
mod commands;
mod configs;
mod damage;
mod experiments;
mod export;
mod faults;
mod fixtures;
mod format;
mod gpu;
mod inputs;
mod leaks;
mod photos;
mod report;
mod report_in_browser;
mod resuming;
mod sandbox;
mod show_batch;
mod stages;
mod tensorboard;
mod training;
mod transformer;
mod weights;
