//! Training and evaluation. The loop knows no task, and tells an [`Observer`] instead of printing.

mod activations;
mod ahead;
mod aside;
mod checkpoint;
mod config;
mod cross;
mod events;
mod feasible;
mod features;
mod fit;
mod history;
mod inputs;
mod learner;
mod link;
mod payoff;
mod plan;
mod predict;
mod probe;
mod rate_finder;
mod schedule;
mod stage;
mod state;
mod step;
mod survey;
mod trial;
mod work;

pub use aside::Aside;
pub use checkpoint::Checkpoint;
pub use config::{Schedule, TrainConfig};
pub use cross::{CrossValidation, cross_validate};
pub use events::{Event, Interrupted, Observer};
pub use feasible::require_feasible;
pub use features::KeptFeatures;
pub use fit::{Fitted, Purpose, Start, fit};
pub use history::{Epoch, Step};
pub use learner::Learner;
pub use plan::Plan;
pub use predict::{
    Answer, Doubted, Doubtful, Ensemble, Extractor, Familiar, ModelCard, ModelFile, Novelty,
    Predictor, Scored, Validation,
};
pub use rate_finder::{RateCurve, RatePoint, find_rate};
pub use stage::{Divisor, Rate, Rates, Share, Stage};
pub use work::Work;

use state::State;
