//! Drawn pictures that are as unlike each other as photographs are, and copies and frames of them.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::imageops::{self, FilterType};
use image::{ImageFormat, Rgb, RgbImage};
use onecycle::random::{Purpose, generator};
use rand::RngExt;
use serde_json::Value;

use crate::sandbox::Sandbox;

/// Trains in a moment, on the table in `data/`.
pub const QUICK: &str = r#"[data]
root = "data"
task = "single-label"

[images]
size = 32

[model]
arch = "resnet18"
weights = "none"
layers = 1

[train]
batch_size = 8
freeze_epochs = 1
epochs = 0
"#;

/// 96 x 72 pixels of smooth random colour.
pub fn photo(index: usize) -> RgbImage {
    let mut random = generator(2, Purpose::Demo, [index as u64, 0]);
    let coarse = RgbImage::from_fn(8, 6, |_, _| Rgb(random.random()));
    imageops::resize(&coarse, 96, 72, FilterType::CatmullRom)
}

/// `scene` with a small white thing, which moves from frame to frame.
pub fn frame(scene: usize, time: usize) -> RgbImage {
    let mut image = photo(scene);
    let thing = RgbImage::from_pixel(6, 6, Rgb([255; 3]));
    imageops::overlay(&mut image, &thing, 5 + (time % 80) as i64, 20 + (time / 80 * 7) as i64);
    image
}

pub fn png(image: &RgbImage) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// A JPEG of [`photo`] that is by turns smaller, larger, compressed hard or cropped.
pub fn copy(index: usize) -> Vec<u8> {
    let original = photo(index);
    let resized = |width, height| imageops::resize(&original, width, height, FilterType::Triangle);
    let (image, quality) = match index % 4 {
        0 => (resized(48, 36), 90),
        1 => (resized(400, 300), 90),
        2 => (original, 30),
        _ => (imageops::crop_imm(&original, 4, 1, 89, 68).to_image(), 90),
    };
    let mut bytes = Vec::new();
    image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality)).unwrap();
    bytes
}

impl Sandbox {
    /// Holds `quick.toml`, and no data yet.
    pub fn quick() -> Self {
        let sandbox = Self::new();
        sandbox.write("quick.toml", QUICK);
        sandbox
    }

    /// Writes each file into `folder`, and its name and cells into the table there.
    pub fn lay_out(
        &self,
        folder: &str,
        header: &str,
        rows: impl Iterator<Item = (String, Vec<u8>, String)>,
    ) {
        let mut table = format!("fname,{header}\n");
        for (name, content, cells) in rows {
            self.write(&format!("{folder}/{name}"), content);
            table += &format!("{name},{cells}\n");
        }
        self.write(&format!("{folder}/train.csv"), table);
    }

    /// `data/` with `count` photos, where `cells` gives each one's row.
    pub fn with_photos(count: usize, header: &str, cells: impl Fn(usize) -> String) -> Self {
        let sandbox = Self::quick();
        let row = |index| (format!("{index}.png"), png(&photo(index)), cells(index));
        sandbox.lay_out("data", header, (0..count).map(row));
        sandbox
    }

    /// Trains `quick.toml`, and gives its summary and the sorted names of the images that validated.
    pub fn train_quickly(&self, flags: &str) -> (Value, Vec<String>) {
        let summary = self.json(&format!("train --config quick.toml {flags}"));
        let names = self.validated(summary["run"].as_str().unwrap());
        (summary, names)
    }

    pub fn validated(&self, run: &str) -> Vec<String> {
        let table = self.read(&format!("{run}/valid.csv"));
        let names = table.lines().skip(1).map(|row| row.split(',').next().unwrap().to_owned());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

/// Takes turns, and so has nothing to do with a picture.
pub fn class(index: usize) -> String {
    ["a", "b"][index % 2].into()
}
