//! Which validation images are independent of each other.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use crate::random::{Purpose, generator};

/// Fewer groups than this make a rough interval.
const FEW: usize = 10;

/// Images of one group, such as the frames of one person, are resampled and held out together.
pub struct Groups {
    /// Each image's group, numbered from 0 in the order of first appearance.
    of_image: Vec<usize>,
    count: usize,
    /// Whether the data's one group had to be taken apart.
    is_dissolved: bool,
}

impl Groups {
    /// `keys` names each image's group. A single group can be neither resampled nor held out, so
    /// its images then stand alone.
    pub fn new(keys: impl IntoIterator<Item = usize>) -> Self {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        };
        let of_image: Vec<_> = keys.into_iter().map(number).collect();
        if numbers.len() == 1 && of_image.len() > 1 {
            return Self { is_dissolved: true, ..Self::new(0..of_image.len()) };
        }
        Self { of_image, count: numbers.len(), is_dissolved: false }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Kish's effective sample size: the number of equal groups that would say as much.
    pub(super) fn effective_count(&self) -> f64 {
        self.effective_count_of(0..self.of_image.len())
    }

    /// The effective count of some of the images, which is 0 for none.
    pub(super) fn effective_count_of(&self, images: impl Iterator<Item = usize>) -> f64 {
        self.running_effective_counts(images).last().unwrap_or(0.0)
    }

    /// The effective count of the first of `images`, then of the first two, and so on.
    pub(super) fn running_effective_counts(
        &self,
        images: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = f64> {
        let mut sizes = HashMap::<_, usize>::new();
        let mut squares = 0;
        images.zip(1_usize..).map(move |(image, total)| {
            let size = sizes.entry(self.of_image[image]).or_default();
            squares += 2 * *size + 1;
            *size += 1;
            (total as f64).powi(2) / squares as f64
        })
    }

    pub(super) fn is_dissolved(&self) -> bool {
        self.is_dissolved
    }

    pub(super) fn of_image(&self) -> &[usize] {
        &self.of_image
    }

    /// Each image's fold, below `folds`. No group straddles two.
    pub(super) fn deal(&self, folds: usize) -> Vec<usize> {
        let mut of_group: Vec<_> = (0..self.count).map(|group| group % folds).collect();
        of_group.shuffle(&mut generator(0, Purpose::Tuning, [0, 0]));
        self.of_image.iter().map(|&group| of_group[group]).collect()
    }

    /// What a reader of the intervals must know.
    pub(super) fn caveat(&self) -> Option<String> {
        if self.is_dissolved {
            let note = "all validation images are of one group, so the intervals hold for that \
                        group alone: others may score quite differently";
            return Some(note.into());
        }
        (self.count < FEW.min(self.of_image.len())).then(|| {
            format!("the intervals are rough: the validation images are of {} groups", self.count)
        })
    }
}
