//! The draws of fastai's `aug_transforms`. A matrix here sends a sample's coordinates to those
//! of the frame that it is taken from; both run from -1 to 1.

use rand::RngExt;

use super::AugmentConfig;
use super::window::{self, uniform};
use crate::data::geometry::{Matrix, Rect};
use crate::random::Generator;
use crate::size::Size;

pub const MIRROR: Matrix = Matrix::stretch([-1.0, 1.0], [0.0, 0.0]);

/// The new value of each 8-bit level.
pub type Lighting = [u8; 256];

/// Draws from `-limit` to `limit` three times in four, and otherwise returns 0.
fn often(random: &mut Generator, limit: f64) -> f64 {
    match random.random_bool(0.75) {
        true => uniform(random, -limit, limit),
        false => 0.0,
    }
}

pub fn rotation(config: &AugmentConfig, frame: Size, random: &mut Generator) -> Matrix {
    let (sin, cos) = often(random, config.rotate).to_radians().sin_cos();
    // The rotation must be true in pixels, and the coordinates of a frame that is not square are
    // stretched.
    let tall = frame.height as f64 / frame.width as f64;
    Matrix([[cos, sin * tall, 0.0], [-sin / tall, cos, 0.0], [0.0, 0.0, 1.0]])
}

pub fn zoom(config: &AugmentConfig, random: &mut Generator) -> Matrix {
    if !random.random_bool(0.75) {
        return Matrix::IDENTITY;
    }
    let scale = 1.0 / uniform(random, 1.0, config.zoom);
    let shift = [(); 2].map(|()| (1.0 - scale) * uniform(random, -1.0, 1.0));
    Matrix::stretch([scale; 2], shift)
}

/// The shift to a window's centre. The window has these `shares` of the frame's width and height.
/// One in five lies anywhere, so that training also sees what is not the `subject`.
pub fn window_place(subject: Option<[f32; 2]>, shares: [f64; 2], random: &mut Generator) -> Matrix {
    /// How far a window strays from where it is aimed, in halves of its side.
    const STRAY: f64 = 0.25;
    let subject = subject.filter(|_| random.random_bool(0.8));
    let centre = [0, 1].map(|axis| {
        let room = 1.0 - shares[axis];
        let aim = subject.map_or(uniform(random, -1.0, 1.0), |subject| subject[axis].into());
        aim.clamp(-room, room) + STRAY * shares[axis] * uniform(random, -1.0, 1.0)
    });
    Matrix::stretch([1.0; 2], centre)
}

/// A window is as often shrunk as enlarged, so that on average it has the scale of validation.
pub fn window_size(config: &AugmentConfig, shares: [f64; 2], random: &mut Generator) -> Matrix {
    let scale = config.zoom.powf(uniform(random, -0.5, 0.5));
    Matrix::stretch(shares.map(|share| share * scale), [0.0; 2])
}

pub fn warp(config: &AugmentConfig, random: &mut Generator) -> Matrix {
    perspective(often(random, config.warp), often(random, config.warp))
}

/// `a` makes the left side longer than the right, `b` the top longer than the bottom.
pub fn perspective(a: f64, b: f64) -> Matrix {
    if a == 0.0 && b == 0.0 {
        // The exact identity keeps the view a plain window.
        return Matrix::IDENTITY;
    }
    let corners =
        [[-1.0 - b, -1.0 - a], [-1.0 + b, 1.0 + a], [1.0 + b, -1.0 + a], [1.0 - b, 1.0 - a]];
    Matrix::onto_corners(corners).inverse()
}

/// A crop of the frame's own shape.
pub fn batch_crop(config: &AugmentConfig, frame: Size, random: &mut Generator) -> Matrix {
    if config.min_scale == 1.0 {
        return Matrix::IDENTITY;
    }
    let frame = Rect::covering(frame);
    let scale = uniform(random, config.min_scale, 1.0).sqrt();
    let side = |length: f64| (scale * length).round().max(1.0);
    let crop = window::anywhere(frame, side(frame.width), side(frame.height), random);
    Matrix::onto(frame).inverse() * Matrix::onto(crop)
}

pub fn lighting(config: &AugmentConfig, random: &mut Generator) -> Option<Lighting> {
    let brightness = 0.5 + often(random, config.lighting / 2.0);
    let contrast = often(random, -(1.0 - config.lighting).ln()).exp();
    (brightness != 0.5 || contrast != 1.0).then(|| lighting_table(brightness, contrast))
}

/// Brightness shifts a level's logit, and contrast scales it.
pub fn lighting_table(brightness: f64, contrast: f64) -> Lighting {
    let logit = |p: f64| (p / (1.0 - p)).ln();
    let shift = logit(brightness);
    std::array::from_fn(|level| {
        let level = (level as f64 / 255.0).clamp(1e-7, 1.0 - 1e-7);
        (255.0 / (1.0 + (-contrast * (logit(level) + shift)).exp())).round() as u8
    })
}
