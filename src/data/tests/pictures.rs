//! Deep and blank images within a data set.

use image::{ImageBuffer, Luma};

use super::*;
use crate::data::{ImageConfig, Loader, Pass, Size, Transforms};

/// Each image is a ramp from `low` to `high` under a pattern of its own. Image 0 has a hot pixel.
fn deep(low: u32, high: u32) -> Folder {
    let folder = Folder::with_images([""; 0]);
    for image in 0..8u8 {
        let level = |x: u32, y: u32| match (x, y, image) {
            (5, 5, 0) => 65_535,
            (0..=3 | 28.., ..) => low + (high - low) * (x / 28),
            _ => low + xxh3_64(&[x as u8 / 4, y as u8 / 4, image]) as u32 % (high - low),
        };
        let side = if image < 6 { "train" } else { "valid" };
        let picture = ImageBuffer::from_fn(32, 32, |x, y| Luma([level(x, y) as u16]));
        picture.save(folder.place(&format!("{side}/c{}/{image}.png", image % 2))).unwrap();
    }
    folder
}

#[test]
fn deep_images_get_full_contrast_from_one_range() {
    for (low, high) in [(0, 1023), (0, 4095), (30_000, 30_100)] {
        let folder = deep(low, high);
        // A validation image has no say.
        ImageBuffer::from_fn(32, 32, |x, _| Luma([2000 * x as u16]))
            .save(folder.place("valid/c0/9.png"))
            .unwrap();
        let images = ImageConfig { size: Size::square(32), ..ImageConfig::default() };
        let mut transforms = Transforms::new(images, Default::default());
        let config = toml::from_str(FOLDERS).unwrap();
        let dataset = Dataset::open(&config, folder.path(), 0, transforms.keep(), &Silent).unwrap();
        assert_eq!(dataset.range.unwrap().ends(), [low, high].map(f64::from));
        assert_eq!(
            (
                dataset.counts(),
                &dataset.problems[..].iter().filter(|it| it.severity < Severity::Note).count()
            ),
            ([6, 3, 0, 0], &0)
        );

        transforms.images.range = dataset.range;
        let batch =
            Loader::of(&dataset, transforms.clone(), 0).batch(&[1, 6], Pass::Valid).unwrap();
        for (item, sample) in [1, 6].into_iter().zip(batch.samples()) {
            assert_eq!([sample[0], sample[3 * 31]], [0, 255]);
            let mut predicted = vec![0; sample.len()];
            transforms.render_file(&dataset.items[item].path, Pass::Valid, &mut predicted).unwrap();
            assert_eq!(predicted, sample);
        }
    }
}

#[test]
fn images_that_fill_their_sixteen_bits_need_no_range() {
    assert_eq!(deep(3000, 60_000).recognised().unwrap().range, None);
}

#[test]
fn blank_pictures_are_named_and_are_no_copies() {
    let folder = Folder::with_images(["train/a/1.png", "train/b/1.png", "valid/a/1.png"]);
    let blank = RgbImage::from_fn(40, 30, |x, _| Rgb([x as u8 % 3; 3]));
    for name in ["train/a/2.png", "train/b/2.png", "valid/b/2.png"] {
        blank.save(folder.place(name)).unwrap();
    }
    let dataset = folder.recognised().unwrap();
    assert_eq!(dataset.counts(), [4, 2, 0, 0]);
    assert_eq!(dataset.reported(ProblemKind::BlankImage, Severity::Warning).len(), 3);
    assert!(dataset.reported(ProblemKind::Duplicate, Severity::Note).is_empty());

    for name in ["train/a/1.png", "train/b/1.png", "valid/a/1.png"] {
        blank.save(folder.place(name)).unwrap();
    }
    assert_says(&folder.doubt(), &["every picture is the same blank one"]);
}
