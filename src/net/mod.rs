//! Downloads: pretrained weights and data archives.
