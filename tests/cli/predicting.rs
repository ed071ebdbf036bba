//! What `predict` and `embed` do beyond printing a row for each image.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use candle_core::Tensor;
use onecycle::run::tensor_file::{self, TensorFile};
use serde_json::{Value, json};

use crate::photos::{photo, png};
use crate::sandbox::{Ran, Sandbox, number};

/// A probe on three blocks of random weights.
pub const PROBE: &str = "train --data data --preset fast --set model.weights=none \
                         --set model.layers=1 --set images.size=28";
const RED: &str = "data/train/red/000.png";
const BLUE: &str = "data/train/blue/002.png";

impl Sandbox {
    /// With a probe in `run/`.
    fn probed(self) -> Self {
        self.ok(&format!("{PROBE} --out run"));
        self
    }

    fn rows(&self, arguments: &str) -> Vec<Value> {
        let lines = self.ok(&format!("{arguments} --json")).stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Changes what the model in `run/` says beside its weights.
    pub fn edit_card(&self, edit: impl FnOnce(&mut Value)) {
        let path = self.path("run/model.safetensors");
        let mut file = TensorFile::<Value>::open(&path, "model").unwrap();
        let weights = file.tensors().unwrap();
        edit(&mut file.description);
        tensor_file::write(&path, "model", &file.description, &weights).unwrap();
    }

    /// Makes the model in `run/` know nothing of its training images, like those of release 0.1.
    fn forget(&self) {
        self.edit_card(|card| drop(card.as_object_mut().unwrap().remove("familiar")));
    }

    fn matrix(&self, file: &str) -> Vec<Vec<f32>> {
        Tensor::read_npy(self.path(file)).unwrap().to_vec2().unwrap()
    }

    fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap()
    }
}

#[test]
fn strangers_are_marked_and_sorted_apart_if_the_model_knows_its_images() {
    let sandbox = Sandbox::with_classes(12).probed();
    sandbox.forget();
    let predict = format!("predict --run run {RED} {BLUE}");
    let row = &sandbox.rows(&predict)[0];
    assert_eq!([row.get("novelty"), row.get("unfamiliar")], [Some(&Value::Null); 2]);
    let table = sandbox.ok(&predict).stdout;
    let lines: Vec<_> = table.lines().collect();
    assert_eq!(lines[0], "path,label,p(blue),p(green),p(red),confidence,novelty,unfamiliar");
    assert!(lines[1].ends_with(",,"), "{table}");

    sandbox.ok(&format!("embed --run run {RED} --out red.npy"));
    let red = sandbox.matrix("red.npy").remove(0);
    let bytes: Vec<_> = red.iter().map(|value| (value * 500.0).round() as i8 as u8).collect();
    let examples = BASE64_STANDARD.encode(bytes);
    sandbox.edit_card(|card| {
        card["familiar"] = json!({"width": red.len(), "examples": examples, "limit": 0.05});
    });
    let rows = sandbox.rows(&format!("{predict} --sort-into sorted --min-margin 0"));
    assert!(number(&rows[0], "/novelty") < 0.01 && number(&rows[1], "/novelty") > 0.05, "{rows:?}");
    assert_eq!([&rows[0]["unfamiliar"], &rows[1]["unfamiliar"]], [false, true]);
    assert!(sandbox.ok(&predict).stdout.ends_with(",true\n"));
    assert_eq!(sandbox.list("sorted/red"), ["000.png"]);
    assert_eq!(sandbox.list("sorted/_unfamiliar"), ["002.png"]);
}

#[test]
fn sorting_loses_nothing_and_can_be_repeated_within_the_searched_folder() {
    let sandbox = Sandbox::with_classes(12).probed();
    sandbox.forget();
    let reds = [RED, "data/train/red/006.png", RED].map(|file| sandbox.bytes(file));
    for (folder, red) in ["a", "b", "c"].iter().zip(&reds) {
        sandbox.write(&format!("new/{folder}/x.png"), red);
    }
    sandbox.write("new/sorted/red/x.png", "the user's own");
    sandbox.write("elsewhere.png", sandbox.bytes(BLUE));
    #[cfg(unix)]
    std::os::unix::fs::symlink("../elsewhere.png", sandbox.path("new/y.png")).unwrap();
    #[cfg(not(unix))]
    sandbox.write("new/y.png", sandbox.bytes(BLUE));

    for _ in 0..2 {
        let rows = sandbox.rows("predict --run run new --sort-into new/sorted --min-margin 0");
        assert_eq!(rows.len(), 4);
        assert_eq!(sandbox.list("new/sorted"), ["blue", "red"]);
        assert!(sandbox.bytes("new/sorted/blue/y.png") == sandbox.bytes(BLUE));
        let names = sandbox.list("new/sorted/red");
        let mut found: Vec<_> =
            names.iter().map(|name| sandbox.bytes(&format!("new/sorted/red/{name}"))).collect();
        assert_eq!(found.pop().unwrap(), b"the user's own");
        let mut expected = reds.to_vec();
        found.sort();
        expected.sort();
        assert!(found == expected, "{names:?}");
        assert!(sandbox.bytes("new/a/x.png") == reds[0]);
    }
    sandbox.fails("predict --run run new --sort-into new", &["another folder"]);
}

#[test]
fn an_image_goes_under_each_of_its_labels_unless_one_is_in_doubt() {
    let sandbox = Sandbox::with_colours(24).probed();
    sandbox.forget();
    let rows = sandbox.rows("predict --run run data --sort-into all --min-margin 0");
    let mut expected = 0;
    for row in &rows {
        let name = &row["path"].as_str().unwrap()["data/images/".len()..];
        let labels = row["labels"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let mut folders: Vec<_> = labels.map(|label| label.replace(['<', '>'], "_")).collect();
        folders.extend(folders.is_empty().then(|| "_none".into()));
        assert!(folders.iter().all(|it| sandbox.path(format!("all/{it}/{name}")).is_file()));
        expected += folders.len();
    }
    let folders = sandbox.list("all");
    assert_eq!(folders, ["=red", "_b_green", "_none", "blue"]);
    let sorted = folders.iter().map(|it| sandbox.list(&format!("all/{it}")).len());
    assert_eq!(sorted.sum::<usize>(), expected);

    let threshold = number(&rows[0]["probabilities"]["blue"], "");
    sandbox
        .ok(&format!("predict --run run data/images/000.png --sort-into one --thresh {threshold}"));
    assert_eq!(sandbox.list("one"), ["_unsure"]);
}

#[test]
fn the_doubtful_images_are_those_between_the_classes() {
    let sandbox = Sandbox::with_classes(12).probed();
    let [red, blue] = [RED, BLUE].map(|file| image::open(sandbox.path(file)).unwrap().into_rgb8());
    let mut purple = red.clone();
    purple.iter_mut().zip(blue.iter()).for_each(|(level, other)| *level = level.midpoint(*other));
    sandbox.write("data/purple.png", png(&purple));
    let rows = sandbox.rows("predict --run run data --doubtful 2 --draw next");
    assert_eq!((rows.len(), sandbox.list("next").len()), (2, 2));
    assert_eq!(rows[0], sandbox.rows("predict --run run data/purple.png")[0]);
    assert_eq!(sandbox.rows("predict --run run data --doubtful 99").len(), 13);
    // The caption lies below the picture.
    let drawing = image::open(sandbox.path("next/purple.jpg")).unwrap().into_luma8();
    let below = drawing.enumerate_pixels().filter(|&(_, y, _)| y > drawing.width() * 40 / 48);
    assert!(below.filter(|(.., level)| level.0[0] < 100).count() > 50);
}

#[test]
fn points_are_drawn_where_they_are_predicted_and_over_nobodys_file() {
    let sandbox = Sandbox::with_points(8);
    // Under this head no point is faint.
    let model = "--set model.arch=dinov2-small --set model.head=soft-argmax";
    sandbox.ok(&format!("{PROBE} {model} --set train={{epochs=1}} --out run"));
    sandbox.write("drawn/000.jpg", "the user's own");
    let predict = "predict --run run data/images/000.png --draw drawn";
    let row = sandbox.json(predict);
    assert!(sandbox.ok(predict).stdout.starts_with("path,x,y,predicted_by,novelty,unfamiliar\n"));
    let names = sandbox.list("drawn");
    assert_eq!((names.len(), &*sandbox.read("drawn/000.jpg")), (2, "the user's own"));

    let drawing = image::open(sandbox.path("drawn").join(&names[0])).unwrap().into_rgb8();
    let zoom = f64::from(drawing.width()) / 48.0;
    let [x, y] = ["/points/0/0", "/points/0/1"].map(|axis| (number(&row, axis) * zoom) as u32);
    let mut off = drawing[(x, y)].0.into_iter().zip([255, 120, 0]).map(|(a, b)| a.abs_diff(b));
    assert!(off.all(|off| off < 40), "{:?}", drawing[(x, y)]);
    sandbox.fails("predict --run run data --sort-into sorted", &["needs labels"]);
    assert_eq!(sandbox.rows("predict --run run data --doubtful 3").len(), 3);
}

#[test]
fn each_line_of_stdin_is_answered_before_the_next_is_written() {
    let sandbox = Sandbox::with_classes(12).probed();
    let mut command = sandbox.command("predict --run run - --json");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (text, path) in [(format!("{RED}\r\n\n"), RED), (format!("absent.png\n{BLUE}\n"), BLUE)] {
        child.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
        let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
        assert_eq!(answer, sandbox.json(&format!("predict --run run {path}")));
    }
    Ran::from(child.wait_with_output().unwrap()).exits(1).says(&["absent.png", "1 of 3"]);
}

#[test]
fn the_shards_together_are_the_whole() {
    let sandbox = Sandbox::with_classes(20).probed();
    let run = |arguments: &str| {
        // Otherwise the shards would only read what the whole has kept.
        let _ = fs::remove_dir_all(sandbox.path(".cache"));
        sandbox.rows(&format!("{arguments} --run run"))
    };
    let rows = run("predict data");
    let paths = run("embed data --out all.npy");
    let matrix = sandbox.matrix("all.npy");
    assert_eq!((rows.len(), paths.len(), matrix.len()), (20, 20, 20));
    assert!(matrix.iter().all(|row| (row.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-4));
    fn share<T: Clone>(all: &[T], shard: usize) -> Vec<T> {
        all.iter().skip(shard - 1).step_by(3).cloned().collect()
    }
    for shard in 1..=3 {
        assert_eq!(run(&format!("predict data --shard {shard}/3")), share(&rows, shard));
        assert_eq!(run(&format!("embed data --shard {shard}/3 --out a.npy")), share(&paths, shard));
        assert!(sandbox.matrix("a.npy") == share(&matrix, shard));
    }
    assert!(run(&format!("embed {RED} --shard 2/2 --out a.npy")).is_empty());
    let empty = Tensor::read_npy(sandbox.path("a.npy")).unwrap();
    assert_eq!(empty.dims(), [0, matrix[0].len()]);
}

#[test]
fn a_file_that_cannot_be_embedded_has_neither_a_line_nor_a_row() {
    let sandbox = Sandbox::with_classes(12).probed();
    sandbox.write("new/a.png", "broken");
    sandbox.write("new/b.png", png(&photo(0)));
    let ran = sandbox.run("embed --run run new --out new.npy").exits(1).says(&["a.png"]);
    assert_eq!((ran.stdout.lines().count(), sandbox.matrix("new.npy").len()), (1, 1));
    sandbox.fails("embed --run run absent --out new.npy", &["absent"]);
    assert_eq!(sandbox.matrix("new.npy").len(), 1);
    sandbox.run("embed --run run --out new/a.png new/b.png").exits(2);
}

#[test]
fn folds_and_named_runs_are_averaged() {
    for (sandbox, pointer) in [
        (Sandbox::with_classes(16), "/probabilities/red"),
        (Sandbox::with_colours(16), "/probabilities/blue"),
        (Sandbox::with_prices(16), "/values/price"),
    ] {
        sandbox.ok(&format!("{PROBE} --folds 2 --out folds"));
        sandbox.write("new.png", png(&photo(0)));
        let runs = sandbox.list("folds").into_iter().filter(|name| name.contains("-fold"));
        let flags: Vec<_> = runs.map(|run| format!("--run folds/{run}")).collect();
        let predict = |flags: &str| sandbox.json(&format!("predict new.png {flags}"));
        let [first, second] = [0, 1].map(|fold| number(&predict(&flags[fold]), pointer));
        let both = predict("--run folds");
        assert_eq!(both, predict(&flags.join(" ")));
        assert_eq!(both, sandbox.json("predict folds new.png"));
        let error = (number(&both, pointer) - first.midpoint(second)).abs();
        assert!(error < 0.01 * (first - second).abs(), "{both} from {first} and {second}");

        fs::remove_dir_all(sandbox.path(&flags[1]["--run ".len()..])).unwrap();
        sandbox.fails("predict new.png --run folds", &["1 of 2 folds"]);
    }
}

#[test]
fn models_that_answer_different_questions_are_not_averaged() {
    let sandbox = Sandbox::with_classes(12).probed();
    for side in ["train", "valid"] {
        let side = sandbox.path("data").join(side);
        fs::rename(side.join("red"), side.join("rose")).unwrap();
    }
    sandbox.ok(&format!("{PROBE} --out other"));
    sandbox.fails("predict data --run run --run other", &["only the first predicts \"red\""]);
    sandbox.fails("predict data --run .", &["no folds"]);
    sandbox.write("prices.safetensors", Sandbox::with_prices(8).probed().model("run"));
    sandbox.fails("predict data --run run --model prices.safetensors", &["a values model"]);
}
