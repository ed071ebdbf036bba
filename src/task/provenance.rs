//! What a model was trained on and how well it did, for whoever is handed only its file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// It names no folder and no time, so that it can be passed on and equal runs write equal files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// The last part of the data's path.
    pub data: String,
    /// The pretrained weights that the body began with, if any.
    pub weights: Option<String>,
    /// The number of training images.
    pub images: usize,
    /// How many of them have each label. A run of release 0.1 does not say.
    pub label_images: BTreeMap<String, usize>,
    /// The number of images behind the score.
    pub scored_images: usize,
    /// Whether those are training images, each scored by a model that left it out.
    pub cross_validated: bool,
    /// The name of the task's [`headline`](super::headline).
    pub metric: String,
    /// The score as training ended, before any threshold was stored.
    pub score: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdicts: Vec<String>,
}
