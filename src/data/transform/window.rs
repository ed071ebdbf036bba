//! Which window of an image each kind of resizing takes, in the image's pixels. `frame` is the
//! size that the window is resized to.

use rand::RngExt;

use crate::data::geometry::Rect;
use crate::random::Generator;
use crate::size::Size;

/// A random crop's width over its height lies between this and its reciprocal.
const WIDEST: f64 = 4.0 / 3.0;

pub const CENTRE: [f64; 2] = [0.5, 0.5];

/// The largest window of the frame's shape inside the image. `position` runs from 0 to 1.
pub fn crop(source: Size, frame: Size, position: [f64; 2]) -> Rect {
    fitted(source, frame, position, f64::min)
}

/// The smallest window of the frame's shape around the image.
pub fn pad(source: Size, frame: Size, position: [f64; 2]) -> Rect {
    fitted(source, frame, position, f64::max)
}

fn fitted(source: Size, frame: Size, position: [f64; 2], choose: fn(f64, f64) -> f64) -> Rect {
    let source = Rect::covering(source);
    let frame = Rect::covering(frame);
    let scale = choose(source.width / frame.width, source.height / frame.height);
    // The side that set the scale must come out whole despite rounding.
    let side = |length: f64| (scale * length + 1e-6).trunc().max(1.0);
    placed(source, side(frame.width), side(frame.height), position)
}

fn placed(source: Rect, width: f64, height: f64, position: [f64; 2]) -> Rect {
    Rect {
        x: (position[0] * (source.width - width)).trunc(),
        y: (position[1] * (source.height - height)).trunc(),
        width,
        height,
    }
}

/// A window of `width` by `height` at any of the whole offsets where it fits.
pub fn anywhere(source: Rect, width: f64, height: f64, random: &mut Generator) -> Rect {
    let mut offset = |room: f64| f64::from(random.random_range(0..=room as u32));
    Rect { x: offset(source.width - width), y: offset(source.height - height), width, height }
}

/// A window of random area and shape. If ten draws do not fit, the largest central one that does.
pub fn random_crop(source: Size, min_scale: f64, random: &mut Generator) -> Rect {
    let source = Rect::covering(source);
    for _ in 0..10 {
        let area = uniform(random, min_scale, 1.0) * source.width * source.height;
        let ratio = uniform(random, -WIDEST.ln(), WIDEST.ln()).exp();
        let width = (area * ratio).sqrt().round();
        let height = (area / ratio).sqrt().round();
        if (1.0..=source.width).contains(&width) && (1.0..=source.height).contains(&height) {
            return anywhere(source, width, height, random);
        }
    }
    let width = source.width.min((source.height * WIDEST).trunc());
    let height = source.height.min((source.width * WIDEST).trunc());
    placed(source, width, height, CENTRE)
}

/// A square that stands for the smallest windows of `random_crop`.
pub fn smallest_random_crop(source: Size, min_scale: f64) -> Rect {
    let source = Rect::covering(source);
    let side = (min_scale * source.width * source.height).sqrt();
    let side = side.min(source.width).min(source.height);
    placed(source, side, side, CENTRE)
}

/// What validates a model trained on random crops: the image is squashed to a little more than
/// the frame, and the frame is cut from the middle.
pub fn squashed_centre(source: Size, frame: Size) -> Rect {
    let extra = 8.0 * (0.14 * frame.width.max(frame.height) as f64 / 8.0).ceil();
    let source = Rect::covering(source);
    let frame = Rect::covering(frame);
    let width = source.width * frame.width / (frame.width + extra);
    let height = source.height * frame.height / (frame.height + extra);
    Rect { x: (source.width - width) / 2.0, y: (source.height - height) / 2.0, width, height }
}

pub(super) fn uniform(random: &mut Generator, low: f64, high: f64) -> f64 {
    low + (high - low) * random.random::<f64>()
}
