//! Balanced accuracy, verdicts and paired comparisons, on outputs whose scores are known.

use super::*;

fn spec() -> TaskSpec {
    let labels = ["common", "rare"].map(String::from).to_vec();
    TaskSpec::SingleLabel { labels, label_smoothing: Smoothing::default(), need: None }
}

/// The first tenth of the images is rare.
fn images(count: usize) -> Images {
    let class = |image| if image < count / 10 { "rare" } else { "common" };
    Images::new((0..count).map(|image| Annotation::Labels(vec![class(image).into()])))
}

fn outputs(count: usize, is_right: impl Fn(usize) -> bool) -> Vec<f32> {
    let logits =
        |image| if (image < count / 10) == is_right(image) { [0.0, 1.0] } else { [1.0, 0.0] };
    (0..count).flat_map(logits).collect()
}

fn assess(count: usize, is_right: impl Fn(usize) -> bool) -> Scores {
    images(count).evidence(&outputs(count, is_right)).assess(&spec()).unwrap()
}

#[test]
fn balanced_accuracy_weighs_the_classes_alike() {
    let scores = assess(100, |image| image >= 6);
    assert_close("accuracy", scores.metrics.get("accuracy").unwrap(), 0.94);
    assert_close("balanced", scores.metrics.get("balanced_accuracy").unwrap(), 0.7);
    assert_eq!(scores.baseline.metrics.get("balanced_accuracy"), Some(0.5));
}

#[test]
fn independent_images_get_wilsons_interval() {
    // Newcombe's example of 1998, with the correction for continuity.
    let [low, high] = assess(263, |image| image < 81).intervals.get("accuracy").unwrap();
    assert!((low - 0.2535).abs() < 1e-4 && (high - 0.3682).abs() < 1e-4, "{low} {high}");
}

#[test]
fn each_verdict_has_its_own_cause() {
    let verdicts = |count, wrong| assess(count, |image| image >= wrong).verdicts.join("\n");
    assert_eq!(verdicts(200, 2), "");
    assert!(verdicts(200, 17).ends_with("its lead is within chance"));
    assert!(
        verdicts(200, 20).contains("is no better")
            && verdicts(200, 20).ends_with("never finds \"rare\"")
    );
    assert!(verdicts(20, 0).contains("too few"));
}

#[test]
fn pairing_sees_a_lead_that_the_two_intervals_hide() {
    let images = images(400);
    let task = spec().build().unwrap();
    let lead = |ours: &dyn Fn(usize) -> bool, theirs: &dyn Fn(usize) -> bool| {
        let outputs = [outputs(400, ours), outputs(400, theirs)];
        let runs = outputs.each_ref().map(|outputs| ScoredRun {
            task: &*task,
            evidence: images.evidence(outputs),
            digests: (0..400).collect(),
        });
        Lead::of(&runs[..1], &runs[1..], "accuracy").unwrap()
    };
    // Both leads are 16 images. In the second, the models also disagree on 184 others.
    let same_mistakes = lead(&|image| image >= 92, &|image| image >= 108);
    let other_mistakes = lead(&|image| image >= 92, &|image| image < 292);
    assert_close("lead", same_mistakes.amount, 0.04);
    assert_close("lead", other_mistakes.amount, 0.04);
    assert!(same_mistakes.is_clear && !other_mistakes.is_clear);
}
