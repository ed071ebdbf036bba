//! Batches of pixels.

use anyhow::Result;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::geometry::View;
use super::store::ImageStore;
use super::transform::{Draw, Pass, Transforms};
use super::{Dataset, Item};
use crate::kernels::Images;
use crate::random::{Purpose, generator};
use crate::size::Size;

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// N x height x width x 3.
    pub pixels: Vec<u8>,
    pub size: Size,
    pub items: Vec<usize>,
    pub views: Vec<View>,
}

impl Batch {
    pub fn images(&self) -> Images<'_> {
        Images { pixels: &self.pixels, count: self.items.len(), size: self.size }
    }

    /// Each sample's pixels.
    pub fn samples(&self) -> impl Iterator<Item = &[u8]> {
        self.pixels.chunks(sample_bytes(self.size))
    }
}

pub struct Loader<'a> {
    store: &'a ImageStore,
    transforms: Transforms,
    seed: u64,
    /// The store's items, whose points training windows are aimed at.
    items: &'a [Item],
}

impl<'a> Loader<'a> {
    pub fn of(dataset: &'a Dataset, transforms: Transforms, seed: u64) -> Self {
        Loader { store: &dataset.store, transforms, seed, items: &dataset.items }
    }

    /// The samples of `items`, made in parallel. They depend on the arguments and the seed alone:
    /// not on earlier batches, the number of threads or what the store has kept.
    pub fn batch(&self, items: &[usize], pass: Pass) -> Result<Batch> {
        let size = self.transforms.size(pass);
        let mut pixels = vec![0; items.len() * sample_bytes(size)];
        let views = pixels
            .par_chunks_mut(sample_bytes(size))
            .zip(items)
            .map(|(out, &item)| self.sample(item, items[0], pass, out))
            .collect::<Result<_>>()?;
        Ok(Batch { pixels, size, items: items.to_vec(), views })
    }

    fn sample(&self, item: usize, batch: usize, pass: Pass, out: &mut [u8]) -> Result<View> {
        let (source, picture) = self.store.fetch(item, &self.transforms, pass)?;
        match pass {
            Pass::Train { epoch } => {
                let subject =
                    self.items.get(item).and_then(|item| middle(item.annotation.points()));
                let draw = Draw { seed: self.seed, epoch, item, batch, subject };
                self.transforms.augmented(&picture, source, draw, out)
            }
            Pass::Valid => {
                out.copy_from_slice(&picture.pixels);
                Ok(self.transforms.valid_view(source))
            }
        }
    }
}

/// `items` in the order of one epoch.
pub fn shuffled(items: &[usize], seed: u64, epoch: u64) -> Vec<usize> {
    let mut order = items.to_vec();
    order.shuffle(&mut generator(seed, Purpose::Shuffle, [epoch, 0]));
    order
}

/// The centre of the box around `points`.
fn middle(points: &[Option<[f32; 2]>]) -> Option<[f32; 2]> {
    let along = |axis: usize| {
        let places = points.iter().flatten().map(|point| point[axis]);
        Some(places.clone().reduce(f32::min)?.midpoint(places.reduce(f32::max)?))
    };
    Some([along(0)?, along(1)?])
}

fn sample_bytes(size: Size) -> usize {
    size.area() * 3
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use image::{Rgb, RgbImage};
    use tempfile::TempDir;

    use super::*;
    use crate::data::{AugmentConfig, ImageConfig, Keep, Resize};
    use crate::progress::Silent;

    const ITEMS: [usize; 8] = [3, 0, 7, 1, 6, 2, 5, 4];
    const TRAIN: Pass = Pass::Train { epoch: 0 };
    const SIZE: Size = Size::new(160, 200);

    fn files() -> (TempDir, Vec<PathBuf>) {
        let folder = tempfile::tempdir().unwrap();
        let save = |item: u32| {
            let path = folder.path().join(format!("{item}.{}", ["jpg", "bmp"][item as usize % 2]));
            let pattern = |x, y| Rgb([x * item, x + y, y * 3].map(|level: u32| level as u8));
            let image = RgbImage::from_fn(200 + 70 * item, 560 - 20 * item, pattern);
            image.save(&path).unwrap();
            path
        };
        let paths = (0..8).map(save).collect();
        (folder, paths)
    }

    fn loader_of(store: &ImageStore, transforms: Transforms, seed: u64) -> Loader<'_> {
        Loader { store, transforms, seed, items: &[] }
    }

    fn transforms(cache_mb: u64) -> Transforms {
        let images = ImageConfig {
            size: SIZE,
            resize: Some(Resize::RandomCrop),
            min_scale: 0.35,
            presize: None,
            cache_mb: Some(cache_mb),
            range: None,
        };
        Transforms::new(images, AugmentConfig::standard())
    }

    #[test]
    fn batches_are_the_same_for_any_threads_budget_and_guess() {
        let (_folder, paths) = files();
        let batches = |threads, keep: Keep| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            pool.unwrap().install(|| {
                let store = ImageStore::load(paths.clone(), keep, &Silent);
                let loader = loader_of(&store, transforms(0), 5);
                [TRAIN, Pass::Valid, TRAIN].map(|pass| loader.batch(&ITEMS, pass).unwrap())
            })
        };
        let expected = batches(1, Keep::nothing());
        assert!(expected[0] == expected[2] && expected[0] != expected[1]);
        let other_size = transforms(100).at(Size { width: 64, ..SIZE });
        assert!(batches(3, transforms(100).keep()) == expected);
        assert!(batches(2, transforms(1).keep().validating(&[5, 2])) == expected);
        assert!(batches(2, other_size.keep().validating(&[0, 1])) == expected);
    }

    #[test]
    fn a_sample_follows_its_seed_epoch_and_item() {
        let (_folder, paths) = files();
        let store = ImageStore::load(paths, transforms(100).keep(), &Silent);
        let last = |seed, epoch, items: &[usize]| {
            let loader = loader_of(&store, transforms(0), seed);
            let batch = loader.batch(items, Pass::Train { epoch }).unwrap();
            batch.samples().last().unwrap().to_vec()
        };
        assert!(last(0, 0, &[1]) == last(0, 0, &[4, 1]));
        assert!(last(0, 0, &[1]) != last(0, 1, &[1]));
        assert!(last(0, 0, &[1]) != last(1, 0, &[1]));
    }

    #[test]
    fn prediction_sees_the_pixels_of_validation() {
        let (_folder, paths) = files();
        let store = ImageStore::load(paths.clone(), transforms(100).keep(), &Silent);
        let batch = loader_of(&store, transforms(100), 5).batch(&ITEMS, Pass::Valid).unwrap();
        for ((item, pixels), view) in ITEMS.into_iter().zip(batch.samples()).zip(&batch.views) {
            let mut out = vec![0; pixels.len()];
            let own = transforms(0).render_file(&paths[item], Pass::Valid, &mut out);
            assert_eq!(&own.unwrap(), view);
            assert!(out == pixels);
        }
    }

    #[test]
    fn the_store_keeps_to_its_budget() {
        let (_folder, paths) = files();
        let load = |keep| ImageStore::load(paths.clone(), keep, &Silent);
        assert!(load(transforms(100).keep()).kept_bytes() > 2_000_000);
        assert!((500_000..=1_000_000).contains(&load(transforms(1).keep()).kept_bytes()));
        let finished = load(transforms(1).keep().validating(&ITEMS));
        assert_eq!(finished.kept_bytes(), 8 * sample_bytes(SIZE));
    }

    #[test]
    fn a_kept_file_is_read_once_and_a_changed_one_is_refused() {
        let (_folder, paths) = files();
        let [kept, streamed] = [transforms(100).keep(), Keep::nothing()]
            .map(|keep| ImageStore::load(paths.clone(), keep, &Silent));
        std::fs::copy(&paths[0], &paths[2]).unwrap();
        let batch = |store| loader_of(store, transforms(0), 0).batch(&[2], TRAIN);
        assert!(batch(&kept).is_ok());
        let error = batch(&streamed).unwrap_err().to_string();
        assert!(error.contains("2.jpg: it has changed"), "{error}");
    }

    #[test]
    fn each_epoch_has_its_own_order_of_the_same_items() {
        let items: Vec<usize> = (100..150).collect();
        assert_eq!(shuffled(&items, 1, 0), shuffled(&items, 1, 0));
        assert_ne!(shuffled(&items, 1, 0), shuffled(&items, 1, 1));
        let mut order = shuffled(&items, 1, 0);
        order.sort_unstable();
        assert_eq!(order, items);
    }
}
