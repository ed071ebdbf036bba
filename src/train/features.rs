//! The body's features of every image, kept so that a probe need not run the body again.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};
use xxhash_rust::xxh3::xxh3_128;

use super::ahead::ahead;
use super::feature_store::{Extracted, FeatureStore, extraction_digest};
use super::inputs::Inputs;
use super::{Learner, Stage};
use crate::data::{Pass, View};
use crate::model::Model;

/// The features of the latest probe. Runs that are given the same one share them, as long as
/// their bodies, images and preprocessing are equal.
#[derive(Default)]
pub struct KeptFeatures(Mutex<Option<Arc<Features>>>);

/// Of the training and the validation images, each as validation shows it.
pub(super) struct Features {
    /// A digest of all that the rows depend on.
    key: u128,
    /// Ascending, with a view and a row for each.
    items: Vec<usize>,
    views: Vec<View>,
    rows: Tensor,
}

impl Features {
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    fn row(&self, item: &usize) -> usize {
        self.items.partition_point(|other| other < item)
    }

    pub(super) fn of(&self, items: &[usize]) -> Result<Tensor> {
        select(&self.rows, items.iter().map(|item| self.row(item)), u32::MAX as usize)
    }

    pub(super) fn views(&self, items: &[usize]) -> Vec<View> {
        items.iter().map(|item| self.views[self.row(item)].clone()).collect()
    }
}

/// Some of `all`'s rows. On a GPU, `index_select` wraps round past `reach` values.
fn select(all: &Tensor, rows: impl Iterator<Item = usize>, reach: usize) -> Result<Tensor> {
    if all.elem_count() <= reach {
        return Ok(
            all.index_select(&Tensor::from_iter(rows.map(|row| row as u32), all.device())?, 0)?
        );
    }
    let rows = rows.map(|row| all.narrow(0, row, 1)).collect::<Result<Vec<_>, _>>()?;
    Ok(Tensor::cat(&rows, 0)?)
}

impl Learner<'_> {
    /// Runs the body over those `images` whose features are neither in memory nor on disk. After
    /// each batch, `report` is told how many images it has seen.
    pub(super) fn features(
        &self,
        model: &mut Model,
        stage: &Stage,
        images: &Inputs,
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Arc<Features>> {
        let mut items = [&self.dataset.train[..], &self.dataset.valid].concat();
        items.sort_unstable();
        let size = self.size(stage);
        let extraction = extraction_digest(model, &self.transforms.at(size))?;
        let key = self.key(extraction, &items)?;
        let mut kept = self.features.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|features| features.key != key);
        if let Some(features) = &*kept {
            return Ok(features.clone());
        }

        let store = FeatureStore::open(model, size, || Ok(extraction))?;
        let shape = [vec![items.len()], model.feature_shape(size)].concat();
        let rows = Tensor::zeros(shape, DType::F32, self.compute.device())?;
        let mut views = Vec::new();
        let batches = items.chunks(self.batch_size()).map(|items| {
            let lookup = store.look_up(items, |&item| self.dataset.store.stamp(item).cloned());
            let missing = images.load(&lookup.missing(items), Pass::Valid)?;
            anyhow::Ok((lookup, missing))
        });
        ahead(self.compute, batches, |batches| {
            for batch in batches {
                let (lookup, missing) = batch?;
                let batch = store.complete(lookup, || {
                    let (batch, views) = missing.open(model)?;
                    let views = views.into_iter().map(Ok).collect();
                    Ok(Extracted { features: Some(model.features(&batch)?), views })
                })?;
                rows.slice_set(&batch.features.context("a batch has no images")?, 0, views.len())?;
                views.extend(batch.views.into_iter().collect::<Result<Vec<_>>>()?);
                report(model, views.len())?;
            }
            anyhow::Ok(())
        })?;
        Ok(kept.insert(Arc::new(Features { key, items, views, rows })).clone())
    }

    /// These features stay in memory on any hardware, so the key also holds what may change the
    /// rounding there.
    fn key(&self, extraction: u128, items: &[usize]) -> Result<u128> {
        let infos = items.iter().map(|&item| self.dataset.store.info(item).ok());
        let images: Vec<_> = items.iter().zip(infos.map(|info| Some(info?.digest))).collect();
        let parts = (extraction, images, self.compute.to_string(), self.batch_size());
        Ok(xxh3_128(&serde_json::to_vec(&parts)?))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn rows_out_of_reach_are_selected_alike() -> Result<()> {
        let all = Tensor::new(&[[0f32, 1.], [2., 3.], [4., 5.]], &Device::Cpu)?;
        for reach in [5, 6] {
            assert_eq!(
                select(&all, [2, 0].into_iter(), reach)?.to_vec2::<f32>()?,
                [[4., 5.], [0., 1.]]
            );
        }
        Ok(())
    }
}
