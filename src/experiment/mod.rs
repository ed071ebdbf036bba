//! Configs, and the assembly of a run's parts from one.
