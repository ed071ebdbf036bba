//! Which levels of an image of more than 8 bits become black and white.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A picture whose levels differ by no more than this, of 255, is flat.
pub(super) const FLAT: u8 = 8;

/// The level that is black, and the higher one that is white.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "[f64; 2]")]
pub struct Range([f64; 2]);

/// What one deep image holds, without its few most extreme samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    pub(super) low: f64,
    pub(super) high: f64,
    /// The range that a viewer assumes, where the kind of sample has one.
    pub(super) of_format: Option<Range>,
}

impl Range {
    pub(super) const UNIT: Self = Self([0.0, 1.0]);
    pub(super) const BYTE: Self = Self([0.0, 255.0]);
    pub(super) const WORD: Self = Self([0.0, 65535.0]);

    /// The range for all these images. `None` if there are none, or if their format's own serves.
    pub(super) fn spanning(images: impl Iterator<Item = Levels>) -> Option<Self> {
        /// One image in this many may be overexposed, or have a marker burnt in.
        const ONE_IN: usize = 50;
        let images: Vec<_> = images.collect();
        let extreme = |level: fn(&Levels) -> f64| {
            let mut levels: Vec<_> = images.iter().map(level).collect();
            levels.sort_unstable_by(f64::total_cmp);
            levels.get(images.len() / ONE_IN).copied()
        };
        let range = Self::around(extreme(|it| it.low)?, -extreme(|it| -it.high)?);
        images.iter().any(|image| image.of_format != Some(range)).then_some(range)
    }

    /// Prefers a usual range if the levels fill most of it, so that such images look as they do
    /// elsewhere.
    fn around(low: f64, high: f64) -> Self {
        let is_filled = |Self([black, white]): &Self| {
            *black <= low && high <= *white && 2.0 * (high - low) > white - black
        };
        let own = Self([low, if high > low { high } else { low + low.abs().max(1.0) }]);
        [Self::UNIT, Self::BYTE, Self::WORD].into_iter().find(is_filled).unwrap_or(own)
    }

    pub fn ends(self) -> [f64; 2] {
        self.0
    }

    /// NaN becomes black.
    pub(super) fn byte(self, level: f64) -> u8 {
        ((level - self.0[0]) / self.width() * 255.0 + 0.5) as u8
    }

    fn width(self) -> f64 {
        self.0[1] - self.0[0]
    }
}

impl Levels {
    pub(super) fn own_range(self) -> Range {
        Range::around(self.low, self.high)
    }

    /// Whether its format's range would leave too few levels to tell it from other images.
    pub(super) fn is_dim(self) -> bool {
        self.of_format.is_none_or(|range| 8.0 * (self.high - self.low) < range.width())
    }

    pub(super) fn is_flat_in(self, range: Range) -> bool {
        range.byte(self.high) - range.byte(self.low) <= FLAT
    }
}

impl TryFrom<[f64; 2]> for Range {
    type Error = String;

    fn try_from([black, white]: [f64; 2]) -> Result<Self, String> {
        if (white - black).is_finite() && black < white {
            Ok(Self([black, white]))
        } else {
            Err(format!(
                "expected the level of black and a higher one of white, not [{black}, {white}]"
            ))
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} to {}", self.0[0] as f32, self.0[1] as f32)
    }
}
