//! Every random draw of a run comes from here, so that neither the number of threads nor an
//! interruption can change it.

use rand::SeedableRng;

/// A generator whose output is the same on every platform and in every release.
pub type Generator = rand_chacha::ChaCha8Rng;

/// What a generator is for. Two purposes never share draws.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Split = 0,
    Shuffle = 1,
    Augment = 2,
    /// Augmentation that is drawn once for a whole batch.
    AugmentBatch = 3,
    Weights = 4,
    Dropout = 5,
    Demo = 6,
    Bootstrap = 16,
    /// The folds in which thresholds are cross-validated.
    Tuning = 17,
}

/// The generator for `purpose` at one `position`, such as `[epoch, item]`.
pub fn generator(seed: u64, purpose: Purpose, position: [u64; 2]) -> Generator {
    let words = [seed, purpose as u64, position[0], position[1]];
    Generator::from_seed(bytemuck::cast(words.map(u64::to_le_bytes)))
}
