//! The training loop, its schedules and evaluation.
