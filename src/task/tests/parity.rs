//! Against PyTorch and scikit-learn, through the figures that `tests/fixtures/tasks.py` wrote.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, from_value};

use super::*;
use crate::data::TaskKind;

#[derive(Deserialize)]
struct Case {
    spec: TaskSpec,
    annotations: Vec<Value>,
    outputs: Vec<f32>,
    gradient: Vec<f64>,
    metrics: Metrics,
    baseline: Metrics,
    #[serde(default)]
    breakdown: Vec<Metrics>,
    #[serde(default)]
    confusion: Vec<Vec<usize>>,
    #[serde(default)]
    sweep: BTreeMap<String, Vec<f64>>,
}

impl Case {
    fn images(&self) -> Images {
        Images::new(self.annotations.iter().cloned().map(|json| match self.spec.kind() {
            TaskKind::MultiLabel | TaskKind::SingleLabel => {
                Annotation::Labels(from_value(json).unwrap())
            }
            TaskKind::Points => Annotation::Points(from_value(json).unwrap()),
            TaskKind::Values => Annotation::Values(from_value(json).unwrap()),
        }))
    }

    fn scores(&self) -> Scores {
        self.images().score(&self.spec, &self.outputs).unwrap()
    }
}

fn cases() -> BTreeMap<String, Case> {
    serde_json::from_str(include_str!("../../../tests/fixtures/tasks.json")).unwrap()
}

#[track_caller]
fn assert_metrics(case: &str, actual: &Metrics, expected: &Metrics) {
    let names =
        |metrics: &Metrics| metrics.iter().map(|figure| figure.0.to_owned()).collect::<Vec<_>>();
    assert_eq!(names(actual), names(expected), "{case}");
    for ((name, actual), (_, expected)) in actual.iter().zip(expected.iter()) {
        assert_close(&format!("{case} {name}"), actual, expected);
    }
}

#[test]
fn losses_and_gradients_match_pytorch() {
    for (name, case) in cases() {
        let (loss, gradient) = case.images().loss_and_gradient(&case.spec, &case.outputs);
        assert_close(&name, loss, case.metrics.get("valid_loss").unwrap());
        assert_eq!(gradient.len(), case.gradient.len());
        for (actual, expected) in gradient.into_iter().zip(case.gradient) {
            assert_close(&name, actual, expected);
        }
    }
}

#[test]
fn metrics_match_scikit_learn() {
    for (name, case) in cases() {
        let scores = case.scores();
        assert_metrics(&name, &scores.metrics, &case.metrics);
        assert_metrics(&name, &scores.baseline.metrics, &case.baseline);
        assert_eq!(scores.breakdown.len(), case.breakdown.len());
        for (row, expected) in scores.breakdown.iter().zip(&case.breakdown) {
            let figures = row.metrics.iter().chain([("support", row.support as f64)]);
            assert_metrics(&name, &Metrics::new(figures), expected);
        }
    }
}

#[test]
fn the_confusion_matrix_matches_scikit_learn() {
    let case = &cases()["single-label"];
    let confusion = case.scores().confusion.unwrap();
    let classes = confusion.classes();
    let row = |actual| classes.iter().map(|predicted| confusion.count(actual, predicted)).collect();
    assert_eq!(classes.iter().copied().map(row).collect::<Vec<Vec<_>>>(), case.confusion);
}

#[test]
fn the_sweep_matches_scikit_learn_and_takes_the_first_maximum() {
    let case = &cases()["multi-label"];
    for (name, metric) in [("accuracy", SweepMetric::Accuracy), ("f1", SweepMetric::F1)] {
        let expected = &case.sweep[name];
        let images = case.images();
        let sweep = Sweep::new(&case.spec, &images.evidence(&case.outputs), metric, false).unwrap();
        assert_eq!(sweep.curve.len(), 29);
        for (i, point) in sweep.curve.iter().enumerate() {
            assert_close("threshold", point.threshold, 0.05 + i as f64 * 0.9 / 28.0);
            assert_close("score", point.score, expected[i]);
        }
        let best = expected.iter().copied().fold(0.0, f64::max);
        let first = expected.iter().position(|&score| score == best).unwrap();
        assert_eq!(sweep.best, sweep.curve[first]);
    }
}
