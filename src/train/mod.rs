//! Training and evaluation. The loop knows no task, and tells an [`Observer`] instead of printing.

mod activations;
mod ahead;
mod aside;
mod bench;
mod checkpoint;
mod config;
mod events;
mod familiar;
mod features;
mod fit;
mod history;
mod inputs;
mod learner;
mod memory;
mod model_file;
mod pace;
mod payoff;
mod plan;
mod predict;
mod probe;
mod rate_finder;
mod schedule;
mod stage;
mod state;
mod trial;
mod validation;
mod verify;

pub use aside::Aside;
pub use bench::{Bench, Speed};
pub use checkpoint::Checkpoint;
pub use config::{BadKey, Schedule, TrainConfig};
pub use events::{Event, Interrupted, Observer};
pub use familiar::{Familiar, Novelty};
pub use features::KeptFeatures;
pub use fit::{Fitted, Start};
pub use history::{Epoch, Step};
pub use learner::Learner;
pub use model_file::{ModelCard, ModelFile};
pub use predict::Predictor;
pub use rate_finder::{RateCurve, RatePoint};
pub use stage::{Divisor, Rate, Rates, Share, Stage};
pub use validation::{Scored, Validation};
pub use verify::Check;

use state::State;
