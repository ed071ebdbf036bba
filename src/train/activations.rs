//! What a transformer's fixed blocks make of each image, kept as far as a budget allows.
//!
//! What is kept is exactly what running those blocks again would give, so the budget changes no
//! result.

use std::collections::HashMap;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::{Learner, Stage};
use crate::data::{Batch, Loader, Pass, View};
use crate::model::{Activations, Model};
use crate::size::Size;

/// Where a body is cut in two, on images of some size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    size: Size,
    blocks: usize,
}

/// The activations of images as validation shows them.
pub(super) struct KeptActivations {
    pub cut: Cut,
    /// A place for each image that the budget has room for.
    places: HashMap<usize, OnceLock<(Activations, View)>>,
}

impl Cut {
    /// A stage has a cut only if just its last blocks learn.
    pub(super) fn of(learner: &Learner, stage: &Stage) -> Option<Self> {
        stage.blocks.map(|_| Self {
            size: learner.size(stage),
            blocks: learner.learning(stage).fixed_blocks,
        })
    }

    /// How many images' activations are kept here, and the bytes of each.
    pub(super) fn room(self, learner: &Learner, model: &Model) -> (usize, u64) {
        let asked = learner.transforms.images.cache_mb.map(|mb| mb.saturating_mul(1_000_000));
        let budget = match learner.compute.device().is_cpu() {
            true => {
                asked.unwrap_or_else(|| (learner.compute.total_memory() / 8).min(1_100_000_000))
            }
            false => asked.unwrap_or(u64::MAX).min(learner.compute.total_memory() / 4),
        };
        let each = model.activation_bytes(self.size);
        let images = learner.dataset.train.len() + learner.dataset.valid.len();
        ((budget / each).min(images as u64) as usize, each)
    }
}

impl KeptActivations {
    /// The training images have the first claim, since they are read most often.
    pub(super) fn new(learner: &Learner, model: &Model, cut: Cut) -> Self {
        let items = learner.dataset.train.iter().chain(&learner.dataset.valid);
        let places = items.take(cut.room(learner, model).0).map(|&item| (item, OnceLock::new()));
        Self { cut, places: places.collect() }
    }

    fn get(&self, item: usize) -> Option<&(Activations, View)> {
        self.places.get(&item)?.get()
    }

    /// Loads the pixels of those `items` that are not kept.
    pub(super) fn load_missing(&self, loader: &Loader, items: &[usize]) -> Result<Batch> {
        let missing: Vec<_> =
            items.iter().copied().filter(|&item| self.get(item).is_none()).collect();
        loader.batch(&missing, Pass::Valid)
    }

    /// Returns the activations of `items`. It runs the fixed blocks on the `missing` ones, which
    /// [`Self::load_missing`] loaded.
    pub(super) fn complete(
        &self,
        model: &mut Model,
        items: &[usize],
        missing: &Batch,
    ) -> Result<(Activations, Vec<View>)> {
        let mut fresh = HashMap::new();
        if !missing.items.is_empty() {
            let all = model.activations(missing.images(), self.cut.blocks)?;
            for (index, (&item, view)) in missing.items.iter().zip(&missing.views).enumerate() {
                if let Some(place) = self.places.get(&item) {
                    let own = all.image(index)?.copy()?;
                    place.get_or_init(|| (own, view.clone()));
                }
                fresh.insert(item, (all.image(index)?, view.clone()));
            }
            if missing.items == items {
                return Ok((all, missing.views.clone()));
            }
        }
        let each = items.iter().map(|&item| self.get(item).or(fresh.get(&item)).cloned());
        let (parts, views): (Vec<_>, _) =
            each.collect::<Option<_>>().context("an image was not loaded")?;
        Ok((Activations::join(&parts)?, views))
    }
}
