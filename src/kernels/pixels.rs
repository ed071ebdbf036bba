//! How an image's bytes become a body's inputs.

use anyhow::{Result, ensure};

/// The mean and the standard deviation of red, green and blue, on a scale of 0 to 1, by which a
/// set of weights expects its pixels to be normalised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PixelNorm {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl PixelNorm {
    pub const IMAGENET: Self =
        Self { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] };

    /// Refuses values that cannot describe pixels from 0 to 1, such as a mean on the scale of 255.
    pub fn checked(self) -> Result<Self> {
        let is_sane = self.mean.iter().all(|it| (0.0..=1.0).contains(it))
            && self.deviation.iter().all(|it| (1e-3..=1.0).contains(it));
        ensure!(
            is_sane,
            "a mean of {:?} and a deviation of {:?} do not fit pixels from 0 to 1",
            self.mean,
            self.deviation
        );
        Ok(self)
    }

    /// A byte is normalised as `byte * scale + shift`, with a scale and a shift for each colour.
    pub fn scales(&self) -> [f32; 3] {
        self.deviation.map(|deviation| 1.0 / (255.0 * deviation))
    }

    pub fn shifts(&self) -> [f32; 3] {
        std::array::from_fn(|colour| -self.mean[colour] / self.deviation[colour])
    }
}
