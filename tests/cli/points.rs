//! Points with names and confidences, from the default recipe.

use std::fmt::Write;

use image::{Rgb, RgbImage};
use onecycle::random::{Purpose, generator};
use rand::RngExt;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, number};

const SIZE: [u32; 2] = [200, 150];
const NAMES: [&str; 3] = ["Nose tip", "left_ear", "right_ear"];

/// Noise, with a disc of its own colour on each point.
fn arena(sandbox: &Sandbox, path: &str, seed: u64, points: &[[f32; 2]]) {
    let mut noise = generator(seed, Purpose::Demo, [1, 0]);
    let image = RgbImage::from_fn(SIZE[0], SIZE[1], |x, y| {
        let covers = |&[a, b]: &[f32; 2]| (x as f32 + 0.5 - a).hypot(y as f32 + 0.5 - b) < 6.0;
        let colour = match points.iter().position(covers) {
            Some(0) => [200, 0, 0],
            Some(1) => [0, 0, 200],
            Some(_) => [0, 200, 0],
            None => [60; 3],
        };
        Rgb(colour.map(|level: u8| level + noise.random_range(0..40)))
    });
    std::fs::create_dir_all(sandbox.path(path).parent().unwrap()).unwrap();
    image.save(sandbox.path(path)).unwrap();
}

/// An animal that lies anywhere and faces any way.
fn animals(count: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    let header = NAMES.map(|name| format!("{name}_x,{name}_y")).join(",");
    let mut table = format!("fname,{header},is_valid\n");
    for index in 0..count {
        let mut random = generator(index, Purpose::Demo, [0, 0]);
        let centre = SIZE.map(|side| random.random_range(25.0..side as f32 - 25.0));
        let heading: f32 = random.random_range(0.0..std::f32::consts::TAU);
        let points = [0.0, -2.1, 2.1].map(|angle: f32| {
            let (sin, cos) = (heading + angle).sin_cos();
            [centre[0] + 16.0 * cos, centre[1] + 16.0 * sin]
        });
        arena(&sandbox, &format!("data/{index:03}.png"), index, &points);
        let cells = points.map(|[x, y]| format!("{x},{y}")).join(",");
        writeln!(table, "{index:03}.png,{cells},{}", index % 4 == 3).unwrap();
    }
    sandbox.write("data/train.csv", table);
    sandbox
}

#[test]
fn the_recipe_fits_itself_to_the_shapes_and_the_names() {
    let recipe: toml::Table = animals(24).ok("init data").stdout.parse().unwrap();
    let recipe = json!(recipe);
    assert_eq!(recipe["images"]["size"], json!([144, 192]));
    assert_eq!(recipe["augment"]["rotate"], 180);
    assert_eq!(recipe["augment"]["flip_pairs"], json!([[1, 2]]));
    assert_eq!(recipe["model"]["head"], "heat-map");
}

#[test]
fn a_model_that_learnt_from_windows_finds_named_points_and_knows_when_they_are_absent() {
    let sandbox = animals(48);
    // The ears differ in colour, which a mirror would contradict.
    let summary = sandbox.json(
        "train --data data --out run --epochs 1 --set model.weights=none --set model.layers=1 \
         --set augment.flip=false --set images.size=[72,96] --set augment.window=0.34 \
         --set train.stages.0.min_steps=150",
    );
    assert!(number(&summary, "/metrics/pixel_error") < 2.0, "{summary}");
    assert!(number(&summary, "/metrics/confident") > 0.9, "{summary}");
    let scores = sandbox.json("validate --run run");
    assert_eq!(scores["breakdown"][1]["name"], "left_ear");
    assert!(number(&scores, "/breakdown/1/within_5px") > 0.9, "{scores}");
    assert!(sandbox.read("run/report.html").contains("Nose tip"));

    arena(&sandbox, "earless.png", 0, &[[150.0, 40.0]]);
    let answer = sandbox.json("predict --run run earless.png");
    assert_eq!(answer["names"], json!(NAMES));
    let confidences = answer["confidences"].as_array().unwrap().iter().filter_map(Value::as_f64);
    let confidences: Vec<_> = confidences.collect();
    assert!(confidences[0] > 0.5 && confidences[1].max(confidences[2]) < 0.3, "{answer}");
    let [x, y] = [0, 1].map(|axis| number(&answer, &format!("/points/0/{axis}")));
    assert!((x - 150.0).hypot(y - 40.0) < 4.0, "{answer}");

    let table = sandbox.ok("predict --run run earless.png").stdout;
    assert!(table.starts_with("path,Nose tip_x,Nose tip_y,left_ear_x,"), "{table}");
    assert!(table.contains("right_ear_y,Nose tip_confidence,left_ear_confidence,"), "{table}");
    let export = sandbox.json("export --run run --onnx model.onnx");
    assert_eq!((&export["points"], &export["labels"][5]), (&json!(NAMES), &json!("right_ear_y")));
}

#[test]
fn a_row_without_points_is_not_trained_on_and_new_points_end_the_flips() {
    let sandbox = animals(12);
    arena(&sandbox, "data/skipped.png", 99, &[[50.0, 50.0]]);
    sandbox.write("data/train.csv", sandbox.read("data/train.csv") + "skipped.png,,,,,,,false\n");
    let brief = "--set model.weights=none --set model.layers=1 --set images.size=32 --epochs 1 \
                 --set train.stages.0.min_steps=1";
    let ran = sandbox.ok(&format!("train --data data --out first {brief}"));
    ran.says(&["`skipped.png` has no point", "9 training and"]);
    let checked = sandbox.json("check data");
    assert_eq!([&checked["train"], &checked["unlabelled"]], [9, 1]);
    sandbox.write("data/train.csv", sandbox.read("data/train.csv").replace("right_ear", "tail"));
    sandbox.ok("train --from first --out second").says(&["not flipped"]);
}

#[test]
fn only_heat_maps_on_a_resnet_learn_from_windows() {
    let sandbox = animals(8);
    let train = "train --data data --set augment.window=0.5 --set";
    for setting in ["model.head=soft-argmax", "model.arch=dinov2-small"] {
        sandbox.fails(&format!("{train} {setting}"), &["augment.window", "must be 1"]);
    }
    Sandbox::with_classes(12).fails(&format!("{train} seed=1"), &["is for points"]);
}
