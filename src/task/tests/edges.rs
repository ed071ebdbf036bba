//! Awkward data, wrong settings, and what predictions look like.

use serde_json::json;

use super::*;
use crate::data::TaskKind::{self, *};

fn labelled(images: &[&str]) -> Images {
    let labels =
        |cell: &&str| Annotation::Labels(cell.split_whitespace().map(String::from).collect());
    Images::new(images.iter().map(labels))
}

fn valued(values: &[f64]) -> Images {
    Images::new(values.iter().map(|&value| Annotation::Values(vec![value])))
}

fn pointed(points: &[Option<[f32; 2]>]) -> Images {
    Images::new(points.iter().map(|&point| Annotation::Points(vec![point])))
}

fn fit(kind: TaskKind, config: &str, training: &Images) -> Result<TaskSpec> {
    let training: Vec<_> = training.annotations.iter().collect();
    TaskSpec::from_annotations(&toml::from_str(config)?, kind, &["price".to_owned()], &training)
}

fn cats_and_dogs(kind: TaskKind) -> TaskSpec {
    fit(kind, "", &labelled(&["dog", "cat"])).unwrap()
}

fn predict(spec: &TaskSpec, outputs: &[f32]) -> Prediction {
    spec.build().unwrap().predict(outputs, &Images::new([]).view)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = format!("{:#}", result.err().expect("it was accepted"));
    assert!(message.contains(cause), "{message}");
}

#[test]
fn bce_is_finite_for_any_logit_and_smooth_at_zero() {
    let spec = cats_and_dogs(MultiLabel);
    for logit in [0.0, -0.0, 1e-30, 17.5, -17.5, 89.0, -104.0, 1e30, f32::MAX, f32::MIN] {
        let (loss, gradient) = labelled(&["cat"]).loss_and_gradient(&spec, &[logit; 2]);
        let x = f64::from(logit).abs();
        let p = loss::sigmoid(logit);
        assert_close("loss", loss, x / 2.0 + (-x).exp().ln_1p());
        assert_close("present", gradient[0], (p - 1.0) / 2.0);
        assert_close("absent", gradient[1], p / 2.0);
    }
}

#[test]
fn labels_are_sorted_by_code_point() {
    let task = fit(MultiLabel, "", &labelled(&["猫 b", "", "B 007 b"])).unwrap().build().unwrap();
    assert_eq!(task.csv_header(), ["labels", "p(007)", "p(B)", "p(b)", "p(猫)", "confidence"]);
}

#[test]
fn labels_missing_on_either_side_are_left_out_and_named() {
    let images = labelled(&["bird dog", ""]);
    let scores = images.score(&cats_and_dogs(MultiLabel), &[-3.0, 3.0, -3.0, -3.0]).unwrap();
    assert_eq!(scores.metrics.get("map"), Some(1.0));
    assert_eq!(scores.metrics.get("accuracy_multi"), Some(1.0));
    assert!(scores.notes[0].contains("mAP") && scores.notes[0].contains("cat"));
    assert!(scores.notes[1].contains("bird"));
}

#[test]
fn a_class_that_only_validation_has_counts_as_wrong() {
    let spec = cats_and_dogs(SingleLabel);
    let scores = labelled(&["bird", "cat"]).score(&spec, &[0.0; 4]).unwrap();
    assert_eq!(scores.metrics.get("accuracy"), Some(0.5));
    assert_close("loss", scores.metrics.get("valid_loss").unwrap(), 2_f64.ln());
    assert_eq!(scores.losses[0], None);
    assert_eq!(scores.confusion.unwrap().mistakes(), [("bird", "cat", 1)]);
    assert!(scores.notes[0].contains("bird"));
    assert_refused(
        labelled(&["bird"]).score(&spec, &[0.0; 2]),
        "no validation image is of a class",
    );
}

#[test]
fn one_validation_image_gives_finite_metrics() {
    let point = pointed(&[Some([1.0, 2.0])]);
    for (spec, images) in [
        (cats_and_dogs(MultiLabel), labelled(&[""])),
        (cats_and_dogs(SingleLabel), labelled(&["dog"])),
        (fit(Points, "", &point).unwrap(), point),
        (fit(Values, "", &valued(&[0.1; 3])).unwrap(), valued(&[0.3])),
    ] {
        let scores = images.score(&spec, &vec![0.5; spec.build().unwrap().outputs()]).unwrap();
        for (name, value) in scores.metrics.iter().chain(scores.baseline.metrics.iter()) {
            assert!(value.abs() < 1e3, "{name} is {value}");
        }
    }
}

#[test]
fn huge_values_are_learned_at_unit_scale() {
    let images = valued(&[300_000.0, 500_000.0]);
    let spec = fit(Values, "", &images).unwrap();
    let scores = images.score(&spec, &[0.0, 0.0]).unwrap();
    assert_eq!(scores.metrics, Metrics::new([("valid_loss", 1.0), ("rmse", 1e5), ("r2", 0.0)]));
    assert_eq!(json!(predict(&spec, &[5.0])), json!({"values": {"price": 450_000.0}}));
}

#[test]
fn a_range_for_values_is_in_their_own_units() {
    let images = valued(&[2.0, 7.0]);
    let spec = fit(Values, "y_range = [0, 10]", &images).unwrap();
    assert_eq!([-1e3, 0.0, 1e3].map(|x| predict(&spec, &[x]).caption()), ["0", "5", "10"]);
    assert_refused(fit(Values, "y_range = [0, 5]", &images), "holds 7");
}

#[test]
fn a_batch_of_masked_points_teaches_nothing() {
    let images = pointed(&[None, None]);
    let spec = fit(Points, "", &images).unwrap();
    assert_eq!(images.loss_and_gradient(&spec, &[1.0; 4]), (0.0, vec![0.0; 4]));
    assert_refused(images.score(&spec, &[1.0; 4]), "blank");
}

#[test]
fn points_are_predicted_in_the_files_pixels() {
    for (config, bottom) in [("y_range = [-1, 1]", 1e3), ("", 1.0)] {
        let spec = fit(Points, config, &pointed(&[None])).unwrap();
        let prediction = predict(&spec, &[0.0, bottom]);
        assert_eq!(json!(prediction), json!({"points": [[320.0, 480.0]], "names": ["price"]}));
        assert_eq!(prediction.cells(), ["320.00", "480.00"]);
    }
}

#[test]
fn prediction_uses_the_stored_threshold_strictly() {
    let spec = cats_and_dogs(MultiLabel);
    assert_eq!(
        json!(predict(&spec, &[0.0, 1e3])),
        json!({"labels": ["dog"], "probabilities": {"cat": 0.5, "dog": 1.0}})
    );
    let lower = spec.with_threshold("0.2".parse().unwrap()).unwrap();
    assert_eq!(
        predict(&lower, &[0.0, 1e3]).cells(),
        ["cat;dog", "0.500000", "1.000000", "0.500000"]
    );
}

#[test]
fn each_label_is_predicted_at_its_own_threshold_until_one_is_given() {
    let spec = |own: &[f64]| {
        let tuning = json!({"metric": "f1", "images": "", "per_label": own});
        let task = json!({"labels": ["cat", "dog"], "threshold": 0.5, "tuning": tuning});
        serde_json::from_value::<TaskSpec>(json!({"multi-label": task})).unwrap()
    };
    let tuned = spec(&[0.1, 0.9]);
    assert_eq!(predict(&tuned, &[-1.0, 1.0]).caption(), "cat");
    let overridden = tuned.with_threshold(Threshold::default()).unwrap();
    assert_eq!(predict(&overridden, &[-1.0, 1.0]).caption(), "dog");
    assert_refused(spec(&[0.1]).build(), "do not match");
}

#[test]
fn tta_averages_probabilities() {
    let blend = |spec: TaskSpec, plain: &[f32], augmented: &[f32]| {
        spec.build().unwrap().blend(plain, &vec![augmented.to_vec(); 4])
    };
    let odds = 3_f32.ln();
    let logits = blend(cats_and_dogs(MultiLabel), &[odds, 40.0], &[-odds, 40.0]).unwrap();
    assert_close("multi-label", loss::sigmoid(logits[0]), 0.375);
    assert_close("a sure label", logits[1], 40.0);

    let logits = blend(cats_and_dogs(SingleLabel), &[odds, 0.0], &[5.0, 5.0 + odds]).unwrap();
    assert_close("single-label", loss::softmax(&logits)[0], 0.375);

    let values = fit(Values, "", &valued(&[1.0, 2.0])).unwrap();
    assert_eq!(blend(values, &[4.0], &[8.0]).unwrap(), [7.0]);

    let points = fit(Points, "", &pointed(&[None])).unwrap();
    assert_refused(points.build().unwrap().check_tta(), "--tta");
    assert_refused(blend(points, &[0.0; 2], &[0.0; 2]), "--tta");
}

#[test]
fn settings_must_fit_the_task() {
    let images = labelled(&["cat", "dog"]);
    for (kind, config, cause) in [
        (MultiLabel, "loss = 'cross-entropy'", "trains with \"bce\""),
        (SingleLabel, "loss = 'mse'", "trains with \"cross-entropy\""),
        (SingleLabel, "threshold = 0.2", "task.threshold"),
        (MultiLabel, "label_smoothing = 0.1", "task.label_smoothing"),
        (MultiLabel, "y_range = [0, 1]", "task.y_range"),
        (MultiLabel, "threshold = 20", "from 0 to 1"),
        (MultiLabel, "threshold = nan", "from 0 to 1"),
        (SingleLabel, "label_smoothing = 1", "less than 1"),
        (Points, "y_range = [1, -1]", "low < high"),
        (Points, "y_range = [-1, 0, 1]", "low < high"),
        (Points, "y_range = [0, 640]", "not in pixels"),
    ] {
        assert_refused(fit(kind, config, &images), cause);
    }
    assert_refused(fit(SingleLabel, "", &labelled(&["cat", "cat"])), "nothing to tell apart");
    assert_refused(cats_and_dogs(SingleLabel).with_threshold(Threshold::default()), "multi-label");
}

#[test]
fn a_resolved_config_reads_back() {
    let config: TaskConfig = toml::from_str("loss = 'mse'\ny_range = [-1, 1]").unwrap();
    assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config));
}

#[test]
fn a_foreign_spec_is_checked() {
    let build = |json| serde_json::from_value::<TaskSpec>(json)?.build();
    let labels = |labels: &[&str]| json!({"multi-label": {"labels": labels, "threshold": 0.5}});
    assert_refused(build(labels(&[])), "nothing to predict");
    assert_refused(build(labels(&["a", "a"])), "twice");
    assert_refused(build(json!({"points": {"count": u64::MAX, "y_range": [-1, 1]}})), "u16");
    let column = json!({"name": "a", "centre": 0, "scale": 0});
    assert_refused(build(json!({"values": {"columns": [column], "bounded": false}})), "scaled");
}

#[test]
fn scoring_refuses_what_does_not_belong_to_the_model() {
    let spec = cats_and_dogs(MultiLabel);
    assert_refused(labelled(&["cat"]).score(&spec, &[0.0; 3]), "3 outputs");
    assert_refused(labelled(&["cat"]).score(&spec, &[0.0, f32::NAN]), "not finite");
    assert_refused(labelled(&[]).score(&spec, &[]), "no validation image");
    assert_refused(valued(&[1.0]).score(&spec, &[0.0; 2]), "predicts labels");
}

#[test]
fn unknown_labels_count_in_no_loss_score_or_threshold() {
    let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let labels = names(&["a"]);
    let spec = TaskSpec::MultiLabel {
        labels,
        threshold: Default::default(),
        tuning: None,
        needs: Vec::new(),
    };
    let known = (0..30).map(|image| {
        let labels = if image % 3 == 0 { names(&["a"]) } else { Vec::new() };
        (Annotation::Labels(labels), (image * 7 % 11) as f32 / 2.0 - (image % 3) as f32 - 1.0)
    });
    let unknown = [9.0, -9.0, 0.3].map(|logit| (Annotation::of_labels([], names(&["a"])), logit));
    let figures = |images: Vec<(Annotation, f32)>| {
        let (annotations, outputs): (Vec<_>, Vec<_>) = images.into_iter().unzip();
        let prior = spec.build().unwrap().prior(&annotations.iter().collect::<Vec<_>>());
        let images = Images::new(annotations);
        let evidence = images.evidence(&outputs);
        let scores = evidence.assess(&spec).unwrap();
        let sweep = Sweep::new(&spec, &evidence, SweepMetric::F1, true).unwrap();
        let review = Review::of(&spec, &outputs, &evidence.samples).unwrap().unwrap();
        let metrics: Vec<_> = scores.metrics.iter().map(|(_, value)| value).collect();
        let accuracy = scores.intervals.get("accuracy_multi");
        (prior, metrics, accuracy, sweep.curve, review.curves, review.by_threshold)
    };
    assert_eq!(figures(known.clone().chain(unknown).collect()), figures(known.collect()));
}
