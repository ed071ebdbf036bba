//! Opening a data set: it is listed, decoded, split and audited.

use std::path::Path;

use anyhow::Result;

use super::source::{Listing, lost_image};
use super::split::{Plan, Split, Splitter};
use super::{
    Annotation, DataConfig, Dataset, ImageStore, Item, Keep, Origin, ProblemKind, Range, audit,
};
use crate::progress::Progress;

const ONE_SCENE: &str = "the images are near-identical, as a fixed camera's frames are, so the \
                         split is drawn by runs of consecutive frames, and its scores hold for \
                         this scene alone";

impl Dataset {
    /// Reads the source, decodes every image once, splits and audits. `root` is a local folder, or
    /// the table itself. Faults in single rows and images are collected in `problems`, not raised.
    pub fn open(
        config: &DataConfig,
        root: &Path,
        seed: u64,
        keep: Keep,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut listing = Listing::read(config, root)?;
        let whole = listing.origin();
        let plan = Plan::for_training(config, &mut listing)?;
        let mut dataset = Self::load(config, listing, plan, seed, keep, progress)?;
        audit::for_training(&mut dataset, &whole);
        Ok(dataset)
    }

    /// Opens other data than a model was trained on. Where that data marks validation images,
    /// those validate; otherwise all do.
    pub fn open_for_scoring(
        config: &DataConfig,
        root: &Path,
        keep: Keep,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut listing = Listing::read(config, root)?;
        let plan = Plan::for_scoring(config, &mut listing);
        Self::load(config, listing, plan, 0, keep, progress)
    }

    /// Opens the data with its test side in `valid`.
    pub fn open_for_test(
        config: &DataConfig,
        root: &Path,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut listing = Listing::read(config, root)?;
        let plan = Plan::for_test(config, &mut listing)?;
        Self::load(config, listing, plan, 0, Keep::nothing(), progress)
    }

    fn load(
        config: &DataConfig,
        listing: Listing,
        plan: Plan,
        seed: u64,
        keep: Keep,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let whole = listing.origin();
        let splitter = Splitter::new(config, &plan, &listing, seed)?;
        let has_relative_points = listing.has_relative_points;
        let Listing { mut items, columns, point_names, mut problems, unlabelled, .. } = listing;

        let paths = items.iter().map(|item| item.path.clone()).collect();
        let store = ImageStore::share(paths, keep.validating(&splitter.marked()), progress);

        for (index, item) in items.iter().enumerate() {
            if let Err(cause) = store.info(index) {
                let (origin, cause) = match item.origin.line {
                    Some(_) => (item.origin.clone(), format!("{}: {cause}", item.path.display())),
                    None => (Origin::file(&item.path), cause.to_owned()),
                };
                problems.push(lost_image(config, ProblemKind::UnreadableImage, &origin, &cause));
            }
        }
        if has_relative_points {
            to_pixels(&mut items, &store);
        }
        let fingerprint = |item: usize| {
            let print = store.fingerprint(item)?;
            let is_blank = store.is_blank(item) && !config.is_of_first_release();
            Some(if is_blank { print.of_blank(&items[item].name) } else { print })
        };
        let images = (0..items.len()).map(fingerprint).collect();
        let Split { train, valid, copies, clusters, has_runs, places } =
            splitter.split(&items, images);
        problems.extend(splitter.problems);
        let is_drawn = plan.config.fraction.is_some() || plan.config.folds.is_some();
        if has_runs && is_drawn && splitter.groups.is_empty() {
            problems.push(ProblemKind::OneScene.warning(&whole, ONE_SCENE));
        }

        let levels = train.iter().filter_map(|&item| store.info(item).ok()?.levels);
        let range = Range::spanning(levels).filter(|_| !config.is_of_first_release());

        let mut dataset = Self {
            range,
            test: plan.test,
            unlabelled,
            kind: config.task,
            items,
            columns,
            point_names,
            copies,
            groups: splitter.groups,
            seen_clusters: train.iter().map(|&item| clusters[item]).collect(),
            train,
            valid,
            folds: Vec::new(),
            plan,
            clusters,
            places,
            store,
            problems,
        };
        audit::for_scoring(&mut dataset, &whole);
        Ok(dataset)
    }
}

/// Scales points that are fractions of their image's size.
fn to_pixels(items: &mut [Item], store: &ImageStore) {
    for (index, item) in items.iter_mut().enumerate() {
        if let (Annotation::Points(points), Ok(info)) = (&mut item.annotation, store.info(index)) {
            for [x, y] in points.iter_mut().flatten() {
                *x *= info.width as f32;
                *y *= info.height as f32;
            }
        }
    }
}
