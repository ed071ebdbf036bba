//! Small data sets that a network without pretraining learns in a few dozen steps.

use std::fmt::Write;
use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use onecycle::random::{Generator, Purpose, generator};
use rand::RngExt;

use crate::sandbox::Sandbox;

/// Makes any recipe small enough for a test.
pub const TINY: &str = "--set model.arch=resnet18 --set model.weights=none --set images.size=32";

/// The same, for a recipe of many steps.
pub const SMALL: &str = "--set model.arch=resnet18 --set model.weights=none --set images.size=32 \
                         --set model.layers=1";

/// The labels of the colour channels. A spreadsheet would run the first, and a browser the second.
pub const LABELS: [&str; 3] = ["=red", "<b>green", "blue"];

pub const CLASSES: [&str; 3] = ["red", "green", "blue"];

/// Every fourth image validates.
fn is_valid(index: usize) -> bool {
    index % 4 == 3
}

fn random(index: usize) -> Generator {
    generator(0, Purpose::Demo, [index as u64, 0])
}

fn picture(index: usize, colour: [u8; 3]) -> Vec<u8> {
    pattern(index, |_, _| colour)
}

/// A 48x40 PNG of `colour` under noise that makes each one unique.
fn pattern(index: usize, colour: impl Fn(u32, u32) -> [u8; 3]) -> Vec<u8> {
    let mut noise = generator(1, Purpose::Demo, [index as u64, 0]);
    let image = RgbImage::from_fn(48, 40, |x, y| {
        Rgb(colour(x, y).map(|level| level + noise.random_range(0..40)))
    });
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

impl Sandbox {
    /// `data/train.csv` and `data/images/`. `row` gives an image's cells and its picture.
    fn table(&self, count: usize, header: &str, row: impl Fn(usize) -> (String, Vec<u8>)) {
        let mut table = format!("fname,{header},is_valid\n");
        for index in 0..count {
            let (cells, png) = row(index);
            self.write(&format!("data/images/{index:03}.png"), png);
            writeln!(table, "{index:03}.png,{cells},{}", is_valid(index)).unwrap();
        }
        self.write("data/train.csv", table);
    }

    /// Each label lights one channel. `colours.toml` trains on them in two stages.
    pub fn with_colours(count: usize) -> Self {
        let sandbox = Self::new();
        sandbox.table(count, "labels", |index| {
            let lit: [bool; 3] = random(index).random();
            let labels: Vec<_> =
                LABELS.iter().zip(lit).filter(|pair| pair.1).map(|pair| *pair.0).collect();
            (labels.join(" "), picture(index, lit.map(|on| 180 * u8::from(on))))
        });
        sandbox.write("colours.toml", COLOURS);
        sandbox
    }

    /// A folder for each channel.
    pub fn with_classes(count: usize) -> Self {
        let sandbox = Self::new();
        for index in 0..count {
            let split = if is_valid(index) { "valid" } else { "train" };
            let class = CLASSES[index % 3];
            sandbox.write_colour(&format!("data/{split}/{class}"), index, index % 3);
        }
        sandbox
    }

    /// Writes the picture numbered `index` into `folder`, with one channel lit.
    pub fn write_colour(&self, folder: &str, index: usize, lit: usize) {
        let png = picture(index, [0, 1, 2].map(|channel| 180 * u8::from(channel == lit)));
        self.write(&format!("{folder}/{index:03}.png"), png);
    }

    /// Red puts the point on the right, and green at the bottom.
    pub fn with_points(count: usize) -> Self {
        let sandbox = Self::new();
        sandbox.table(count, "x,y", |index| {
            let [right, low] = random(index).random::<[bool; 2]>().map(u8::from);
            let png = picture(index, [200 * right, 200 * low, 0]);
            (format!("{},{}", 6 + 36 * right, 5 + 30 * low), png)
        });
        sandbox
    }

    /// The point is the corner up to which red and green reach.
    pub fn with_corners(count: usize) -> Self {
        let sandbox = Self::new();
        sandbox.table(count, "x,y", |index| {
            let mut random = random(index);
            let right = random.random_range(4..44);
            let bottom = random.random_range(4..36);
            let png =
                pattern(index, |x, y| [200 * u8::from(x < right), 200 * u8::from(y < bottom), 0]);
            (format!("{right},{bottom}"), png)
        });
        sandbox
    }

    /// Red costs about 500,000 and blue about 100,000.
    pub fn with_prices(count: usize) -> Self {
        let sandbox = Self::new();
        sandbox.table(count, "price", |index| {
            let red = 200 * u8::from(random(index).random::<bool>());
            let price = 100_000.5 + 2_000.0 * f64::from(red) + index as f64;
            (price.to_string(), picture(index, [red, 0, 200 - red]))
        });
        sandbox
    }
}

const COLOURS: &str = r#"[data]
root = "data"
task = "multi-label"

[data.table]
delimiter = " "

[images]
size = 32
resize = "random-crop"

[model]
arch = "resnet18"
weights = "none"

[train]
batch_size = 8
freeze_epochs = 1
epochs = 1
lr = 1e-2
"#;
