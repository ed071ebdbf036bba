//! The datablock: from files on disk to batches of pixels.
