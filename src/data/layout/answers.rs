//! What the user has said of the data, which recognition need not ask.

use crate::data::{DataConfig, Source, TaskKind};

#[derive(Clone)]
pub struct Answers {
    /// Its task counts only if `has_task` is set, and its source only if `has_source` is.
    pub config: DataConfig,
    pub has_task: bool,
    pub has_source: bool,
}

impl Default for Answers {
    fn default() -> Self {
        let config = DataConfig::new("", TaskKind::MultiLabel, Source::Table);
        Self { config, has_task: false, has_source: false }
    }
}

impl Answers {
    pub(super) fn task(&self) -> Option<TaskKind> {
        self.has_task.then_some(self.config.task)
    }
}
