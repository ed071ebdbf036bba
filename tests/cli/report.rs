//! What `report.html` holds, and when it is written. `report_in_browser` tries it out.

use std::fs;

use image::imageops::{self, FilterType};
use onecycle::data::{Annotation, Size, View};
use onecycle::random::{Purpose, generator};
use onecycle::task::{Review, Sample, TaskSpec, threshold_at};
use rand::RngExt;
use serde_json::json;

use crate::fixtures::SMALL;
use crate::photos::{photo, png};
use crate::sandbox::Sandbox;

const TRAIN: &str = "train --config colours.toml --set train.epochs=0 --out run";
const REPORT: &str = "run/report.html";

fn pictures(page: &str) -> usize {
    page.matches("data:image/jpeg").count()
}

#[test]
fn the_command_writes_the_page_that_training_did_and_follows_the_model() {
    let sandbox = Sandbox::with_colours(16);
    fs::copy(sandbox.path("data/images/000.png"), sandbox.path("data/images/001.png")).unwrap();
    sandbox.ok(TRAIN).says(&["report.html"]);
    let page = sandbox.read(REPORT);
    assert_eq!(pictures(&page), 4);
    assert!(page.contains("copies within a split (1)") && page.contains("Learning rate"));
    assert!(page.contains("&lt;b&gt;green") && !page.contains("<b>green"));

    fs::remove_file(sandbox.path(REPORT)).unwrap();
    assert_eq!(sandbox.json("report --run run"), json!({"report": REPORT}));
    assert!(sandbox.read(REPORT) == page);
    sandbox.run("report --run run --out run/model.safetensors").exits(2).says(&[".html"]);

    sandbox.ok("sweep-threshold --run run --thresh 0.3 --save");
    fs::remove_file(sandbox.path(REPORT)).unwrap();
    sandbox.ok("report --model run/model.safetensors");
    assert!(sandbox.read(REPORT).contains("0.3, as saved"));

    sandbox.write("shipped.safetensors", sandbox.model("run"));
    sandbox.fails("report --model shipped.safetensors", &["--data"]);
    sandbox.ok("report --model shipped.safetensors --data data");
    let lone = sandbox.read("shipped.report.html");
    assert!(pictures(&lone) == 4 && !lone.contains("Learning rate"));
    assert!(lone.contains("--model") && !lone.contains("--run") && !lone.contains("--from"));
    assert!(page.contains("did not train on") && !lone.contains("did not train on"));
}

#[test]
fn a_picture_that_has_changed_or_moved_is_left_out_with_the_reason() {
    let sandbox = Sandbox::with_colours(16);
    sandbox.ok(TRAIN);
    fs::copy(sandbox.path("data/images/007.png"), sandbox.path("data/images/003.png")).unwrap();
    sandbox.ok("report --run run").says(&["003.png: it has changed"]);
    assert_eq!(pictures(&sandbox.read(REPORT)), 3);

    fs::rename(sandbox.path("data"), sandbox.path("moved")).unwrap();
    sandbox.ok("report --run run").says(&["4 of the report's 4 pictures", "--data"]);
    let page = sandbox.read(REPORT);
    assert!(pictures(&page) == 0 && page.contains("Pictures are missing"));
    assert!(page.contains("007.png"));

    sandbox.ok("report --run run --data moved");
    assert_eq!(pictures(&sandbox.read("run/report-moved.html")), 4);
}

#[test]
fn a_report_that_cannot_be_written_does_not_cost_the_model() {
    let sandbox = Sandbox::with_colours(12);
    sandbox.ok(TRAIN);
    let model = sandbox.model("run");
    fs::remove_file(sandbox.path("run/model.safetensors")).unwrap();
    fs::remove_file(sandbox.path(REPORT)).unwrap();
    fs::create_dir(sandbox.path(REPORT)).unwrap();
    sandbox.ok("train --resume run").says(&["warning: there is no report", "onecycle report"]);
    assert!(sandbox.model("run") == model);
    sandbox.fails("report --run run", &["cannot write"]);
}

#[test]
fn a_lone_point_and_a_lone_value_have_a_weakest_spot_with_pictures() {
    for sandbox in [Sandbox::with_corners(16), Sandbox::with_prices(16)] {
        sandbox.ok(&format!("train --data data {SMALL} --epochs 1 --out run"));
        let page = sandbox.read(REPORT);
        assert!(page.contains("Its weakest spot") && page.contains("data-keys=\"a"));
        assert_eq!(page.matches("Enlarge the heat map").count(), 4);
    }
}

#[test]
fn a_report_of_a_thousand_classes_keeps_its_size_and_a_picture_behind_every_link() {
    let sandbox = Sandbox::quick();
    // Grain makes a JPEG several times as large as a photo's. Whole, these would take 15 MB.
    let grainy = |index: usize| {
        let mut random = generator(3, Purpose::Demo, [index as u64, 0]);
        let mut picture = imageops::resize(&photo(index), 160, 120, FilterType::Nearest);
        picture.iter_mut().for_each(|level| *level = *level / 2 + random.random_range(0..128));
        picture
    };
    let row = |index: usize| {
        let is_valid = index >= 1000;
        let picture = if is_valid { grainy(index) } else { photo(index) };
        (format!("{index}.png"), png(&picture), format!("species_{},{is_valid}", index % 1000))
    };
    sandbox.lay_out("data", "label,is_valid", (0..2000).map(row));
    sandbox.train_quickly("--set train.batch_size=64 --out run");

    let page = sandbox.read(REPORT);
    assert!((5_000_000..=10_000_000).contains(&page.len()), "{}", page.len());
    assert!(pictures(&page) > 900, "{}", pictures(&page));
    let subsets: Vec<_> = page.split("data-title=").skip(1).collect();
    assert!(subsets.len() > 1000);
    assert!(subsets.iter().all(|subset| subset.contains("data-keys=\"a")));
}

/// Sixty images that take turns at the labels "0", "1" and "2". The data has the wrong one for
/// image 30, which shows "0".
fn mislabelled() -> Vec<Annotation> {
    let label = |image: usize| if image == 30 { 1 } else { image % 3 };
    (0..60).map(|image| Annotation::Labels(vec![label(image).to_string()])).collect()
}

/// From a model whose logit for the label that an image shows is `skill` above the others'.
fn logits(skill: f32) -> Vec<f32> {
    let logit = |cell: usize| {
        let noise = if cell / 3 == 30 { -1.0 } else { (cell as f32).sin() };
        noise + skill * if cell / 3 % 3 == cell % 3 { 0.5 } else { -0.5 }
    };
    (0..180).map(logit).collect()
}

fn spec(task: serde_json::Value) -> TaskSpec {
    serde_json::from_value(task).unwrap()
}

#[test]
fn a_wrong_label_is_doubted_but_only_by_a_model_that_has_learnt() {
    let annotations = mislabelled();
    let view = &View::whole(Size::square(8));
    let samples: Vec<_> =
        annotations.iter().map(|annotation| Sample { annotation, view }).collect();
    let labels = ["0", "1", "2"];
    let multi = spec(json!({"multi-label": {"labels": labels, "threshold": 0.5}}));
    let single = spec(json!({"single-label": {"labels": labels, "label_smoothing": 0.0}}));
    let suspects = |spec, skill| {
        let review = Review::of(spec, &logits(skill), &samples).unwrap().unwrap();
        review.suspects.iter().map(|one| (one.image, one.label, one.is_given)).collect::<Vec<_>>()
    };
    assert_eq!(suspects(&multi, 12.0), [(30, 1, true), (30, 0, false)]);
    assert_eq!(suspects(&single, 12.0), [(30, 0, false)]);
    assert_eq!([suspects(&multi, 0.0), suspects(&single, 0.0)], [[], []]);
}

#[test]
fn the_sliders_counts_are_those_of_scoring_at_each_threshold() {
    let annotations = mislabelled();
    let view = &View::whole(Size::square(8));
    let samples: Vec<_> =
        annotations.iter().map(|annotation| Sample { annotation, view }).collect();
    let multi = spec(json!({"multi-label": {"labels": ["0", "1", "2"], "threshold": 0.5}}));
    let mut outputs = logits(1.5);
    // Probabilities of exactly 0, ½ and 1.
    outputs[..3].copy_from_slice(&[-1e3, 0.0, 1e3]);
    let review = Review::of(&multi, &outputs, &samples).unwrap().unwrap();
    assert_eq!(review.by_threshold.len(), 101);
    for (step, counts) in review.by_threshold.iter().enumerate() {
        let typed = format!("{:.2}", threshold_at(step)).parse().unwrap();
        let task = multi.with_threshold(typed).unwrap().build().unwrap();
        let scored = task.score(&outputs, &samples).unwrap().breakdown;
        assert_eq!(*counts, scored.iter().map(|label| label.counts).collect::<Vec<_>>(), "{step}");
    }
}
