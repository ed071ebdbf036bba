//! The default recipe for points, which is fitted to the training images.

use std::fmt::Write;

use super::Preset;
use crate::data::{Shapes, Size, Subject};
use crate::model::Arch;

/// A cell of the map is this many pixels wide.
const CELL: f64 = 16.0;
/// The input is scaled so that neighbouring points are a cell apart, as long as the subject's span
/// in pixels then stays within these bounds. It must fit into what one cell sees, which is 211
/// pixels wide.
const SPAN: [f64; 2] = [64.0, 176.0];
/// A subject that spans more of its image leaves too little for a window to save.
const LARGE: f64 = 0.5;
/// The least side of a training window, and its side as a share of the subject's span.
const WINDOW: f64 = 128.0;
const WINDOW_SHARE: f64 = 0.9;
/// Whole images are kept small enough for the budget to allow this many passes over them, and this
/// many samples.
const LEAST_PASSES: f64 = 4.0;
const LEAST_SAMPLES: f64 = 6_000.0;
/// A subject that turns further than this has no upright pose.
const UPRIGHT: f64 = 60.0;

const BATCH: usize = 16;
const EPOCHS: usize = 3;
/// Work is counted in samples of this side.
const UNIT_SIDE: f64 = 128.0;

/// What a preset may spend.
struct Effort {
    arch: Arch,
    /// The least and the most that the input's side may be, were it square.
    sides: [f64; 2],
    work: f64,
}

impl Effort {
    fn of(preset: Preset, shapes: &Shapes) -> Self {
        // The three amounts are the work for each image, the least work in all, and the least if
        // the subject needs every rotation.
        let (arch, sides, [each, least, least_turning]) = match preset {
            Preset::Fast => (Arch::Resnet18, [128.0, 400.0], [2.6, 5_400.0, 5_000.0]),
            Preset::Balanced => (Arch::Resnet18, [160.0, 560.0], [7.0, 15_000.0, 30_000.0]),
            Preset::Best => (Arch::Resnet34, [192.0, 800.0], [18.0, 40_000.0, 70_000.0]),
        };
        let least = if rotation(shapes.subject) < 180.0 { least } else { least_turning };
        Self { arch, sides, work: (each * shapes.images as f64).max(least) }
    }

    /// The side of a square that is as large as the network's input. Training on windows around a
    /// `subject` costs the same at any size.
    fn input_side(&self, shapes: &Shapes, subject: Option<Subject>) -> f64 {
        let samples = (LEAST_PASSES * shapes.images as f64).max(LEAST_SAMPLES);
        let wanted = match subject {
            Some(Subject { span, gap, .. }) => (CELL / gap).clamp(SPAN[0] / span, SPAN[1] / span),
            None => UNIT_SIDE * (self.work / samples).sqrt(),
        };
        // Enlarging an image shows nothing new, and helps only a small one.
        wanted.min((shapes.size.area() as f64).sqrt()).clamp(self.sides[0], self.sides[1])
    }
}

/// The commented tables, all but `[data]`. `arch` is the body that the user asked for, if any.
/// Only a ResNet under the heat-map head can learn from windows.
pub(super) fn point_recipe(
    shapes: &Shapes,
    preset: Preset,
    arch: Option<Arch>,
    has_heat_maps: bool,
) -> String {
    let effort = Effort::of(preset, shapes);
    let arch = arch.unwrap_or(effort.arch);
    let can_window = has_heat_maps && !arch.is_transformer();
    let windowed = shapes.subject.filter(|subject| can_window && subject.span < LARGE);
    let side = effort.input_side(shapes, windowed);
    let aspect = (shapes.size.width as f64 / shapes.size.height as f64).clamp(0.125, 8.0).sqrt();
    let step = if arch.is_transformer() { 14.0 } else { CELL };
    let [height, width] = [side / aspect, side * aspect].map(|it| (it / step).round() * step);

    let window = windowed.map_or(f64::INFINITY, |it| (WINDOW_SHARE * it.span * side).max(WINDOW));
    let window = window.min(height.max(width));
    // A transformer's step costs about ten times a ResNet's, and it needs fewer.
    let cost = if arch.is_transformer() { 8.0 } else { 1.0 };
    let cost = cost * window.min(height) * window.min(width) / UNIT_SIDE.powi(2);
    let steps = ((effort.work / cost) as usize / (EPOCHS * BATCH)).max(10);

    let length = match steps < shapes.images / BATCH {
        true => format!("max_steps = {steps}  # an epoch ends before it has seen every image"),
        false => format!("min_steps = {steps}  # an epoch goes through the images several times"),
    };

    let size = Size::new(height as usize, width as usize);
    let mut text = format!(
        "\
# The size, the window, the rotation, the flips and the steps were fitted to the training images.
[images]
size = [{}, {}]  # height and width; larger finds finer points
resize = \"squish\"  # keeps every point in view

[augment]  # points move with the pixels
window = {:.3}  # training sees this share of the longer side, mostly around the points
rotate = {}  # degrees either way
zoom = 1.3
lighting = 0.2
",
        size.height,
        size.width,
        window / height.max(width),
        rotation(shapes.subject),
    );
    if let Some(pairs) = &shapes.mirror_pairs {
        let _ = writeln!(text, "flip = true\nflip_pairs = {pairs:?}  # from the points' names");
    }
    let (layers, rates) = match arch.is_transformer() {
        true => ("", "blocks = 4\nlr = [1e-4, 1e-4, 3e-3]"),
        false => (
            "layers = 3  # without the last, the map is twice as fine\n",
            "lr = [1e-3, 1e-3, 1e-2]",
        ),
    };
    let _ = write!(
        text,
        "
[model]
arch = \"{arch}\"
{layers}head = \"heat-map\"

[train]
batch_size = {BATCH}

[[train.stages]]
epochs = {EPOCHS}
{length}
{rates}  # early body, late body, head
"
    );
    text
}

/// Returns a little more than the training shapes turn, in whole tens of degrees.
fn rotation(subject: Option<Subject>) -> f64 {
    match subject.map_or(0.0, |subject| subject.turn) {
        UPRIGHT.. => 180.0,
        turn => 10.0 * (turn / 10.0).ceil().max(1.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Config;
    use crate::experiment::load::reread;

    fn fitted(size: Size, subject: Option<Subject>, images: usize) -> Config {
        let shapes = Shapes { images, size, subject, mirror_pairs: None };
        let recipe = point_recipe(&shapes, Preset::Balanced, None, true);
        reread(&format!("[data]\nroot = '/data'\ntask = 'points'\n{recipe}"), &[]).unwrap()
    }

    #[test]
    fn a_small_animal_gets_a_large_input_small_windows_and_every_rotation() {
        let animal = Subject { span: 0.2, gap: 0.02, turn: 150.0 };
        let config = fitted(Size::new(1080, 1920), Some(animal), 100);
        assert_eq!(config.images.size, Size::new(416, 752));
        assert_eq!((config.augment.window, config.augment.rotate), (Some(0.17), 180.0));
    }

    #[test]
    fn a_subject_that_fills_its_image_is_seen_whole_and_upright() {
        let face = Subject { span: 0.8, gap: 0.02, turn: 14.0 };
        let config = fitted(Size::new(3000, 3000), Some(face), 100);
        assert_eq!(config.images.size, Size::square(208));
        assert_eq!((config.augment.window, config.augment.rotate), (Some(1.0), 20.0));
    }

    #[test]
    fn few_images_get_many_steps_and_many_get_more() {
        let steps = |images| fitted(Size::square(200), None, images).train.stages[0].min_steps;
        assert_eq!(steps(20), steps(500));
        assert!(steps(20) > 100 && steps(50_000) > 10 * steps(20));
    }

    #[test]
    fn the_oddest_images_still_get_a_recipe() {
        let speck = Subject { span: 1e-4, gap: 0.0, turn: 0.0 };
        for size in [Size::new(1, 60_000), Size::new(60_000, 2), Size::square(1)] {
            let input = fitted(size, Some(speck), 3).images.size;
            assert!(input.height.min(input.width) >= 48, "{input}");
        }
    }
}
