//! How far a back end's results are from the reference's, and how far they may be.

use std::fmt;

use anyhow::{Result, ensure};
use candle_core::Tensor;

/// Named results, in a fixed order.
pub type Results = Vec<(String, Tensor)>;

/// The relative errors that are allowed.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub values: f64,
    /// This one holds for each result that has "gradient" in its name. A ReLU or a maximum that
    /// rounding flips hardly moves a value, but it switches a whole term of a gradient.
    pub gradients: f64,
}

/// How far one tensor is from the reference's.
#[derive(Debug)]
pub struct Difference {
    pub tensor: String,
    /// The norm of the difference over that of the reference. A NaN makes it infinite.
    pub error: f64,
    pub tolerance: f64,
}

impl Tolerance {
    pub const fn all(tolerance: f64) -> Self {
        Self { values: tolerance, gradients: tolerance }
    }

    pub fn compare(self, found: &Results, expected: &Results) -> Result<Vec<Difference>> {
        ensure!(!found.is_empty() && found.len() == expected.len(), "a result is missing");
        let norm = |tensor: &Tensor| anyhow::Ok(f64::from(tensor.norm()?.to_scalar::<f32>()?));
        let differences = found.iter().zip(expected).map(|((name, found), (_, expected))| {
            let difference = (found.to_device(expected.device())? - expected)?;
            let error = norm(&difference)? / (norm(expected)? + 1e-12);
            Ok(Difference {
                tensor: name.clone(),
                error: if error.is_nan() { f64::INFINITY } else { error },
                tolerance: if name.contains("gradient") { self.gradients } else { self.values },
            })
        });
        differences.collect()
    }

    /// Prints every error as well, so that `--nocapture` shows how much room a tolerance leaves.
    #[cfg(test)]
    #[track_caller]
    pub fn assert(self, found: &Results, expected: &Results, case: impl fmt::Display) {
        let differences = self.compare(found, expected).unwrap();
        differences.iter().for_each(|difference| println!("{case}: {difference}"));
        let worst = worst(differences);
        assert!(worst.passes(), "{case}: {worst}");
    }
}

/// The difference that takes the largest share of its tolerance. There must be at least one.
pub fn worst(differences: Vec<Difference>) -> Difference {
    let share = |it: &Difference| it.error / it.tolerance.max(f64::MIN_POSITIVE);
    let worst = differences.into_iter().max_by(|a, b| share(a).total_cmp(&share(b)));
    worst.expect("a comparison has results")
}

impl Difference {
    pub fn passes(&self) -> bool {
        self.error <= self.tolerance
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "error {:.1e} of {:.1e} allowed ({})", self.error, self.tolerance, self.tensor)
    }
}
