//! How an image's bytes become a body's inputs.

use serde::{Deserialize, Serialize};

/// The mean and the standard deviation of red, green and blue, on a scale of 0 to 1, by which a
/// set of weights expects its pixels to be normalised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PixelNorm {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl PixelNorm {
    pub const IMAGENET: Self =
        Self { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] };

    /// What each colour's byte is multiplied by.
    pub fn scales(&self) -> [f32; 3] {
        self.deviation.map(|deviation| 1.0 / (255.0 * deviation))
    }

    /// What is then added.
    pub fn shifts(&self) -> [f32; 3] {
        std::array::from_fn(|colour| -self.mean[colour] / self.deviation[colour])
    }
}
