//! The body's features of every image, kept so that a probe need not run the body again.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::ahead::ahead;
use super::inputs::Inputs;
use super::model_file::digest_of;
use super::{Learner, Stage};
use crate::data::{Pass, View};
use crate::kernels::PixelNorm;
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
    /// Runs the body over all `images`, unless its features are kept already. After each batch,
    /// `report` is told how many images it has seen.
    pub(super) fn features(
        &self,
        model: &mut Model,
        stage: &Stage,
        images: &Inputs,
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Arc<Features>> {
        let mut items = [&self.dataset.train[..], &self.dataset.valid].concat();
        items.sort_unstable();
        let key = self.key(model, stage, &items)?;
        let mut kept = self.features.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|features| features.key != key);
        if let Some(features) = &*kept {
            return Ok(features.clone());
        }

        let shape = [vec![items.len()], model.feature_shape(self.size(stage))].concat();
        let rows = Tensor::zeros(shape, DType::F32, self.compute.device())?;
        let mut views = Vec::new();
        let batches = items.chunks(self.batch_size()).map(|items| images.load(items, Pass::Valid));
        ahead(self.compute, batches, |batches| {
            for batch in batches {
                let batch = batch?;
                let (batch, own_views) = batch.open(model)?;
                rows.slice_set(&model.features(&batch)?, 0, views.len())?;
                views.extend(own_views);
                report(model, views.len())?;
            }
            anyhow::Ok(())
        })?;
        Ok(kept.insert(Arc::new(Features { key, items, views, rows })).clone())
    }

    fn key(&self, model: &Model, stage: &Stage, items: &[usize]) -> Result<u128> {
        let size = self.size(stage);
        let mut transforms = self.transforms.at(size);
        transforms.augment = Default::default();
        let infos = items.iter().map(|&item| self.dataset.store.info(item).ok());
        let images: Vec<_> = items.iter().zip(infos.map(|info| Some(info?.digest))).collect();
        let PixelNorm { mean, deviation } = model.pixel_norm();
        let computed = (
            mean,
            deviation,
            self.compute.to_string(),
            self.batch_size(),
            model.feature_shape(size),
        );

        let mut digest = digest_of(model.body_tensors())?;
        digest.update(&serde_json::to_vec(&(transforms, images, computed))?);
        Ok(digest.digest128())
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
