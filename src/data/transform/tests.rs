use std::path::PathBuf;

use image::{Rgb, RgbImage};
use tempfile::TempDir;

use super::*;
use crate::progress::Silent;

const RESIZES: [Resize; 4] = [Resize::RandomCrop, Resize::Crop, Resize::Squish, Resize::Pad];

fn transforms(size: Size, resize: Resize, augment: AugmentConfig) -> Transforms {
    let images = ImageConfig { size, resize: Some(resize), ..ImageConfig::default() };
    Transforms::new(images, augment)
}

fn saved(image: &RgbImage, name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    image.save(&path).unwrap();
    (folder, path)
}

fn sample(transforms: &Transforms, path: &Path, pass: Pass) -> (RgbImage, View) {
    let mut out = Picture::blank(transforms.images.size).pixels;
    let view = transforms.render_file(path, pass, &mut out).unwrap();
    (out, view)
}

#[test]
fn windows_mostly_hold_the_subject_at_the_scale_of_validation() {
    let source = Size::new(480, 640);
    let images = ImageConfig {
        size: Size::new(240, 320),
        resize: Some(Resize::Squish),
        ..ImageConfig::default()
    };
    let augment =
        AugmentConfig { window: Some(0.2), rotate: 180.0, zoom: 1.44, ..AugmentConfig::default() };
    let transforms = Transforms::new(images, augment);
    assert_eq!(transforms.size(Pass::Train { epoch: 0 }), Size::square(64));

    let subject = [500.0, 100.0];
    let mut holding = 0;
    for item in 0..200 {
        let random = &mut generator(0, Purpose::Augment, [0, item]);
        let view = transforms.train_view(
            source,
            Draw { subject: Some(subject), ..Draw::default() },
            random,
        );
        holding += view.place(&[Some(subject)]).iter().flatten().count();
        let [corner, right, below] =
            [[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0]].map(|it| view.to_source(it));
        let [width, height] = [right, below].map(|[x, y]| (x - corner[0]).hypot(y - corner[1]));
        assert!(
            (width - height).abs() < 0.01 && (106.0..154.0).contains(&width),
            "{width} x {height}"
        );
    }
    assert!((145..185).contains(&holding), "{holding}");
}

fn train_view(transforms: &Transforms, source: Size, item: usize, batch: usize) -> View {
    let draw = Draw { batch, ..Draw::default() };
    let random = &mut generator(0, Purpose::Augment, [0, item as u64]);
    transforms.train_view(source, draw, random)
}

fn random_transforms(random: &mut Generator) -> Transforms {
    let mut either = |off: f64, on: f64| if random.random() { on } else { off };
    let augment = AugmentConfig {
        flip: true,
        rotate: either(0.0, 30.0),
        zoom: either(1.0, 1.3),
        warp: either(0.0, 0.2),
        lighting: either(0.0, 0.2),
        min_scale: either(1.0, 0.75),
        flip_pairs: None,
        window: None,
    };
    let output = Size::new(random.random_range(40..72), random.random_range(40..72));
    let mut transforms = transforms(output, RESIZES[random.random_range(0..4)], augment);
    transforms.images.min_scale = 0.35;
    transforms.images.presize = random.random_bool(0.25).then_some(Size::new(90, 90));
    transforms.whole = random.random();
    transforms
}

#[test]
fn a_bright_dot_lands_within_half_a_pixel_of_its_point() {
    let mut checked = 0;
    let mut errors = 0.0;
    for seed in 0..300 {
        let random = &mut generator(seed, Purpose::Demo, [0, 0]);
        let transforms = random_transforms(random);
        let scale = [50, 100, 300][random.random_range(0..3)];
        let [width, height] = [(); 2].map(|()| random.random_range(scale..2 * scale));
        let point = [width, height].map(|side| side as f32 * random.random_range(0.3..0.7));
        let radius = width.max(height) as f32 / 40.0;
        let image = RgbImage::from_fn(width, height, |x, y| {
            let distance = (x as f32 + 0.5 - point[0]).hypot(y as f32 + 0.5 - point[1]);
            Rgb([(255.0 * (radius + 0.5 - distance).clamp(0.0, 1.0)) as u8; 3])
        });
        let (_folder, path) = saved(&image, ["dot.bmp", "dot.jpg"][seed as usize % 2]);

        for pass in [Pass::Valid, Pass::Train { epoch: seed }] {
            let (pixels, view) = sample(&transforms, &path, pass);
            // Far enough to hold the blurred dot, and short of its reflections.
            let reach = 3.5 * radius;
            let around = [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]]
                .map(|[x, y]| Some([point[0] + x * reach, point[1] + y * reach]));
            if view.place(&around).contains(&None) {
                continue;
            }
            let extent = [pixels.width() as f32, pixels.height() as f32];
            let expected = view.place(&[Some(point)])[0].unwrap();
            let mut moment = [0.0; 2];
            let mut mass = 0.0;
            for (x, y, pixel) in pixels.enumerate_pixels() {
                let at =
                    [(x, 0), (y, 1)].map(|(i, axis)| (i as f32 + 0.5) * 2.0 / extent[axis] - 1.0);
                let source = view.to_source(at);
                if (source[0] - point[0]).hypot(source[1] - point[1]) < reach {
                    let weight = f32::from(pixel[0]);
                    moment = [0, 1].map(|axis| moment[axis] + weight * (at[axis] - expected[axis]));
                    mass += weight;
                }
            }
            let [dx, dy] = [0, 1].map(|axis| moment[axis] / mass * extent[axis] / 2.0);
            let error = dx.hypot(dy);
            assert!(error < 0.5, "seed {seed}, {pass:?}: {error} pixels away");
            checked += 1;
            errors += error;
        }
    }
    assert!(checked > 400, "{checked}");
    assert!(errors / (checked as f32) < 0.1, "{errors} in {checked}");
}

#[test]
fn validation_windows_are_fastais() {
    let window = |resize| {
        let rect = transforms(Size::new(128, 128), resize, AugmentConfig::default())
            .valid_window(Size::new(380, 501));
        [rect.x, rect.y, rect.width, rect.height]
    };
    assert_eq!(window(Resize::Crop), [60.0, 0.0, 380.0, 380.0]);
    assert_eq!(window(Resize::Squish), [0.0, 0.0, 501.0, 380.0]);
    assert_eq!(window(Resize::Pad), [0.0, -60.0, 501.0, 501.0]);
    // 128 of 152 pixels.
    let [_, y, width, height] = window(Resize::RandomCrop);
    assert_eq!([y, width, height], [30.0, 501.0 * 128.0 / 152.0, 320.0]);
}

#[test]
fn random_crops_span_their_areas_and_shapes() {
    let random = &mut generator(0, Purpose::Demo, [0, 0]);
    let mut areas = Vec::new();
    for _ in 0..1000 {
        let crop = window::random_crop(Size::new(375, 500), 0.35, random);
        assert!(crop.x >= 0.0 && crop.x + crop.width <= 500.0);
        assert!(crop.y >= 0.0 && crop.y + crop.height <= 375.0);
        assert!((0.74..1.34).contains(&(crop.width / crop.height)));
        areas.push(crop.width * crop.height / (375.0 * 500.0));
    }
    areas.sort_by(f64::total_cmp);
    assert!((0.345..0.36).contains(&areas[0]) && areas[999] > 0.9);

    let panorama = window::random_crop(Size::new(100, 2000), 0.35, random);
    assert_eq!([panorama.x, panorama.width, panorama.height], [933.0, 133.0, 100.0]);
}

#[test]
fn the_perspective_sends_its_corners_to_the_squares() {
    let a = 0.15;
    let b = -0.1;
    let matrix = augment::perspective(a, b);
    for [x, y] in [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]] {
        let [u, v] = matrix.apply([x - x * y * b, y - x * y * a]);
        assert!((u - x).hypot(v - y) < 1e-12);
    }
}

#[test]
fn a_rotation_keeps_lengths_in_a_wide_sample() {
    let augment = AugmentConfig { rotate: 10.0, ..AugmentConfig::default() };
    let transforms = transforms(Size::new(240, 320), Resize::Squish, augment);
    let mut angles = Vec::new();
    for item in 0..400 {
        let view = train_view(&transforms, Size::new(240, 320), item, 0);
        let [x, y] = view.to_source([1.0, 0.0]);
        assert!(((x - 160.0).hypot(y - 120.0) - 160.0).abs() < 1e-3);
        angles.push((y - 120.0).atan2(x - 160.0).to_degrees().abs());
    }
    angles.sort_by(f32::total_cmp);
    assert!(angles[75] == 0.0 && angles[125] > 0.0 && (9.8..=10.0).contains(&angles[399]));
}

#[test]
fn the_last_crop_is_shared_by_a_batch() {
    let augment = AugmentConfig { min_scale: 0.75, ..AugmentConfig::default() };
    let transforms = transforms(Size::new(224, 224), Resize::Squish, augment);
    let view = |item, batch| train_view(&transforms, Size::new(300, 300), item, batch);
    assert_eq!(view(1, 0), view(2, 0));
    assert_ne!(view(1, 0), view(1, 1));
}

#[test]
fn lighting_moves_levels_along_their_logits() {
    let levels = |table: augment::Lighting| [0, 51, 204, 255].map(|level| table[level]);
    assert_eq!(levels(augment::lighting_table(0.5, 1.0)), [0, 51, 204, 255]);
    // Odds of 1/4 and 4, times 3/2; then squared.
    assert_eq!(levels(augment::lighting_table(0.6, 1.0)), [0, 70, 219, 255]);
    assert_eq!(levels(augment::lighting_table(0.6, 2.0)), [0, 31, 248, 255]);
}

#[test]
fn fine_detail_averages_out_instead_of_aliasing() {
    let checks = RgbImage::from_fn(301, 203, |x, y| Rgb([255 * ((x + y) % 2) as u8; 3]));
    let (_folder, path) = saved(&checks, "checks.bmp");
    let augment = AugmentConfig { lighting: 0.0, ..AugmentConfig::standard() };
    for resize in RESIZES {
        let transforms = transforms(Size::new(24, 24), resize, augment.clone());
        for pass in (0..8).map(|epoch| Pass::Train { epoch }).chain([Pass::Valid]) {
            let (pixels, _) = sample(&transforms, &path, pass);
            assert!(pixels.iter().all(|level| level.abs_diff(128) < 12), "{resize:?}");
        }
    }
}

#[test]
fn images_of_extreme_shapes_work() {
    for (width, height) in [(1, 1), (1, 90), (2000, 100), (40_000, 1)] {
        let image = RgbImage::from_pixel(width, height, Rgb([10, 120, 240]));
        let (_folder, path) = saved(&image, "flat.png");
        for seed in 0..24 {
            let mut transforms = random_transforms(&mut generator(seed, Purpose::Demo, [0, 0]));
            transforms.augment.lighting = 0.0;
            for pass in [Pass::Valid, Pass::Train { epoch: seed }] {
                let (pixels, _) = sample(&transforms, &path, pass);
                assert!(pixels.pixels().all(|pixel| *pixel == image[(0, 0)]));
            }
        }
    }
}

#[test]
fn a_48_megapixel_photo_is_decoded_reduced() {
    let (_folder, path) = saved(&RgbImage::new(1, 1), "photo.jpg");
    let encoder = jpeg_encoder::Encoder::new_file(&path, 80).unwrap();
    let left_dark: Vec<u8> = [[20; 4000], [220; 4000]].concat().repeat(6000);
    encoder.encode(&left_dark, 8000, 6000, jpeg_encoder::ColorType::Luma).unwrap();

    let (info, picture) = decode_at_least(&path, None, |_| Size::new(300, 400)).unwrap();
    assert_eq!((info.size(), picture.size()), (Size::new(6000, 8000), Size::new(750, 1000)));
    let (pixels, view) = sample(&Transforms::default(), &path, Pass::Valid);
    assert_eq!([pixels[(109, 9)][0], pixels[(114, 9)][0]], [20, 220]);
    assert_eq!(view.to_source([-1.0, 1.0]), [1000.0, 6000.0]);
}

#[test]
fn validation_never_crops_a_point_away() {
    let corners = [Some([0.0, 0.0]), Some([501.0, 97.0])];
    for resize in RESIZES {
        let plain = transforms(Size::new(48, 64), resize, AugmentConfig::default());
        let view = plain.for_points(2, &Silent).unwrap().valid_view(Size::new(97, 501));
        assert!(!view.place(&corners).contains(&None), "{resize:?}");
    }
}

#[test]
fn several_points_are_flipped_only_with_their_pairs() {
    let flipping = |flip_pairs, count| {
        let augment = AugmentConfig { flip: true, flip_pairs, ..AugmentConfig::default() };
        transforms(Size::new(32, 32), Resize::Squish, augment).for_points(count, &Silent)
    };
    assert!(flipping(None, 1).unwrap().augment.flip);
    assert!(!flipping(None, 3).unwrap().augment.flip);
    assert!(flipping(Some(vec![]), 3).unwrap().augment.flip);
    assert!(flipping(Some(vec![[0, 3]]), 3).is_err());

    let paired = flipping(Some(vec![[0, 2]]), 3).unwrap();
    let points = [Some([16.0, 16.0]), Some([40.0, 32.0]), None];
    let plain = [Some([-0.5, -0.5]), Some([0.25, 0.0]), None];
    let mirrored = [None, Some([-0.25, 0.0]), Some([0.5, -0.5])];
    let placed: Vec<_> = (0..100)
        .map(|item| train_view(&paired, Size::new(64, 64), item, 0).place(&points))
        .collect();
    let count = |expected: &[_]| placed.iter().filter(|placed| *placed == expected).count();
    assert_eq!(count(&plain) + count(&mirrored), 100);
    assert!((35..65).contains(&count(&mirrored)));
}

#[test]
fn a_value_out_of_range_is_refused_with_its_line() {
    let bad = [
        "rotate = -1",
        "zoom = 0.1",
        "warp = 2",
        "lighting = nan",
        "min_scale = 75",
        "flip_pairs = [[0, 1], [1, 2]]",
    ];
    for line in bad {
        let error = toml::from_str::<AugmentConfig>(&format!("flip = true\n{line}")).unwrap_err();
        assert!(error.to_string().contains("line 2"), "{error}");
    }
    let config: AugmentConfig = toml::from_str("rotate = 10").unwrap();
    assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config));
}
