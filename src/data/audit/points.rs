//! Points that are blank, outside their image, or not in pixels at all.

use crate::data::{Annotation, Dataset, Item, Problem, ProblemKind};

/// A point as it was written, with its image's width and height.
struct Placed<'a> {
    item: &'a Item,
    point: [f32; 2],
    size: [f32; 2],
}

pub fn audit(dataset: &mut Dataset) {
    let size = |item: usize| {
        dataset.store.info(item).ok().map(|info| [info.width as f32, info.height as f32])
    };
    let mut placed = Vec::new();
    for (index, item) in dataset.items.iter().enumerate() {
        let points = item.annotation.points().iter().flatten();
        placed.extend(points.filter_map(|&point| Some(Placed { item, point, size: size(index)? })));
    }
    if let Some(problem) = wrong_scale(&placed) {
        dataset.problems.push(problem);
        return;
    }

    for (index, item) in dataset.items.iter_mut().enumerate() {
        let (Annotation::Points(points), Some(size)) = (&mut item.annotation, size(index)) else {
            continue;
        };
        let blank = points.iter().filter(|point| point.is_none()).count();
        let outside = points
            .iter_mut()
            .filter_map(|point| point.take_if(|point| !is_inside(*point, size)))
            .count();
        if blank + outside > 0 {
            let [width, height] = size;
            let message = format!(
                "`{}` ({width}x{height}) has {blank} blank and {outside} outside, of {}",
                item.name,
                points.len()
            );
            dataset.problems.push(ProblemKind::MaskedPoint.warning(&item.origin, message));
        }
    }
    for (side, name) in [(&dataset.train, "training"), (&dataset.valid, "validation")] {
        let mut points = side.iter().flat_map(|&item| dataset.items[item].annotation.points());
        if let Some(&first) = side.first().filter(|_| points.all(Option::is_none)) {
            let message = format!("every {name} point is blank or outside its image, from here on");
            dataset
                .problems
                .push(ProblemKind::PointScale.error(&dataset.items[first].origin, message));
        }
    }
}

fn wrong_scale(placed: &[Placed]) -> Option<Problem> {
    let first = placed.first()?;
    // Fractions may overshoot 1 a little, but points in pixels never all lie within two pixels of a
    // corner.
    if placed.iter().flat_map(|placed| placed.point).all(|value| value.abs() <= 2.0) {
        let cause = "no coordinate is larger than 2, so they are probably fractions of the image's size; multiply them by its width and height";
        return Some(ProblemKind::PointScale.error(&first.item.origin, cause));
    }
    let outside: Vec<_> =
        placed.iter().filter(|placed| !is_inside(placed.point, placed.size)).collect();
    if 2 * outside.len() <= placed.len() {
        return None;
    }
    let cause = if placed.iter().all(|&Placed { point: [x, y], size, .. }| is_inside([y, x], size))
    {
        "x and y are probably swapped, or were measured before the images were turned upright"
    } else {
        "the images were probably resized after the points were measured; leave unknown points blank"
    };
    let Placed { item, point: [x, y], size: [width, height] } = outside[0];
    let message = format!(
        "{} of {} points are outside their images, such as ({x}, {y}) in {width}x{height}; {cause}",
        outside.len(),
        placed.len()
    );
    Some(ProblemKind::PointScale.error(&item.origin, message))
}

fn is_inside([x, y]: [f32; 2], [width, height]: [f32; 2]) -> bool {
    (0.0..=width).contains(&x) && (0.0..=height).contains(&y)
}
