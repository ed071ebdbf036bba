//! What is learned: targets, loss, metrics and predictions.
