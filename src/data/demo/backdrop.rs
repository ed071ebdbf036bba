//! What lies behind the objects. It is drawn apart from them, and so gives no label away.

use rand::RngExt;
use tiny_skia::{Color, Transform};

use super::pen::{Pen, hsl};
use crate::random::Generator;

pub fn draw(pen: &mut Pen, random: &mut Generator) {
    let backdrops = [meadow, sunset, night, sea, wallpaper];
    backdrops[random.random_range(0..backdrops.len())](pen, random);
}

fn meadow(pen: &mut Pen, random: &mut Generator) {
    pen.wash(hsl(random.random_range(195.0..220.0), 0.75, 0.72), hsl(180.0, 0.6, 0.93));
    for _ in 0..3 {
        let x = random.random_range(-1.0..1.0);
        let y = random.random_range(-0.9..0.0);
        for (offset, radius) in [(-0.16, 0.08), (0.0, 0.13), (0.17, 0.09)] {
            pen.ellipse((x + offset, y - radius), (1.3 * radius, radius), Color::WHITE);
        }
    }
    let hue = random.random_range(70.0..140.0);
    ridges(pen, random, 0.5, [0.76, 0.66, 0.56].map(|lightness| hsl(hue, 0.4, lightness)));
}

fn sunset(pen: &mut Pen, random: &mut Generator) {
    let hue = random.random_range(260.0..350.0);
    pen.wash(hsl(hue, 0.55, 0.76), hsl(40.0, 0.95, 0.78));
    pen.circle((random.random_range(-0.7..0.7), 0.15), 0.3, hsl(48.0, 1.0, 0.88));
    ridges(pen, random, 0.5, [0.72, 0.62, 0.52].map(|lightness| hsl(hue, 0.25, lightness)));
}

fn night(pen: &mut Pen, random: &mut Generator) {
    let hue = random.random_range(215.0..270.0);
    pen.wash(hsl(hue, 0.45, 0.3), hsl(hue - 20.0, 0.45, 0.56));
    for _ in 0..30 {
        let star = (random.random_range(-1.0..1.0), random.random_range(-1.0..0.5));
        pen.circle(star, random.random_range(0.006..0.018), hsl(50.0, 0.9, 0.9));
    }
    ridges(pen, random, 0.6, [0.45, 0.39, 0.33].map(|lightness| hsl(hue, 0.3, lightness)));
}

fn sea(pen: &mut Pen, random: &mut Generator) {
    let hue = random.random_range(170.0..210.0);
    pen.wash(hsl(hue, 0.6, 0.88), hsl(45.0, 0.8, 0.92));
    for (level, lightness) in [(-0.1, 0.74), (0.3, 0.67), (0.7, 0.6)] {
        let phase = random.random_range(0.0..7.0);
        let pace = random.random_range(8.0..14.0);
        ground(pen, |x| level + 0.035 * (pace * x + phase).sin(), hsl(hue, 0.55, lightness));
    }
}

fn wallpaper(pen: &mut Pen, random: &mut Generator) {
    let hue = random.random_range(0.0..360.0);
    pen.wash(hsl(hue, 0.55, 0.86), hsl(hue + 40.0, 0.55, 0.8));
    let mut pen = pen.moved(Transform::from_rotate(random.random_range(0.0..180.0)));
    for stripe in -4_i8..=4 {
        let x = 0.36 * f32::from(stripe);
        pen.line(
            &[(x, -1.5), (x, 1.5)],
            random.random_range(0.04..0.18),
            hsl(hue + 20.0, 0.6, 0.92),
        );
    }
}

/// Hills one before the other, around `level`.
fn ridges(pen: &mut Pen, random: &mut Generator, level: f32, colours: [Color; 3]) {
    for (offset, colour) in [-0.25, 0.0, 0.25].into_iter().zip(colours) {
        let phase = random.random_range(0.0..7.0);
        let pace = random.random_range(1.5..4.0);
        ground(pen, |x| level + offset + 0.12 * (pace * x + phase).sin(), colour);
    }
}

/// Fills all that lies below a curve.
fn ground(pen: &mut Pen, height: impl Fn(f32) -> f32, colour: Color) {
    let curve = (-20_i8..=20).map(|step| f32::from(step) / 20.0).map(|x| (x, height(x)));
    pen.polygon(&Vec::from_iter(curve.chain([(1.0, 1.0), (-1.0, 1.0)])), colour);
}
