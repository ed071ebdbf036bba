//! The body's features of every image, kept so that a probe need not run the body again.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use candle_core::Tensor;

use crate::data::View;

/// The features of the latest probe. Runs that are given the same one share them, as long as
/// their bodies, images and preprocessing are equal.
#[derive(Default)]
pub struct KeptFeatures(Mutex<Option<(u128, Arc<FeatureTable>)>>);

impl KeptFeatures {
    /// `key` is a digest of all that the features depend on. Features that are kept under another
    /// key are freed before `extract` runs.
    pub(super) fn get_or_extract(
        &self,
        key: u128,
        extract: impl FnOnce() -> Result<FeatureTable>,
    ) -> Result<Arc<FeatureTable>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(kept_key, _)| *kept_key != key);
        match &*kept {
            Some((_, features)) => Ok(features.clone()),
            None => Ok(kept.insert((key, Arc::new(extract()?))).1.clone()),
        }
    }
}

/// The features of the training and the validation images, each as validation shows it.
pub(super) struct FeatureTable {
    /// The items are in ascending order, and each has a view and a row.
    pub items: Vec<usize>,
    pub views: Vec<View>,
    pub rows: Tensor,
}

impl FeatureTable {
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

/// Selects some of `all`'s rows. On a GPU, `index_select` wraps round past `reach` values.
fn select(all: &Tensor, rows: impl Iterator<Item = usize>, reach: usize) -> Result<Tensor> {
    if all.elem_count() <= reach {
        return Ok(
            all.index_select(&Tensor::from_iter(rows.map(|row| row as u32), all.device())?, 0)?
        );
    }
    let rows = rows.map(|row| all.narrow(0, row, 1)).collect::<Result<Vec<_>, _>>()?;
    Ok(Tensor::cat(&rows, 0)?)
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
