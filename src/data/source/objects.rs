//! What VOC, COCO and YOLO share: an image's objects become its labels, or its points.

use std::path::PathBuf;

use super::Listing;
use super::targets::require_one;
use crate::data::table::labels;
use crate::data::{Annotation, Item, Origin, ProblemKind, TaskKind};

pub struct Object<'a> {
    pub class: &'a str,
    /// Empty for an object without key points.
    pub points: Vec<Option<[f32; 2]>>,
}

impl<'a> Object<'a> {
    /// `numbers` has an x, a y and perhaps a visibility for each point, so `width` is 2 or 3.
    pub fn new(class: &'a str, numbers: &[f32], width: usize) -> Self {
        let point = |point: &[f32]| match *point {
            [x, y, visibility] => (visibility > 0.0).then_some([x, y]),
            [x, y] => (point != [0.0, 0.0]).then_some([x, y]),
            _ => None,
        };
        Self { class, points: numbers.chunks(width).map(point).collect() }
    }
}

/// Adds the image at `path`, whose `objects` are written at `origin`.
pub fn add(
    listing: &mut Listing,
    task: TaskKind,
    path: PathBuf,
    origin: Origin,
    objects: &[Object],
) {
    let name = listing.name(&path);
    let posed: Vec<_> = objects.iter().filter(|it| it.points.iter().any(Option::is_some)).collect();
    if !posed.is_empty() {
        listing.posed[usize::from(posed.len() > 1)] += 1;
    }
    let annotation = match (task, &posed[..]) {
        (TaskKind::Points, [only]) => Annotation::Points(only.points.clone()),
        (TaskKind::Points, _) => {
            let cause = format!("`{name}` has {} objects with points, and not one", posed.len());
            return listing.add_unlabelled(1, &origin, cause);
        }
        (TaskKind::SingleLabel, _) if objects.is_empty() => {
            return listing.add_unlabelled(1, &origin, format!("`{name}` has no object"));
        }
        _ => Annotation::of_labels(objects.iter().map(|it| labels::tidy(it.class)), []),
    };
    let mut checks = annotation.labels().iter().map(|label| labels::require_plain(label));
    let fault = checks.find_map(Result::err).or_else(|| {
        require_one(annotation.labels()).err().filter(|_| task == TaskKind::SingleLabel)
    });
    match fault {
        Some(fault) => {
            listing.problems.push(ProblemKind::BadRow.error(&origin, format!("`{name}`: {fault}")))
        }
        None => listing.items.push(Item { path, name, annotation, origin }),
    }
}
