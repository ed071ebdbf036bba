//! The model file, and what a stored model does with images. Nothing here knows of the training loop.

mod doubtful;
mod ensemble;
mod extractor;
mod familiar;
pub(super) mod feature_store;
mod model_file;
mod predictor;
mod validation;

pub use doubtful::Doubtful;
pub use ensemble::Ensemble;
pub use extractor::Extractor;
pub use familiar::{Familiar, Novelty};
pub use model_file::{ModelCard, ModelFile};
pub use predictor::{Answer, Predictor};
pub use validation::{Doubted, Scored, Validation};
