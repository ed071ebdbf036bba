mod coverage;
mod edges;
mod needs;
mod parity;
mod tuning;
mod verdicts;

use candle_core::{Device, Var};

use super::*;
use crate::data::Size;

/// Annotations of 640x480 images that the network sees whole.
struct Images {
    annotations: Vec<Annotation>,
    view: View,
}

impl Images {
    fn new(annotations: impl IntoIterator<Item = Annotation>) -> Self {
        Self {
            annotations: annotations.into_iter().collect(),
            view: View::whole(Size { height: 480, width: 640 }),
        }
    }

    fn samples(&self) -> Vec<Sample<'_>> {
        let view = &self.view;
        self.annotations.iter().map(|annotation| Sample { annotation, view }).collect()
    }

    /// Every image is independent of the others.
    fn evidence<'a>(&'a self, outputs: &'a [f32]) -> Evidence<'a> {
        let groups = Groups::new(0..self.annotations.len());
        Evidence {
            outputs,
            samples: self.samples(),
            groups,
            is_seen: vec![false; self.annotations.len()],
            id: "these".into(),
        }
    }

    fn score(&self, spec: &TaskSpec, outputs: &[f32]) -> Result<Scores> {
        spec.build()?.score(outputs, &self.samples())
    }

    fn loss_and_gradient(&self, spec: &TaskSpec, outputs: &[f32]) -> (f32, Vec<f32>) {
        let task = spec.build().unwrap();
        let shape = (self.annotations.len(), task.outputs());
        let outputs = Var::from_slice(outputs, shape, &Device::Cpu).unwrap();
        let targets = task.targets(&self.samples()).unwrap();
        let loss = task.loss(&outputs, &targets.cells).unwrap();
        let gradient = loss.backward().unwrap().remove(&outputs).unwrap();
        (loss.to_scalar().unwrap(), gradient.flatten_all().unwrap().to_vec1().unwrap())
    }
}

/// A NaN fails too.
#[track_caller]
fn assert_close(what: &str, actual: impl Into<f64>, expected: f64) {
    let actual = actual.into();
    let tolerance = 1e-7 + 1e-5 * expected.abs();
    assert!((actual - expected).abs() <= tolerance, "{what}: {actual} is not {expected}");
}
