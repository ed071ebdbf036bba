//! A thumbnail so small that resizing or recompressing its image hardly changes it.

use std::array;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::data::picture::Picture;
use crate::data::{Size, resample};

/// The cells along each side.
pub const SIDE: usize = 16;
const CELLS: usize = SIDE * SIDE;

/// The brightness of 8 x 8 cells, by which sketches are searched.
pub type Outline = [u8; CELLS / 4];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sketch {
    /// The image is squeezed into a square, and stored row by row.
    pub(super) brightness: [u8; CELLS],
    /// The mean red, green and blue.
    pub(super) colour: [u8; 3],
    /// The image's height and width, modulo a prime so that halving them shows too.
    pub(super) size: [u8; 2],
}

impl Sketch {
    pub(in crate::data) fn of(picture: &Picture, source: Size) -> Result<Self> {
        let pixels = resample::blurred(picture, Size::square(SIDE))?.pixels;
        let pixels = pixels.as_chunks::<3>().0;
        let brightness = |cell: usize| {
            let [red, green, blue] = pixels[cell].map(u32::from);
            ((77 * red + 150 * green + 29 * blue + 128) >> 8) as u8
        };
        let mean = |channel: usize| {
            (pixels.iter().map(|pixel| usize::from(pixel[channel])).sum::<usize>() / CELLS) as u8
        };
        Ok(Self {
            brightness: array::from_fn(brightness),
            colour: array::from_fn(mean),
            size: [source.height, source.width].map(|side| (side % 251) as u8),
        })
    }

    pub(super) fn outline(&self) -> Outline {
        array::from_fn(|cell| {
            let corner = 2 * SIDE * (cell / (SIDE / 2)) + 2 * (cell % (SIDE / 2));
            let four = [0, 1, SIDE, SIDE + 1].map(|step| u16::from(self.brightness[corner + step]));
            (four.iter().sum::<u16>() / 4) as u8
        })
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD
            .encode([&self.brightness[..], &self.colour, &self.size].concat())
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = BASE64_STANDARD.decode(text).map_err(D::Error::custom)?;
        let sketch = bytes.split_first_chunk().and_then(|(&brightness, rest)| {
            let (&colour, size) = rest.split_first_chunk()?;
            Some(Self { brightness, colour, size: size.try_into().ok()? })
        });
        sketch.ok_or_else(|| D::Error::custom("a sketch has the wrong length"))
    }
}
