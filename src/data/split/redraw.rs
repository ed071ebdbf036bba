//! Changing an open data set's sides: to cross-validate it, to keep those of an earlier run, or to
//! leave out what cannot be learnt from.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::clusters::{self, Clusters};
use super::{Folds, Place};
use crate::data::{Dataset, Item, ProblemKind};

impl Dataset {
    /// Whether chance chose the validation side, and neither the data nor folds did.
    pub fn is_drawn(&self) -> bool {
        self.plan.sides.is_none() && self.plan.config.folds.is_none()
    }

    /// Makes every image a training image, and deals them into at most `most` folds.
    pub fn cross_validate(&mut self, most: usize, seed: u64) -> Result<()> {
        self.set_sides(self.used(), Vec::new());
        // With more folds than a class has images, a fold would leave some classes with fewer images
        // than others, and the model would lean towards the others.
        let mut counts: Vec<_> = self.label_counts().values().map(|count| count.train).collect();
        counts.sort_unstable();
        let count = counts.get(counts.len() / 2).map_or(most, |usual| (*usual).clamp(2, most));

        let digests: Vec<_> = (0..self.items.len()).map(|item| self.digest_of(item)).collect();
        let lots = clusters::lots_by_content(&self.clusters, &digests, &[], seed);
        let clusters =
            Clusters::new(&self.items, &self.clusters, &lots, self.train.iter().copied());
        let places = Folds::all(count).deal(clusters, self.items.len());
        let fold = |fold| {
            self.train.iter().copied().filter(|&item| places[item] == Place::Fold(fold)).collect()
        };
        self.folds = (0..count).map(fold).filter(|fold: &Vec<_>| !fold.is_empty()).collect();
        self.problems.retain(|problem| problem.kind != ProblemKind::TrainingOnlyLabel);
        ensure!(
            !self.folds.is_empty(),
            "no image can be left out to score the model, since copies and groups stay together and \
             training needs every label; each label needs images in several groups"
        );
        Ok(())
    }

    /// The same data, with one of its [`Self::folds`] validating.
    pub fn fold(&self, fold: usize) -> Self {
        let valid = self.folds[fold].clone();
        let train = self.train.iter().copied().filter(|item| valid.binary_search(item).is_err());
        let mut dataset = self.clone();
        dataset.folds.clear();
        dataset.set_sides(train.collect(), valid);
        dataset
    }

    /// The images that a run's score is of, in the order of its outputs.
    pub fn scored(&self) -> Vec<usize> {
        [self.valid.clone(), self.folds.concat()].concat()
    }

    /// Puts the images with these digests on the sides that they had before, each with its cluster.
    /// A cluster whose images disagree trains, and so does the first that has a label which
    /// training lacks.
    pub fn keep_sides(&mut self, trained: &HashSet<u128>, validated: &HashSet<u128>) {
        let mut validates = HashMap::new();
        for (side, digests) in [(true, validated), (false, trained)] {
            let is_known =
                |&item: &usize| self.digest_of(item).is_some_and(|it| digests.contains(&it));
            validates.extend(
                self.used().into_iter().filter(is_known).map(|item| (self.clusters[item], side)),
            );
        }
        for item in self.used() {
            validates.entry(self.clusters[item]).or_insert(self.valid.binary_search(&item).is_ok());
        }
        let labels = |item: usize| self.items[item].annotation.labels();
        let trains = |item: &usize| !validates[&self.clusters[*item]];
        let mut learnt: HashSet<_> =
            self.used().into_iter().filter(trains).flat_map(labels).collect();
        for item in self.used() {
            if labels(item).iter().any(|label| !learnt.contains(label)) {
                learnt.extend(labels(item));
                validates.insert(self.clusters[item], false);
            }
        }
        let (valid, train) =
            self.used().into_iter().partition(|&item| validates[&self.clusters[item]]);
        self.set_sides(train, valid);
    }

    /// Counts the training images whose points are all blank as unlabelled. They may well show the
    /// subject, and would teach a head with confidences that it is absent.
    pub fn leave_out_images_without_points(&mut self) {
        let has_no_points =
            |item: &mut usize| self.items[*item].annotation.points().iter().all(Option::is_none);
        for item in self.train.extract_if(.., has_no_points) {
            let Item { name, origin, .. } = &self.items[item];
            let cause = format!("`{name}` has no point");
            self.problems.push(ProblemKind::Unlabelled.warning(origin, cause));
            self.unlabelled += 1;
        }
    }

    /// The images of both sides, ascending.
    fn used(&self) -> Vec<usize> {
        let mut items = [&self.train[..], &self.valid].concat();
        items.sort_unstable();
        items
    }

    fn set_sides(&mut self, train: Vec<usize>, valid: Vec<usize>) {
        self.seen_clusters = train.iter().map(|&item| self.clusters[item]).collect();
        (self.train, self.valid) = (train, valid);
    }
}
