//! A small multi-label data set that the program draws itself, the same every time.

mod backdrop;
mod pen;
mod scene;
mod things;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use image::codecs::jpeg::JpegEncoder;
use rayon::prelude::*;

use crate::progress::{Progress, Unit};
use crate::random::{Purpose, generator};
use scene::Scene;

const IMAGES: u64 = 800;
/// Every image whose number is a multiple of this validates.
const VALID_EVERY: u64 = 5;
const JPEG_QUALITY: u8 = 90;

/// Writes `images/` and then `train.csv`, so a folder that has the table is complete.
pub fn draw(folder: &Path, progress: &dyn Progress) -> Result<()> {
    progress.start("drawing the demo's images", Some(IMAGES), Unit::Images);
    let drawn = write_set(folder, IMAGES, progress);
    progress.finish();
    drawn.with_context(|| format!("cannot write the demo's data to {}", folder.display()))
}

fn write_set(folder: &Path, images: u64, progress: &dyn Progress) -> Result<()> {
    let image_folder = folder.join("images");
    fs::create_dir_all(&image_folder)?;
    let rows: String = (1..=images)
        .into_par_iter()
        .map(|number| write_image(&image_folder, number).inspect(|_| progress.advance(1)))
        .collect::<Result<_>>()?;
    let staging = folder.join(".train.csv.incomplete");
    fs::write(&staging, format!("fname,labels,is_valid\n{rows}"))?;
    Ok(fs::rename(staging, folder.join("train.csv"))?)
}

/// Writes the image, and returns its row of the table.
fn write_image(folder: &Path, number: u64) -> Result<String> {
    let mut random = generator(0, Purpose::Demo, [number, 0]);
    let scene = Scene::arrange(&mut random);
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY)
        .encode_image(&scene.paint(&mut random))?;
    let name = format!("{number:04}.jpg");
    fs::write(folder.join(&name), jpeg)?;
    Ok(format!("{name},{},{}\n", scene.labels().join(" "), number.is_multiple_of(VALID_EVERY)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::Silent;

    #[test]
    fn the_set_is_ordinary_files_and_the_same_every_time() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        for folder in [&first, &second] {
            write_set(folder.path(), 20, &Silent).unwrap();
        }
        let read = |name: &str| {
            let bytes = fs::read(first.path().join(name)).unwrap();
            assert!(bytes == fs::read(second.path().join(name)).unwrap(), "{name} differs");
            bytes
        };
        let table = read("train.csv");
        let mut table = csv::Reader::from_reader(&table[..]);
        assert_eq!(table.headers().unwrap(), vec!["fname", "labels", "is_valid"]);
        let rows: Vec<(String, String, bool)> = table.deserialize().map(Result::unwrap).collect();
        assert_eq!((rows.len(), rows.iter().filter(|row| row.2).count()), (20, 4));
        for (name, ..) in &rows {
            assert_eq!(
                image::load_from_memory(&read(&format!("images/{name}"))).unwrap().width(),
                scene::SIDE
            );
        }
        for thing in things::THINGS {
            assert!(rows.iter().any(|row| row.1.split(' ').any(|label| label == thing.label)));
        }
    }
}
