//! What one run leaves for the next in the same process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::Experiment;
use crate::data::{Dataset, ImageStore};
use crate::kernels::{Compute, ComputeOptions, Starting};
use crate::progress::Progress;
use crate::train::KeptFeatures;

/// Each part serves a run only if it fits, so sharing never changes a result.
#[derive(Default)]
pub(super) struct Shared {
    pub features: KeptFeatures,
    /// Kept features serve only on the very device that made them.
    compute: Option<Compute>,
    images: Mutex<Option<Arc<ImageStore>>>,
}

impl Shared {
    pub(super) fn on(compute: Compute) -> Self {
        Self { compute: Some(compute), ..Self::default() }
    }

    pub(super) fn compute(&self, options: ComputeOptions) -> Result<Starting> {
        self.compute.clone().map_or_else(|| Compute::start(options), |compute| Ok(compute.into()))
    }

    pub(super) fn open_data(
        &self,
        experiment: &Experiment,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        // The earlier images are taken out, so that those which do not fit are freed before others
        // are read.
        let earlier = self.images().take();
        let dataset = experiment.open_data(experiment.keep().reusing(earlier), progress)?;
        *self.images() = Some(dataset.store.clone());
        Ok(dataset)
    }

    fn images(&self) -> MutexGuard<'_, Option<Arc<ImageStore>>> {
        self.images.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
