//! The objects to be recognised. Each fills about the unit circle, in colours that say nothing of
//! its label.

use rand::RngExt;
use tiny_skia::{Color, Transform};

use super::pen::{Pen, hsl, ink};
use crate::random::Generator;

#[derive(Clone, Copy)]
pub struct Thing {
    pub label: &'static str,
    pub draw: fn(&mut Pen, Colours),
}

pub const THINGS: [Thing; 6] = [
    Thing { label: "balloon", draw: balloon },
    Thing { label: "boat", draw: boat },
    Thing { label: "butterfly", draw: butterfly },
    Thing { label: "car", draw: car },
    Thing { label: "fish", draw: fish },
    Thing { label: "flower", draw: flower },
];

#[derive(Clone, Copy)]
pub struct Colours {
    main: Color,
    light: Color,
    accent: Color,
}

impl Colours {
    pub fn pick(random: &mut Generator) -> Self {
        let hue = random.random_range(0.0..360.0);
        Self {
            main: hsl(hue, random.random_range(0.65..0.9), random.random_range(0.48..0.62)),
            light: hsl(hue + 20.0, 0.8, 0.88),
            accent: hsl(hue + random.random_range(40.0..200.0), 0.85, 0.62),
        }
    }
}

fn balloon(pen: &mut Pen, colours: Colours) {
    for side in [-1.0, 1.0] {
        pen.line(&[(0.2 * side, 0.45), (0.14 * side, 0.78)], 0.04, ink());
    }
    pen.polygon(&[(-0.2, 0.74), (0.2, 0.74), (0.15, 1.0), (-0.15, 1.0)], hsl(30.0, 0.55, 0.5));
    let half = [(0.22, 0.52), (0.22, 0.52), (0.76, -0.1), (0.7, -0.76), (0.26, -1.0)];
    let mirrored = half.iter().rev().map(|&(x, y)| (-x, y));
    let envelope: Vec<_> = half.into_iter().chain(mirrored).collect();
    for (width, colour) in [(1.0, colours.main), (0.66, colours.light), (0.26, colours.accent)] {
        let stripe: Vec<_> = envelope.iter().map(|&(x, y)| (width * x, y)).collect();
        pen.blob(&stripe, colour);
    }
}

fn boat(pen: &mut Pen, colours: Colours) {
    pen.line(&[(0.0, -0.98), (0.0, 0.45)], 0.06, ink());
    pen.polygon(&[(0.0, -1.0), (-0.32, -0.9), (0.0, -0.8)], colours.main);
    pen.polygon(&[(0.06, -0.86), (0.8, 0.28), (0.06, 0.28)], colours.light);
    pen.polygon(&[(-0.07, -0.66), (-0.07, 0.28), (-0.72, 0.28)], colours.accent);
    pen.polygon(&[(-0.92, 0.4), (0.92, 0.4), (0.56, 0.8), (-0.62, 0.8)], colours.main);
    pen.line(&[(-0.72, 0.53), (0.7, 0.53)], 0.06, Color::WHITE);
}

fn butterfly(pen: &mut Pen, colours: Colours) {
    for side in [-1.0, 1.0] {
        let mut pen = pen.moved(Transform::from_scale(side, 1.0));
        pen.blob(&[(0.0, 0.0), (0.0, 0.0), (0.8, 0.02), (0.74, 0.84), (0.16, 0.8)], colours.accent);
        pen.blob(
            &[(0.0, 0.05), (0.0, 0.05), (0.3, -0.74), (1.08, -0.86), (0.9, 0.1)],
            colours.main,
        );
        pen.circle((0.62, -0.42), 0.17, colours.light);
        pen.circle((0.43, 0.45), 0.11, colours.light);
        pen.line(&[(0.02, -0.42), (0.1, -0.7), (0.22, -0.84)], 0.04, ink());
    }
    pen.ellipse((0.0, 0.12), (0.08, 0.46), ink());
    pen.circle((0.0, -0.38), 0.1, ink());
}

fn car(pen: &mut Pen, colours: Colours) {
    pen.polygon(&[(-0.74, -0.05), (-0.5, -0.54), (0.24, -0.54), (0.6, -0.05)], colours.main);
    pen.polygon(&[(-0.57, -0.1), (-0.42, -0.43), (-0.15, -0.43), (-0.15, -0.1)], colours.light);
    pen.polygon(&[(-0.05, -0.1), (-0.05, -0.43), (0.18, -0.43), (0.42, -0.1)], colours.light);
    let body = [
        (-1.0, 0.38),
        (-1.0, 0.38),
        (-1.0, -0.1),
        (-0.5, -0.08),
        (0.5, -0.1),
        (1.0, 0.0),
        (1.0, 0.38),
        (1.0, 0.38),
    ];
    pen.blob(&body, colours.main);
    pen.ellipse((0.89, 0.12), (0.08, 0.06), colours.accent);
    for x in [-0.54, 0.54] {
        pen.circle((x, 0.38), 0.24, ink());
        pen.circle((x, 0.38), 0.13, hsl(0.0, 0.0, 0.88));
    }
}

fn fish(pen: &mut Pen, colours: Colours) {
    pen.polygon(&[(-0.4, 0.0), (-0.96, -0.46), (-0.8, 0.0), (-0.96, 0.46)], colours.accent);
    pen.polygon(&[(0.45, -0.36), (-0.1, -0.74), (-0.2, -0.24)], colours.accent);
    pen.polygon(&[(0.3, 0.36), (-0.08, 0.66), (-0.12, 0.26)], colours.accent);
    pen.blob(
        &[
            (-0.6, 0.0),
            (-0.6, 0.0),
            (0.0, -0.52),
            (0.7, -0.48),
            (1.1, 0.0),
            (0.7, 0.48),
            (0.0, 0.52),
        ],
        colours.main,
    );
    for (x, reach) in [(-0.2, 0.2), (0.04, 0.32), (0.28, 0.38)] {
        pen.line(&[(x, -reach), (x - 0.08, 0.0), (x, reach)], 0.09, colours.light);
    }
    pen.circle((0.64, -0.1), 0.13, Color::WHITE);
    pen.circle((0.67, -0.1), 0.05, ink());
}

fn flower(pen: &mut Pen, colours: Colours) {
    const PETALS: u8 = 12;
    for petal in 0..PETALS {
        let mut pen =
            pen.moved(Transform::from_rotate(360.0 * f32::from(petal) / f32::from(PETALS)));
        pen.ellipse((0.0, -0.53), (0.15, 0.36), colours.main);
        pen.line(&[(0.0, -0.36), (0.0, -0.6)], 0.05, colours.light);
    }
    pen.circle((0.0, 0.0), 0.27, colours.accent);
}
