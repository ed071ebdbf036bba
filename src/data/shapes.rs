//! The shapes that the training images' points make: how large they are, how fine, how far they
//! turn, and which points mirror each other.

use std::f64::consts::{PI, TAU};

use super::table::words;
use super::{Dataset, Size};
use crate::quantile::quantile;

/// This many images, taken from all through the training side, say enough and bound the work.
const MOST_IMAGES: usize = 500;
/// At most this many points of an image are measured to their nearest neighbour.
const MOST_POINTS: usize = 100;

/// Lengths are shares of the side of a square that is as large as the image.
#[derive(Clone, Debug, PartialEq)]
pub struct Shapes {
    pub images: usize,
    /// The size of a typical image.
    pub size: Size,
    /// `None` unless images have two points or more.
    pub subject: Option<Subject>,
    /// `None` unless the points' names pair each left with a right, and the others lie between.
    pub mirror_pairs: Option<Vec<[usize; 2]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subject {
    /// In nine images of ten, a circle of this width holds the points.
    pub span: f64,
    /// The typical distance from a point to its nearest neighbour.
    pub gap: f64,
    /// Nineteen shapes in twenty are turned less than this many degrees from the usual pose.
    pub turn: f64,
}

/// An image's points, relative to their centre.
type Shape = Vec<Option<[f64; 2]>>;

impl Default for Shapes {
    /// These shapes stand in for those of data that cannot be read.
    fn default() -> Self {
        Self { images: 0, size: Size::square(224), subject: None, mirror_pairs: None }
    }
}

impl Shapes {
    /// `None` if no training image can be read.
    pub fn of(dataset: &Dataset) -> Option<Self> {
        let items = dataset.train.iter().step_by(dataset.train.len().div_ceil(MOST_IMAGES).max(1));
        let images: Vec<_> = items
            .filter_map(|&item| {
                let size = dataset.store.info(item).ok()?.size();
                Some((size, dataset.items[item].annotation.points()))
            })
            .collect();
        let side = |side: fn(&Size) -> usize| {
            Some(quantile(images.iter().map(|(size, _)| side(size) as f64), 0.5)? as usize)
        };
        let shapes: Vec<_> =
            images.iter().filter_map(|&(size, points)| centred(points, size)).collect();
        Some(Self {
            images: dataset.train.len(),
            size: Size::new(side(|size| size.height)?, side(|size| size.width)?),
            subject: Subject::of(&shapes),
            mirror_pairs: mirror_pairs(&dataset.point_names)
                .filter(|pairs| !has_lone_side(&shapes, pairs)),
        })
    }
}

impl Subject {
    fn of(shapes: &[Shape]) -> Option<Self> {
        let radius =
            |shape: &Shape| quantile(shape.iter().flatten().map(|&[x, y]| x.hypot(y)), 1.0);
        let fullest = shapes.iter().max_by_key(|shape| shape.iter().flatten().count())?;
        let angles: Vec<_> = shapes.iter().filter_map(|shape| angle(fullest, shape)).collect();
        let sum = |part: fn(f64) -> f64| angles.iter().copied().map(part).sum::<f64>();
        let usual = sum(f64::sin).atan2(sum(f64::cos));
        let turns = angles.iter().map(|angle| ((angle - usual + PI).rem_euclid(TAU) - PI).abs());
        let subject = Self {
            span: 2.0 * quantile(shapes.iter().filter_map(radius), 0.9)?,
            gap: quantile(shapes.iter().filter_map(gap), 0.5)?,
            turn: quantile(turns, 0.95)?.to_degrees(),
        };
        (subject.span > 0.0).then_some(subject)
    }
}

/// `None` for fewer than two points.
fn centred(points: &[Option<[f32; 2]>], size: Size) -> Option<Shape> {
    let side = (size.area() as f64).sqrt();
    let seen: Vec<_> = points.iter().flatten().collect();
    let centre = [0, 1].map(|axis| {
        seen.iter().map(|point| f64::from(point[axis])).sum::<f64>() / seen.len() as f64
    });
    let moved = |point: [f32; 2]| [0, 1].map(|axis| (f64::from(point[axis]) - centre[axis]) / side);
    (seen.len() > 1).then(|| points.iter().map(|point| point.map(moved)).collect())
}

fn gap(shape: &Shape) -> Option<f64> {
    let points: Vec<_> = shape.iter().flatten().collect();
    let nearest = |own: usize| {
        let [x, y] = points[own];
        let others = points.iter().enumerate().filter(|&(other, _)| other != own);
        others.map(|(_, other)| (other[0] - x).hypot(other[1] - y)).fold(f64::INFINITY, f64::min)
    };
    quantile((0..points.len()).step_by(points.len().div_ceil(MOST_POINTS)).map(nearest), 0.5)
}

/// The rotation that best lays `from` onto `to`, in radians, if they share two points.
fn angle(from: &Shape, to: &Shape) -> Option<f64> {
    let pairs: Vec<_> = from.iter().zip(to).filter_map(|(from, to)| from.zip(*to)).collect();
    // With one side centred on the shared points, the other's centre drops out of the sums.
    let [x, y] = [0, 1]
        .map(|axis| pairs.iter().map(|(from, _)| from[axis]).sum::<f64>() / pairs.len() as f64);
    let pairs = pairs.iter().map(|&(from, to)| ([from[0] - x, from[1] - y], to));
    let cross: f64 = pairs.clone().map(|(a, b)| a[0] * b[1] - a[1] * b[0]).sum();
    let dot: f64 = pairs.clone().map(|(a, b)| a[0] * b[0] + a[1] * b[1]).sum();
    (pairs.len() > 1).then(|| cross.atan2(dot))
}

/// Pairs each left point with its right one. If any lacks its partner there are no pairs, since a
/// mirror image would show a point that has no name.
fn mirror_pairs(names: &[String]) -> Option<Vec<[usize; 2]>> {
    let sided: Vec<_> = names.iter().map(|name| side_of(name)).collect();
    let mut pairs = Vec::new();
    for (point, own) in sided.iter().enumerate() {
        let Some((is_left, rest)) = own else { continue };
        let partner = Some((!is_left, rest.clone()));
        let mut partners = (0..names.len()).filter(|&other| sided[other] == partner);
        let (Some(other), None) = (partners.next(), partners.next()) else { return None };
        pairs.extend(is_left.then_some([point, other]));
    }
    (!pairs.is_empty()).then_some(pairs)
}

/// Whether a point that is in none of the `pairs` keeps to one side of them, as a paw does whose
/// name does not tell which it is. A tail swings to both.
fn has_lone_side(shapes: &[Shape], pairs: &[[usize; 2]]) -> bool {
    // How far right of the pairs' middle the point lies, where the pairs themselves are at -1 and 1.
    let across = |shape: &Shape, point: usize| {
        let seen: Vec<_> =
            pairs.iter().filter_map(|&[left, right]| shape[left].zip(shape[right])).collect();
        let mean = |of: fn(f64, f64) -> f64| {
            [0, 1].map(|axis| {
                seen.iter().map(|(left, right)| of(left[axis], right[axis])).sum::<f64>()
                    / seen.len() as f64
            })
        };
        let middle = mean(f64::midpoint);
        let [x, y] = mean(|left, right| (right - left) / 2.0);
        let place = shape[point]?;
        Some(((place[0] - middle[0]) * x + (place[1] - middle[1]) * y) / (x * x + y * y))
            .filter(|it| it.is_finite())
    };
    let points = 0..shapes.first().map_or(0, Vec::len);
    points.filter(|point| !pairs.as_flattened().contains(point)).any(|point| {
        let at = |share| quantile(shapes.iter().filter_map(|shape| across(shape, point)), share);
        at(0.2).is_some_and(|low| low > 0.25) || at(0.8).is_some_and(|high| high < -0.25)
    })
}

/// Whether `name` says left or right, and what remains of it: `left_ear`, `earL`, `L ear 2` and
/// `leftear` are all left.
fn side_of(name: &str) -> Option<(bool, String)> {
    let digits = name.chars().filter(char::is_ascii_digit);
    let mut parts = words(name);
    // A lone letter at the start may run into a word, as in `LEar`.
    if let [b'L' | b'R', b'A'..=b'Z', b'a'..=b'z', ..] = name.as_bytes() {
        let rest = parts[0].split_off(1);
        parts.insert(1, rest);
    }
    [(true, "left"), (false, "right")].into_iter().find_map(|(is_left, side)| {
        let (index, rest) = parts.iter().enumerate().find_map(|(index, word)| {
            let rest = word.strip_prefix(side).or_else(|| word.strip_suffix(side));
            Some((index, if *word == side[..1] { "" } else { rest? }))
        })?;
        let before = parts[..index].concat();
        let after = parts[index + 1..].concat();
        Some((is_left, format!("{before}{rest}{after}{}", String::from_iter(digits.clone()))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_found_in_every_usual_spelling_but_only_if_all_are() {
        let pairs = |names: &str| mirror_pairs(&Vec::from_iter(names.split(',').map(String::from)));
        for names in [
            "leftear,rightear",
            "left_eye,right_eye",
            "EarLeft,EarRight",
            "paw L,paw R",
            "l-hip,r-hip",
            "LShoulder,RShoulder",
            "TOP_LEFT,TOP_RIGHT",
        ] {
            assert_eq!(pairs(&format!("Leg,{names},rear")), Some(vec![[1, 2]]), "{names}");
        }
        assert_eq!(pairs("toe2_R,toe1_L,toe2_L,toe1_R"), Some(vec![[1, 3], [2, 0]]));
        for names in ["nose,tail", "0,1,2", "left_eye,right_eye,left_ear", "left_eye,right_ear"] {
            assert_eq!(pairs(names), None, "{names}");
        }
    }

    #[test]
    fn a_paw_without_a_side_in_its_name_forbids_flips_and_a_swinging_tail_does_not() {
        let with_third = |across: fn(f64) -> f64| {
            let shape = |step| {
                vec![
                    Some([-1.0, 0.0]),
                    Some([1.0, 0.0]),
                    Some([across(f64::from(step).sin()), 9.0]),
                ]
            };
            has_lone_side(&Vec::from_iter((0..40).map(shape)), &[[0, 1]])
        };
        assert!(with_third(|swing| swing - 2.0) && with_third(|_| 0.5));
        assert!(!with_third(|swing| 4.0 * swing));
    }

    #[test]
    fn a_subject_is_measured_wherever_it_lies_and_whatever_is_hidden() {
        let subject = |most_turn: f32| {
            let shape = |step: u8| {
                let turn = 170.0 + most_turn * (f32::from(step) / 20.0 - 1.0);
                let (sin, cos) = turn.to_radians().sin_cos();
                let mut points = [-20.0, -10.0, 10.0, 20.0].map(|along: f32| {
                    Some([50.0 + f32::from(step) + along * cos, 50.0 + along * sin])
                });
                points[1].take_if(|_| step == 7);
                centred(&points, Size::new(100, 400)).unwrap()
            };
            Subject::of(&Vec::from_iter((0..=40).map(shape))).unwrap()
        };
        let Subject { span, gap, turn } = subject(20.0);
        assert!((span - 0.2).abs() + (gap - 0.05).abs() < 1e-4, "{span} and {gap}");
        assert!((18.0..20.1).contains(&turn), "{turn}");
        assert!(subject(180.0).turn > 160.0);
    }
}
