//! Computes the features of image files, or reads them from the feature store.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor};
use rayon::prelude::*;

use super::feature_store::{Extracted, FeatureStore, extraction_digest};
use crate::data::{Pass, Stamp, Transforms, View};
use crate::kernels::Images;
use crate::model::{Batch, Model, largest_batch};
use crate::progress::Progress;

/// A batch has about this many pixels, and at most [`MAX_BATCH`] images.
const BATCH_PIXELS: usize = 1 << 22;
const MAX_BATCH: usize = 64;
/// How many images' pooled features are multiplied at once on a CPU.
const BLOCK: usize = 16;

/// A model with its preprocessing.
pub struct Extractor {
    model: Model,
    transforms: Transforms,
    store: FeatureStore,
    batch_size: usize,
}

impl Extractor {
    pub fn new(model: Model, transforms: Transforms) -> Result<Self> {
        let size = transforms.images.size;
        let compute = model.compute();
        let most = (BATCH_PIXELS / size.area()).clamp(1, MAX_BATCH);
        // A GPU cannot swap, and a laptop's may be too small for the usual batch.
        let room = if compute.device().is_cpu() { u64::MAX } else { compute.free_memory()? };
        let batch_size = largest_batch(most, room, |batch| model.inference_bytes(batch, size));
        let store = FeatureStore::open(&model, size, || extraction_digest(&model, &transforms))?;
        Ok(Self { model, transforms, store, batch_size })
    }

    /// How many files to give it at once.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// The [embedding](Model::embedding) of each of `paths`, or why it has none.
    pub fn embed(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<Vec<f32>>>> {
        let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
        let embed =
            |model: &mut Model, features: &Tensor| Ok(model.embedding(features)?.to_vec2()?);
        let rows =
            self.map(&paths, Pass::Valid, embed)?.into_iter().zip(paths).map(|(row, path)| {
                let (_, row): (_, Vec<f32>) = row?;
                require_finite(path, row.iter().all(|value| value.is_finite()))?;
                Ok(row)
            });
        Ok(rows.collect())
    }

    /// The length of an embedding.
    pub fn embedding_width(&self) -> Result<usize> {
        let shape = [vec![1], self.model.feature_shape(self.transforms.images.size)].concat();
        let features = Tensor::ones(shape, DType::F32, self.model.compute().device())?;
        Ok(self.model.embedding(&features)?.dim(1)?)
    }

    /// Says so if features could not be kept, since that makes the next command slow.
    pub fn warn_of_store(&self, progress: &dyn Progress) {
        if let Some(failure) = self.store.failure() {
            progress.note(&format!("warning: cannot keep features for later in {failure}"));
        }
    }

    /// Returns each file's view and what `read` makes of its features, or why it cannot be decoded.
    /// `read` gives an element for each row.
    pub(super) fn map<T>(
        &mut self,
        paths: &[&Path],
        pass: Pass,
        mut read: impl FnMut(&mut Model, &Tensor) -> Result<Vec<T>>,
    ) -> Result<Vec<Result<(View, T)>>> {
        let Self { model, transforms, store, .. } = self;
        let Extracted { features, views } = match pass {
            Pass::Train { .. } => extract(model, transforms, paths, pass)?,
            Pass::Valid => {
                let lookup = store.look_up(paths, |path| Stamp::of(path));
                let missing = lookup.missing(paths);
                store.complete(lookup, || extract(model, transforms, &missing, pass))?
            }
        };
        let rows = features.map(|features| in_blocks(&features, |block| read(model, block)));
        let mut rows = rows.transpose()?.into_iter().flatten();
        let join = |view: Result<View>| Ok((view?, rows.next().context("a row is missing")?));
        Ok(views.into_iter().map(join).collect())
    }
}

/// Decodes the files in parallel, and runs the body on those that can be read.
fn extract(
    model: &mut Model,
    transforms: &Transforms,
    paths: &[&Path],
    pass: Pass,
) -> Result<Extracted> {
    let size = transforms.images.size;
    let render = |path: &&Path| {
        let mut sample = vec![0; 3 * size.area()];
        let view = transforms.render_file(path, pass, &mut sample);
        Ok((view.with_context(|| path.display().to_string())?, sample))
    };
    let files: Vec<Result<_>> = paths.par_iter().map(render).collect();
    let samples: Vec<_> = files.iter().flatten().map(|(_, sample)| &sample[..]).collect();
    let images = Images { pixels: &samples.concat(), count: samples.len(), size };
    let features =
        (images.count > 0).then(|| model.features(&Batch::Images(images))).transpose()?;
    Ok(Extracted { features, views: files.into_iter().map(|file| Ok(file?.0)).collect() })
}

/// Applies `read` to `features`, on a CPU in blocks of one size. A matrix product rounds according
/// to its shape, and an image's answer should not depend on how many others came with it.
fn in_blocks<T>(
    features: &Tensor,
    mut read: impl FnMut(&Tensor) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    if !features.device().is_cpu() {
        return read(features);
    }
    let count = features.dim(0)?;
    let block = if features.rank() == 2 { BLOCK } else { 1 };
    let mut rows = Vec::new();
    for start in (0..count).step_by(block) {
        let length = block.min(count - start);
        let padded = features.narrow(0, start, length)?.pad_with_same(0, 0, block - length)?;
        rows.extend(read(&padded)?.into_iter().take(length));
    }
    Ok(rows)
}

pub(super) fn require_finite(path: &Path, is_finite: bool) -> Result<()> {
    ensure!(
        is_finite,
        "{}: the model's answer is not a finite number, so its weights are damaged",
        path.display()
    );
    Ok(())
}
