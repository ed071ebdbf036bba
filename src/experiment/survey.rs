//! The data as it was opened to fit a recipe for points, which spares opening it again.

use std::fmt;
use std::sync::Arc;

use super::Config;
use crate::data::{Dataset, Keep, Shapes, TaskKind};
use crate::progress::Progress;

pub(super) struct Survey {
    /// The config that opened it.
    config: Config,
    dataset: Dataset,
}

impl Survey {
    /// Returns `None` unless the task is one of points. Data with faults gives `None` too, and they
    /// are reported when it is opened next.
    pub fn of(config: &Config, progress: &dyn Progress) -> Option<Self> {
        if config.data.task != TaskKind::Points {
            return None;
        }
        let mut config = config.clone();
        // Every fold must get the same recipe, or their scores could not be pooled.
        config.data.split.folds = None;
        config.data.split.fold = None;
        let dataset = config.open_data(Keep::nothing(), progress).ok()?;
        Some(Self { config, dataset })
    }

    pub fn shapes(&self) -> Option<Shapes> {
        Shapes::of(&self.dataset)
    }

    /// What `config` would open, if that is the same.
    pub fn dataset_for(&self, config: &Config, keep: &Keep) -> Option<Dataset> {
        let is_same = config.data == self.config.data
            && config.seed == self.config.seed
            && config.model.head == self.config.model.head;
        is_same.then(|| {
            let mut dataset = self.dataset.clone();
            dataset.store = Arc::new(dataset.store.keeping(keep));
            dataset
        })
    }
}

impl fmt::Debug for Survey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.config.data.root.fmt(f)
    }
}
