//! The size of an image or a feature map.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A height and a width, in pixels. Configs write it as `128` or `[240, 320]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Size {
    pub height: usize,
    pub width: usize,
}

impl Size {
    /// The longest side that a user may ask the network to take.
    pub const LIMIT: usize = 4096;

    pub const fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    pub const fn square(side: usize) -> Self {
        Self::new(side, side)
    }

    pub const fn area(self) -> usize {
        self.height * self.width
    }

    /// What a padded window with this stride leaves.
    pub(crate) fn divided(self, stride: usize) -> Self {
        Self::new(self.height.div_ceil(stride), self.width.div_ceil(stride))
    }

    fn checked(height: usize, width: usize) -> Result<Self, String> {
        let allowed = 1..=Self::LIMIT;
        if allowed.contains(&height) && allowed.contains(&width) {
            Ok(Self::new(height, width))
        } else {
            Err(format!("a side must be from 1 to {} pixels", Self::LIMIT))
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a size such as 128, or [height, width]")]
enum Written {
    Side(usize),
    Sides([usize; 2]),
    Text(String),
}

impl TryFrom<Written> for Size {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Side(side) => Self::checked(side, side),
            Written::Sides([height, width]) => Self::checked(height, width),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Size> for Written {
    fn from(size: Size) -> Self {
        if size.height == size.width {
            Self::Side(size.height)
        } else {
            Self::Sides([size.height, size.width])
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (height, width) = text.split_once('x').unwrap_or((text, text));
        match (height.parse(), width.parse()) {
            (Ok(height), Ok(width)) => Self::checked(height, width),
            _ => Err("expected a size such as 128, or 240x320 (height first)".into()),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.height, self.width)
    }
}
