//! What one look at an image file finds. It is remembered by the file's content, so that a later
//! command decodes only the files that are new.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::decode::{Contrast, Decoded, ImageInfo, SKETCH_SOURCE, decode};
use super::likeness::Sketch;
use super::stamp::Stamp;
use crate::cache::Database;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Inspection {
    pub info: ImageInfo,
    pub sketch: Sketch,
    pub is_blank: bool,
    pub remarks: Vec<String>,
}

impl Inspection {
    /// A JPEG that was decoded at another scale is decoded again, because a split must not depend
    /// on the size that training asks for or on the budget.
    pub(super) fn of(path: &Path, decoded: Decoded) -> Result<Self> {
        let Decoded { info, picture, remarks, .. } = match decoded.suits_sketch {
            true => decoded,
            false => decode(path, Contrast::Own, |_| SKETCH_SOURCE)?,
        };
        let sketch = Sketch::of(&picture, info.size())?;
        Ok(Self { info, sketch, is_blank: picture.is_blank(), remarks })
    }

    /// Returns an inspection for each of `stamps`. `inspect` is given the index of each file that
    /// `database` does not know, and what it finds is kept there.
    pub(super) fn recall_or(
        database: Option<&Database>,
        stamps: &[Option<Stamp>],
        inspect: impl Fn(usize) -> Result<Self> + Sync,
    ) -> Vec<Result<Self>> {
        let Some(database) = database else {
            return (0..stamps.len()).into_par_iter().map(&inspect).collect();
        };
        let key = |stamp: &Option<Stamp>| {
            let digest = stamp.as_ref()?.digest()?.to_le_bytes();
            Some(xxh3_128(&[env!("CARGO_PKG_VERSION").as_bytes(), &digest].concat()))
        };
        let keys: Vec<_> = stamps.par_iter().map(key).collect();
        let mut values = database.get(&Vec::from_iter(keys.iter().flatten().copied())).into_iter();
        let values: Vec<_> = keys.iter().map(|key| key.and_then(|_| values.next()?)).collect();

        let (found, new): (_, Vec<_>) = (values.into_par_iter().enumerate())
            .map(|(file, value)| {
                if let Some(known) = value.and_then(|value| serde_json::from_slice(&value).ok()) {
                    return (Ok(known), None);
                }
                let found = inspect(file);
                let is_unchanged = stamps[file].as_ref().is_some_and(Stamp::is_current);
                let value = found.as_ref().ok().and_then(|found| serde_json::to_vec(found).ok());
                (found, keys[file].filter(|_| is_unchanged).zip(value))
            })
            .unzip();
        database.put(&Vec::from_iter(new.into_iter().flatten()));
        found
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use image::{ImageBuffer, Luma, Rgb, RgbImage};

    use super::*;

    #[test]
    fn only_new_and_changed_files_are_decoded_again() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::new(folder.path().join("test.sqlite"), u64::MAX);
        let paths = ["plain.png", "deep.png", "broken.png"].map(|name| folder.path().join(name));
        let plain = |width| RgbImage::from_fn(width, 30, |x, y| Rgb([x as u8, 8 * y as u8, 0]));
        plain(40).save(&paths[0]).unwrap();
        ImageBuffer::from_fn(40, 30, |x, y| Luma([(x * y) as u16])).save(&paths[1]).unwrap();
        std::fs::write(&paths[2], "no image").unwrap();

        let look = || {
            let decoded = Mutex::new(Vec::new());
            let stamps = paths.each_ref().map(|path| Stamp::of(path));
            let found = Inspection::recall_or(Some(&database), &stamps, |file| {
                decoded.lock().unwrap().push(file);
                let path = &paths[file];
                Inspection::of(path, decode(path, Contrast::Own, |_| SKETCH_SOURCE)?)
            });
            let mut decoded = decoded.into_inner().unwrap();
            decoded.sort_unstable();
            (Vec::from_iter(found.into_iter().flatten().map(|it| (it.info, it.sketch))), decoded)
        };
        let (first, decoded) = look();
        assert_eq!((first.len(), decoded), (2, vec![0, 1, 2]));
        assert_eq!(look(), (first, vec![2]));
        plain(41).save(&paths[0]).unwrap();
        let (found, decoded) = look();
        assert_eq!((found[0].0.width, decoded), (41, vec![0, 2]));
    }
}
