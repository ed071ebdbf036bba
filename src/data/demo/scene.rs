//! One image: which objects it has, and where.

use image::{Rgb, RgbImage};
use rand::RngExt;
use rand::seq::IndexedRandom;
use tiny_skia::{Pixmap, Transform};

use super::backdrop;
use super::pen::{Pen, Point};
use super::things::{Colours, THINGS, Thing};
use crate::random::Generator;

/// An image is a square of this many pixels a side.
pub const SIDE: u32 = 160;
/// How many objects an image has, each entry as likely as the next.
const COUNTS: [usize; 5] = [1, 2, 2, 2, 3];
/// The least distance between two objects, as a share of that at which their circles touch.
const SPACING: f32 = 0.74;
/// An object tilts by up to this many degrees either way.
const MAX_TILT: f32 = 30.0;

/// Objects from back to front.
pub struct Scene(Vec<Object>);

struct Object {
    thing: Thing,
    colours: Colours,
    centre: Point,
    radius: f32,
    tilt: f32,
    mirrored: bool,
}

impl Scene {
    pub fn arrange(random: &mut Generator) -> Self {
        let count = COUNTS[random.random_range(0..COUNTS.len())];
        let things: Vec<_> = THINGS.sample(random, count).copied().collect();
        loop {
            let objects: Vec<_> =
                things.iter().map(|&thing| Object::anywhere(thing, random)).collect();
            let spaced = |(i, a): (usize, &Object)| objects[..i].iter().all(|b| a.is_clear_of(b));
            if objects.iter().enumerate().all(spaced) {
                return Self(objects);
            }
        }
    }

    /// The labels are sorted.
    pub fn labels(&self) -> Vec<&'static str> {
        let mut labels: Vec<_> = self.0.iter().map(|object| object.thing.label).collect();
        labels.sort_unstable();
        labels
    }

    pub fn paint(&self, random: &mut Generator) -> RgbImage {
        let mut pixmap = blank();
        backdrop::draw(&mut pen(&mut pixmap), random);
        for object in &self.0 {
            object.draw(&mut pixmap);
        }
        let pixels = pixmap.pixels();
        RgbImage::from_fn(SIDE, SIDE, |x, y| {
            let pixel = pixels[(y * SIDE + x) as usize];
            Rgb([pixel.red(), pixel.green(), pixel.blue()])
        })
    }
}

impl Object {
    fn anywhere(thing: Thing, random: &mut Generator) -> Self {
        let radius = random.random_range(0.45..0.75);
        let reach = 1.0 - 0.9 * radius;
        Self {
            thing,
            colours: Colours::pick(random),
            centre: (random.random_range(-reach..reach), random.random_range(-reach..reach)),
            radius,
            tilt: random.random_range(-MAX_TILT..MAX_TILT),
            mirrored: random.random(),
        }
    }

    fn is_clear_of(&self, other: &Self) -> bool {
        let distance = (self.centre.0 - other.centre.0).hypot(self.centre.1 - other.centre.1);
        distance >= SPACING * (self.radius + other.radius)
    }

    fn draw(&self, pixmap: &mut Pixmap) {
        let across = if self.mirrored { -self.radius } else { self.radius };
        let placed = Transform::from_scale(across, self.radius)
            .post_rotate(self.tilt)
            .post_translate(self.centre.0, self.centre.1);
        let mut pen = Pen { outlined: true, ..pen(pixmap) };
        (self.thing.draw)(&mut pen.moved(placed), self.colours);
    }
}

fn blank() -> Pixmap {
    Pixmap::new(SIDE, SIDE).expect("the side is not zero")
}

fn pen(pixmap: &mut Pixmap) -> Pen<'_> {
    let half = SIDE as f32 / 2.0;
    Pen {
        pixmap,
        transform: Transform::from_row(half, 0.0, 0.0, half, half, half),
        outlined: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::demo::IMAGES;
    use crate::random::{Purpose, generator};

    #[test]
    fn objects_overlap_but_none_is_hidden() {
        let mut overlapped = 0;
        for number in 1..=IMAGES {
            let scene = Scene::arrange(&mut generator(0, Purpose::Demo, [number, 0]));
            let mut covered = vec![false; (SIDE * SIDE) as usize];
            for object in scene.0.iter().rev() {
                let mut alone = blank();
                object.draw(&mut alone);
                let mut area = 0;
                let mut hidden = 0;
                for (_, covered) in
                    alone.pixels().iter().zip(&mut covered).filter(|pair| pair.0.alpha() > 0)
                {
                    area += 1;
                    hidden += usize::from(std::mem::replace(covered, true));
                }
                assert!(
                    3 * hidden < area,
                    "{hidden} of {area} pixels are hidden in scene {number}"
                );
                overlapped += usize::from(hidden > 0);
            }
        }
        assert!(overlapped as u64 > IMAGES / 4, "only {overlapped} objects are overlapped");
    }
}
