//! What a stage feeds the model.

use std::sync::Arc;

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};
use xxhash_rust::xxh3::xxh3_128;

use super::activations::{Cut, KeptActivations};
use super::ahead::ahead;
use super::features::FeatureTable;
use super::predict::feature_store::{Extracted, FeatureStore, extraction_digest};
use super::{Learner, Stage, Validation};
use crate::data::{self, Loader, Pass, View};
use crate::kernels::Backlog;
use crate::model::{Batch, Model};

pub(super) enum Inputs<'a> {
    Images {
        loader: Box<Loader<'a>>,
        /// Whether training sees the images as validation does.
        plain: bool,
        /// Serves the plain images, where some blocks do not learn.
        activations: Option<Arc<KeptActivations>>,
    },
    Features(Arc<FeatureTable>),
}

/// A batch, as far as it is made without the device.
pub(super) struct Loaded<'a> {
    pub items: Vec<usize>,
    source: Source<'a>,
}

enum Source<'a> {
    Images(data::Batch),
    /// The batch has the pixels of only those images that are not kept.
    Activations(&'a KeptActivations, data::Batch),
    Features(&'a FeatureTable),
}

impl<'a> Inputs<'a> {
    pub(super) fn images(
        learner: &Learner<'a>,
        stage: &Stage,
        activations: Option<Arc<KeptActivations>>,
    ) -> Self {
        // Images that nothing varies can be kept as activations.
        let plain = stage.plain || (activations.is_some() && !learner.transforms.vary());
        Self::Images { loader: learner.loader(stage).into(), plain, activations }
    }

    /// Readies the model for the first of `stages`. For a probe this runs the body, and after each
    /// batch tells `report` how many images it has seen.
    ///
    /// `activations` are those of the stage before, and become this one's.
    pub(super) fn prepare(
        learner: &Learner<'a>,
        model: &mut Model,
        stages: &[Stage],
        activations: &mut Option<Arc<KeptActivations>>,
        report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Self> {
        let stage = &stages[0];
        model.pin_statistics(stage.keep_statistics);
        // A probe's pass leaves behind what the next stage starts from.
        let reader = stages
            .iter()
            .find(|later| !later.probe)
            .filter(|it| learner.size(it) == learner.size(stage));
        let cut = reader.and_then(|reader| Cut::of(learner, reader));
        activations.take_if(|kept| Some(kept.cut) != cut);
        if let Some(cut) = cut {
            activations.get_or_insert_with(|| Arc::new(KeptActivations::new(learner, model, cut)));
        }
        let images = Self::images(learner, stage, activations.clone());
        Ok(match stage.probe {
            true => Self::Features(images.features(learner, model, stage, report)?),
            false => images,
        })
    }

    pub(super) fn load(&self, items: &[usize], pass: Pass) -> Result<Loaded<'_>> {
        let source = match self {
            Self::Features(features) => Source::Features(features),
            Self::Images { loader, plain, activations } => {
                match (if *plain { Pass::Valid } else { pass }, activations) {
                    (Pass::Valid, Some(kept)) => {
                        Source::Activations(kept, kept.load_missing(loader, items)?)
                    }
                    (pass, _) => Source::Images(loader.batch(items, pass)?),
                }
            }
        };
        Ok(Loaded { items: items.to_vec(), source })
    }

    /// Runs the body over those images whose features are neither in memory nor on disk. After
    /// each batch, `report` is told how many images it has seen.
    pub(super) fn features(
        &self,
        learner: &Learner,
        model: &mut Model,
        stage: &Stage,
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Arc<FeatureTable>> {
        let mut items = [&learner.dataset.train[..], &learner.dataset.valid].concat();
        items.sort_unstable();
        let size = learner.size(stage);
        let extraction = extraction_digest(model, &learner.transforms.at(size))?;
        let key = features_key(learner, extraction, &items)?;
        learner.features.get_or_extract(key, || {
            let store = FeatureStore::open(model, size, || Ok(extraction))?;
            let shape = [vec![items.len()], model.feature_shape(size)].concat();
            let rows = Tensor::zeros(shape, DType::F32, learner.compute.device())?;
            let mut views = Vec::new();
            let batches = items.chunks(learner.batch_size()).map(|items| {
                let lookup =
                    store.look_up(items, |&item| learner.dataset.store.stamp(item).cloned());
                let missing = self.load(&lookup.missing(items), Pass::Valid)?;
                anyhow::Ok((lookup, missing))
            });
            ahead(learner.compute, batches, |batches| {
                for batch in batches {
                    let (lookup, missing) = batch?;
                    let batch = store.complete(lookup, || {
                        let (batch, views) = missing.open(model)?;
                        let views = views.into_iter().map(Ok).collect();
                        Ok(Extracted { features: Some(model.features(&batch)?), views })
                    })?;
                    rows.slice_set(
                        &batch.features.context("a batch has no images")?,
                        0,
                        views.len(),
                    )?;
                    views.extend(batch.views.into_iter().collect::<Result<Vec<_>>>()?);
                    report(model, views.len())?;
                }
                anyhow::Ok(())
            })?;
            Ok(FeatureTable { items, views, rows })
        })
    }

    /// Runs the model on `items`. After each batch, `report` is told how many it has seen.
    pub(super) fn outputs(
        &self,
        learner: &Learner,
        model: &mut Model,
        items: &[usize],
        mut report: impl FnMut(&Model, usize) -> Result<()>,
    ) -> Result<Validation> {
        let mut validation = Validation::default();
        let mut unread = Backlog::default();
        let batches = items.chunks(learner.batch_size());
        ahead(learner.compute, batches.map(|items| self.load(items, Pass::Valid)), |batches| {
            let mut seen = 0;
            for loaded in batches {
                let loaded = loaded?;
                let (batch, views) = loaded.open(model)?;
                seen += views.len();
                unread.push((loaded.items.clone(), views), model.outputs(&batch)?);
                while let Some(((items, views), outputs)) = unread.pop(seen == items.len())? {
                    let items = items.iter().map(|&item| &learner.dataset.items[item]);
                    validation.extend(items, views, &outputs);
                }
                report(model, seen)?;
            }
            Ok(validation)
        })
    }

    /// Counts the images whose features are kept, so that the body need not see them again.
    pub(super) fn kept(&self) -> usize {
        match self {
            Self::Images { .. } => 0,
            Self::Features(features) => features.len(),
        }
    }
}

/// These features stay in memory on any hardware, so the key also holds what may change the
/// rounding there.
fn features_key(learner: &Learner, extraction: u128, items: &[usize]) -> Result<u128> {
    let infos = items.iter().map(|&item| learner.dataset.store.info(item).ok());
    let images: Vec<_> = items.iter().zip(infos.map(|info| Some(info?.digest))).collect();
    let parts = (extraction, images, learner.compute.to_string(), learner.batch_size());
    Ok(xxh3_128(&serde_json::to_vec(&parts)?))
}

impl Loaded<'_> {
    /// The batch, and the geometry of each of its images.
    pub(super) fn open(&self, model: &mut Model) -> Result<(Batch<'_>, Vec<View>)> {
        Ok(match &self.source {
            Source::Images(batch) => (Batch::Images(batch.images()), batch.views.clone()),
            Source::Activations(kept, missing) => {
                let (activations, views) = kept.complete(model, &self.items, missing)?;
                (Batch::Activations(activations), views)
            }
            Source::Features(features) => {
                (Batch::Features(features.of(&self.items)?), features.views(&self.items))
            }
        })
    }
}
