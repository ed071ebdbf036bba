//! Every random draw of a run comes from here, so that neither the number of threads nor an
//! interruption can change it.

use rand::SeedableRng;

/// A generator whose output is the same on every platform and in every release.
pub type Generator = rand::rngs::ChaCha8Rng;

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
    /// The training images that judge a trial, and those that choose a probe's penalty.
    HoldAside = 18,
}

/// The generator for `purpose` at one `position`, such as `[epoch, item]`.
pub fn generator(seed: u64, purpose: Purpose, position: [u64; 2]) -> Generator {
    let words = [seed, purpose as u64, position[0], position[1]];
    Generator::from_seed(bytemuck::cast(words.map(u64::to_le_bytes)))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand::seq::SliceRandom;
    use rand_distr::{Exp1, StandardNormal};

    use super::*;

    /// A released run resumes with the split and the draws that it began with. These figures are
    /// from the `rand` of the first release.
    #[test]
    fn each_kind_of_draw_is_what_it_has_always_been() {
        let mut draws = generator(7, Purpose::Shuffle, [2, 3]);
        let mut order = [0, 1, 2, 3, 4, 5, 6, 7];
        order.shuffle(&mut draws);
        assert_eq!(order, [1, 0, 7, 6, 3, 4, 2, 5]);
        assert_eq!(draws.random::<f64>(), 0.9554264417756947);
        assert_eq!(draws.random::<f32>(), 0.19048595);
        assert_eq!(draws.random_range(0..=1000usize), 455);
        assert!(draws.random_bool(0.5));
        assert_eq!(draws.sample::<f32, _>(StandardNormal), 0.76788026);
        assert_eq!(draws.sample::<f32, _>(Exp1), 0.6817317);
        assert_eq!(draws.random::<u64>(), 15195684961167739018);
    }
}
