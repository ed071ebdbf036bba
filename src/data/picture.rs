//! An image's pixels in memory.

use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};

use super::geometry::Rect;
use super::range::FLAT;
use crate::size::Size;

/// An upright image at some scale.
pub(super) struct Picture {
    pub pixels: RgbImage,
    /// The part of `pixels` that the image covers. A reduced JPEG is rounded up to whole pixels,
    /// so this may fall short of an edge by a fraction of one.
    pub area: Rect,
}

impl Picture {
    pub fn new(pixels: RgbImage) -> Picture {
        let area = Rect::covering(as_size(pixels.dimensions()));
        Picture { pixels, area }
    }

    pub fn blank(size: Size) -> Picture {
        Picture::new(RgbImage::new(size.width as u32, size.height as u32))
    }

    pub fn size(&self) -> Size {
        as_size(self.pixels.dimensions())
    }

    /// Whether no colour varies by more than noise does.
    pub fn is_blank(&self) -> bool {
        let pixels = self.pixels.as_chunks::<3>().0;
        let [mut least, mut most] = [pixels[0]; 2];
        pixels.iter().all(|pixel| {
            (0..3).all(|colour| {
                least[colour] = least[colour].min(pixel[colour]);
                most[colour] = most[colour].max(pixel[colour]);
                most[colour] - least[colour] <= FLAT
            })
        })
    }

    pub fn oriented(self, orientation: Orientation) -> Picture {
        use Orientation::*;
        let mut image = DynamicImage::from(self.pixels);
        image.apply_orientation(orientation);
        let pixels = image.into_rgb8();
        let mut area = self.area;
        if is_sideways(orientation) {
            (area.width, area.height) = (area.height, area.width);
        }
        if let FlipHorizontal | Rotate90 | Rotate180 | Rotate270FlipH = orientation {
            area.x = f64::from(pixels.width()) - area.width;
        }
        if let FlipVertical | Rotate270 | Rotate180 | Rotate270FlipH = orientation {
            area.y = f64::from(pixels.height()) - area.height;
        }
        Picture { pixels, area }
    }
}

pub(super) fn is_sideways(orientation: Orientation) -> bool {
    use Orientation::*;
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

pub(super) fn as_size((width, height): (u32, u32)) -> Size {
    Size::new(height as usize, width as usize)
}
