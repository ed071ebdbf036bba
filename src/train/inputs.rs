//! What a stage feeds the model.

use std::sync::Arc;

use anyhow::Result;

use super::activations::KeptActivations;
use super::features::Features;
use crate::data::{self, Loader, Pass, View};
use crate::model::{Batch, Model};

pub(super) enum Inputs<'a> {
    Images {
        loader: Box<Loader<'a>>,
        /// Whether training sees the images as validation does.
        plain: bool,
        /// Serves the plain images, where some blocks do not learn.
        activations: Option<Arc<KeptActivations>>,
    },
    Features(Arc<Features>),
}

/// A batch, as far as it is made without the device.
pub(super) struct Loaded<'a> {
    pub items: Vec<usize>,
    source: Source<'a>,
}

enum Source<'a> {
    Images(data::Batch),
    /// With the pixels of the images that are not kept.
    Activations(&'a KeptActivations, data::Batch),
    Features(&'a Features),
}

impl Inputs<'_> {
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

    /// How many images the body has seen once and for all.
    pub(super) fn kept(&self) -> usize {
        match self {
            Self::Images { .. } => 0,
            Self::Features(features) => features.len(),
        }
    }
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
