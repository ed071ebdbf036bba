//! The BIWI Kinect head pose layout: `NN/frame_X_rgb.jpg`, `NN/frame_X_pose.txt` and `NN/rgb.cal`.
//! The target is the head's centre, projected into the frame.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::Listing;
use crate::data::config::FOLDER;
use crate::data::files::{Contents, file_name, name_below};
use crate::data::side::Side;
use crate::data::{Annotation, Item, Origin, Problem, ProblemKind, read_text};

const CALIBRATION: &str = "rgb.cal";
/// The person whom the book holds out.
const HELD_OUT: &str = "13";
const POSE_SUFFIX: &str = "_pose.txt";

/// Whether `root` is one person's folder or holds some.
pub fn is_at(root: &Path) -> Result<bool> {
    Ok(folders(root)?.iter().any(|folder| folder.join(CALIBRATION).is_file()))
}

pub fn read(root: &Path) -> Result<Listing> {
    let mut listing = Listing::at(root);
    for folder in folders(root)? {
        let contents = Contents::of(&folder)?;
        let frames: Vec<_> =
            contents.images().filter_map(|frame| Some((frame, pose_file(frame)?))).collect();

        let paired: HashSet<_> = frames.iter().map(|(_, pose)| pose).collect();
        for pose in contents
            .files
            .iter()
            .filter(|file| file_name(file).ends_with(POSE_SUFFIX) && !paired.contains(file))
        {
            listing.problems.push(
                ProblemKind::MissingImage.warning(&Origin::file(pose), "this pose has no frame"),
            );
        }
        if frames.is_empty() {
            continue;
        }
        let camera =
            match Rows::read(&folder.join(CALIBRATION)).and_then(|rows| Camera::parse(&rows)) {
                Ok(camera) => camera,
                Err(problem) => {
                    listing.problems.push(problem);
                    continue;
                }
            };
        let items = frames.par_iter().map(|(frame, pose)| {
            let (origin, point) = camera.head_centre(&Rows::read(pose)?)?;
            let annotation = Annotation::Points(vec![Some(point)]);
            Ok(Item {
                path: frame.to_path_buf(),
                name: name_below(root, frame),
                annotation,
                origin,
            })
        });
        for item in items.collect::<Vec<_>>() {
            match item {
                Ok(item) => listing.items.push(item),
                Err(problem) => listing.problems.push(problem),
            }
        }
    }
    let is_held_out = |item: &Item| Path::new(&item.name).starts_with(HELD_OUT);
    let has_others = !listing.items.iter().all(is_held_out);
    let side = |item| (has_others && is_held_out(item)).then_some(Side::Valid);
    listing.sides = listing.items.iter().map(side).collect();
    listing.group = Some(FOLDER);
    Ok(listing)
}

fn folders(root: &Path) -> Result<Vec<PathBuf>> {
    Ok([vec![root.to_owned()], Contents::of(root)?.folders].concat())
}

/// `None` for an image that is no frame, such as a depth map.
fn pose_file(frame: &Path) -> Option<PathBuf> {
    let stem = frame.file_stem()?.to_str()?.strip_suffix("_rgb")?;
    Some(frame.with_file_name(format!("{stem}{POSE_SUFFIX}")))
}

/// A file of numbers in rows, among blank lines.
struct Rows {
    file: Origin,
    text: String,
}

impl Rows {
    fn read(path: &Path) -> Result<Self, Problem> {
        let file = Origin::file(path);
        match read_text(path) {
            Ok(text) => Ok(Self { file, text }),
            Err(error) => Err(ProblemKind::BadRow.error(&file, error.root_cause())),
        }
    }

    /// Row `index`, which holds `what` as three finite numbers.
    fn triple(&self, index: usize, what: &str) -> Result<(Origin, [f64; 3]), Problem> {
        let mut rows = (1..).zip(self.text.lines()).filter(|(_, row)| !row.trim().is_empty());
        let Some((line, row)) = rows.nth(index) else {
            return Err(ProblemKind::BadRow
                .error(&self.file, format!("the file ends before {what}; it may be cut short")));
        };
        let origin = self.file.at(line);
        let numbers = row
            .split_whitespace()
            .map(|word| word.parse().ok().filter(|number: &f64| number.is_finite()));
        match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[a, b, c]) => Ok((origin, [a, b, c])),
            _ => {
                Err(ProblemKind::BadRow.error(&origin, format!("expected {what} as three numbers")))
            }
        }
    }
}

/// The colour camera's intrinsics, per axis, in pixels.
struct Camera {
    focal: [f64; 2],
    centre: [f64; 2],
}

impl Camera {
    fn parse(calibration: &Rows) -> Result<Self, Problem> {
        let (origin, [fx, _, cx]) = calibration.triple(0, "the intrinsics `fx 0 cx`")?;
        let (_, [_, fy, cy]) = calibration.triple(1, "the intrinsics `0 fy cy`")?;
        if fx <= 0.0 || fy <= 0.0 {
            return Err(ProblemKind::BadRow.error(&origin, "the focal lengths must be positive"));
        }
        Ok(Self { focal: [fx, fy], centre: [cx, cy] })
    }

    /// As in the book, the small offset between the depth and colour cameras is left out.
    fn head_centre(&self, pose: &Rows) -> Result<(Origin, [f32; 2]), Problem> {
        let (origin, position) = pose.triple(3, "the head's centre `X Y Z`")?;
        let depth = position[2];
        if depth <= 0.0 {
            let cause = format!(
                "the head's depth is {depth}, so the tracker probably lost it; remove this frame"
            );
            return Err(ProblemKind::BadRow.error(&origin, cause));
        }
        Ok((
            origin,
            [0, 1]
                .map(|axis| (self.focal[axis] * position[axis] / depth + self.centre[axis]) as f32),
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::tests::seeded;

    fn rows(text: &str) -> Rows {
        Rows { file: Origin::file(Path::new("file")), text: text.into() }
    }

    #[test]
    fn the_head_centre_is_projected_by_the_intrinsics() {
        let camera =
            Camera::parse(&rows("517.679 0 320 \r\n0 517.679 240.5 \r\n0 0 1\r\n")).unwrap();
        let pose = rows("1 0 0\n0 1 0\n0 0 1\n\n43.4019 -30.7038 906.864 \n\n");
        let (origin, [x, y]) = camera.head_centre(&pose).unwrap();
        assert!((x - 344.776).abs() < 1e-3 && (y - 222.973).abs() < 1e-3, "{x} {y}");
        assert_eq!(origin.line, Some(5));
    }

    const ROWS: &str =
        "((-?[0-9]{1,3}(\\.[0-9])? |1e308 |1e-320 |0 ){3}\r?\n|nan inf\n|\n|\\PC{0,4}){0,9}";

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_calibration_and_pose_give_a_point_or_a_problem(calibration in ROWS, pose in ROWS) {
            match Camera::parse(&rows(&calibration)).and_then(|camera| camera.head_centre(&rows(&pose))) {
                Ok((_, point)) => prop_assert!(!point.iter().any(|value| value.is_nan())),
                Err(problem) => prop_assert_eq!(problem.kind, ProblemKind::BadRow),
            }
        }
    }
}
