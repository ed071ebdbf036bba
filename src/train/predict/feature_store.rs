//! The body's features of image files, kept on disk from one command to the next.
//!
//! What is kept is bit for bit what running the body would give, so the store changes no result.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::cache::{self, Database};
use crate::data::{Stamp, Transforms, View};
use crate::kernels::{PixelNorm, read_values};
use crate::model::Model;
use crate::size::Size;

/// What the body made of some images.
#[derive(Default)]
pub(in crate::train) struct Extracted {
    /// A row for each image that has a view, or `None` if none has.
    pub features: Option<Tensor>,
    /// Each image's view, or why it could not be read.
    pub views: Vec<Result<View>>,
}

/// Serves one body with one preprocessing.
pub(in crate::train) struct FeatureStore {
    /// Without a database nothing is kept, and every image is missing.
    database: Option<Database>,
    /// The [`extraction_digest`].
    extraction: u128,
    /// The number of features of one image.
    width: usize,
}

/// What the store has of each image of a batch.
pub(in crate::train) struct Lookup(Vec<Slot>);

enum Slot {
    Found(Entry),
    /// The features will be kept under this key, provided that the file still has this stamp by
    /// then.
    Missing(Option<(u128, Stamp)>),
}

struct Entry {
    features: Vec<f32>,
    view: View,
}

impl FeatureStore {
    /// `extraction` gives the [`extraction_digest`], and is called only if features can be kept.
    pub(in crate::train) fn open(
        model: &Model,
        size: Size,
        extraction: impl FnOnce() -> Result<u128>,
    ) -> Result<Self> {
        let shape = model.feature_shape(size);
        // A whole map for each image would soon fill the store.
        let is_pooled = shape.len() == 1;
        // On a GPU and in the reference kernels, the other images of a batch can change the rounding.
        let is_kept = is_pooled && model.compute().exact_arithmetic().is_some();
        let database = cache::features()?.filter(|_| is_kept);
        let extraction = if database.is_some() { extraction()? } else { 0 };
        Ok(Self { database, extraction, width: shape[0] })
    }

    /// Reads the files of `images`, but decodes none.
    pub(in crate::train) fn look_up<T: Sync>(
        &self,
        images: &[T],
        stamp: impl Fn(&T) -> Option<Stamp> + Sync,
    ) -> Lookup {
        let Some(database) = &self.database else {
            return Lookup(images.iter().map(|_| Slot::Missing(None)).collect());
        };
        let place = |image| {
            let stamp = stamp(image)?;
            Some((xxh3_128(bytemuck::bytes_of(&[self.extraction, stamp.digest()?])), stamp))
        };
        let places: Vec<_> = images.par_iter().map(place).collect();
        let keys: Vec<_> = places.iter().flatten().map(|(key, _)| *key).collect();
        let mut values = database.get(&keys).into_iter();
        let slots = places.into_iter().map(|place| {
            let entry = place.as_ref().and_then(|_| Entry::decode(&values.next()??, self.width));
            entry.map_or(Slot::Missing(place), Slot::Found)
        });
        Lookup(slots.collect())
    }

    /// Returns the features of a whole batch. If any are [missing](Lookup::missing), `extract`
    /// computes those, and they are kept.
    pub(in crate::train) fn complete(
        &self,
        Lookup(slots): Lookup,
        extract: impl FnOnce() -> Result<Extracted>,
    ) -> Result<Extracted> {
        let is_whole = slots.iter().all(|slot| matches!(slot, Slot::Found(_)));
        let fresh = if is_whole { Extracted::default() } else { extract()? };
        let Some(database) = &self.database else { return Ok(fresh) };

        let rows = fresh.features.map(|rows| rows.to_vec2()).transpose()?;
        let mut rows = rows.into_iter().flatten();
        let mut fresh = fresh.views.into_iter().map(|view| {
            anyhow::Ok(Entry { view: view?, features: rows.next().context("a row is missing")? })
        });
        let mut entries = Vec::new();
        let mut new = Vec::new();
        for slot in slots {
            match slot {
                Slot::Found(entry) => entries.push(Ok(entry)),
                Slot::Missing(place) => {
                    let entry = fresh.next().context("an image was not extracted")?;
                    if let (Ok(entry), Some((key, stamp))) = (&entry, place)
                        && stamp.is_current()
                    {
                        new.push((key, entry.encode()?));
                    }
                    entries.push(entry);
                }
            }
        }
        database.put(&new);

        let rows: Vec<_> = entries.iter().flatten().map(|entry| &entry.features[..]).collect();
        let features = (!rows.is_empty())
            .then(|| Tensor::from_vec(rows.concat(), (rows.len(), self.width), &Device::Cpu));
        let views = entries.into_iter().map(|entry| Ok(entry?.view)).collect();
        Ok(Extracted { features: features.transpose()?, views })
    }

    /// Why features are no longer being kept, if something went wrong.
    pub(in crate::train) fn failure(&self) -> Option<String> {
        self.database.as_ref()?.failure()
    }
}

impl Lookup {
    /// Returns those of the batch's `images` that the body must still see.
    pub(in crate::train) fn missing<T: Copy>(&self, images: &[T]) -> Vec<T> {
        let slots = images.iter().zip(&self.0);
        slots
            .filter(|(_, slot)| matches!(slot, Slot::Missing(_)))
            .map(|(&image, _)| image)
            .collect()
    }
}

impl Entry {
    /// An entry is stored as the features' own bytes, and then the view as JSON.
    fn encode(&self) -> Result<Vec<u8>> {
        Ok([bytemuck::cast_slice(&self.features), &serde_json::to_vec(&self.view)?[..]].concat())
    }

    fn decode(bytes: &[u8], width: usize) -> Option<Self> {
        let (features, view) = bytes.split_at_checked(width * size_of::<f32>())?;
        let features = features.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
        Some(Self { features, view: serde_json::from_slice(view).ok()? })
    }
}

/// A digest of all that shapes an image's features as validation shows it, apart from the image.
/// The head's weights have no part in it, so a retrained head finds the features of the last.
pub(in crate::train) fn extraction_digest(model: &Model, transforms: &Transforms) -> Result<u128> {
    let digest = |tensor: &Tensor| {
        let hash = |values: &[f32]| xxh3_128(bytemuck::cast_slice(values));
        anyhow::Ok(read_values(&tensor.to_device(&Device::Cpu)?, hash)?)
    };
    let body: Vec<_> = model.body_tensors().collect();
    let body: Vec<_> = match model.compute().device().is_cpu() {
        true => body.into_par_iter().map(digest).collect::<Result<_>>()?,
        // A GPU serves one thread at a time.
        false => body.into_iter().map(digest).collect::<Result<_>>()?,
    };
    let PixelNorm { mean, deviation } = model.pixel_norm();
    Ok(xxh3_128(&serde_json::to_vec(&(
        env!("CARGO_PKG_VERSION"),
        body,
        [mean, deviation],
        transforms.of_validation(),
        model.compute().exact_arithmetic(),
        model.feature_shape(transforms.images.size),
    ))?))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::kernels::{Compute, Images};
    use crate::model::{Arch, Batch, HeadKind, ModelSpec};
    use crate::random::{Purpose, generator};

    /// The store rests on this: an image's features are kept from one batch, and serve in any other.
    #[test]
    fn neither_the_batch_nor_the_threads_change_a_bit_of_the_features() -> Result<()> {
        const COUNT: usize = 3;
        let size = Size::new(42, 56);
        let random = generator(0, Purpose::Demo, [0, 0]).random_iter();
        let pixels: Vec<u8> = random.take(COUNT * 3 * size.area()).collect();
        let computes = Compute::all().chain([Compute::new(Default::default())?]);
        // Formats in software are slow, and no user's processor runs them.
        let is_real = |name: String| !name.starts_with("software");
        for compute in computes.filter(|it| it.exact_arithmetic().is_some_and(is_real)) {
            for arch in [Arch::Resnet18, Arch::Dinov2Small] {
                let layers = 1.try_into().unwrap();
                let spec = ModelSpec { arch, layers, head: HeadKind::Linear, outputs: 1 };
                let mut model = Model::new(spec, &compute, 0, None)?;
                let mut features = |count: usize, threads| {
                    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
                    let mut rows = Vec::new();
                    for pixels in pixels.chunks(count * 3 * size.area()) {
                        let batch = Batch::Images(Images { pixels, count, size });
                        rows.extend(pool.install(|| model.features(&batch))?.to_vec2::<f32>()?);
                    }
                    anyhow::Ok(rows)
                };
                assert!(features(COUNT, 1)? == features(1, 3)?, "{arch} on {compute}");
            }
        }
        Ok(())
    }
}
