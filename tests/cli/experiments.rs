//! Grids, folds, shards and `compare`.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, number};

const TRAIN: &str = "train --config colours.toml --set model.layers=1";
const STAGES: &str =
    "--set train={batch_size=8,stages=[{probe=true,epochs=2,lr=1e-2},{epochs=1,lr=1e-3}]}";

fn rows(table: &Value) -> &[Value] {
    table["rows"].as_array().unwrap()
}

fn trained(ran: &Ran) -> usize {
    ran.stderr.lines().filter(|line| line.contains(", trained in ")).count()
}

#[test]
fn a_grid_of_folds_is_trained_once_and_ends_in_the_table_of_compare() {
    let sandbox = Sandbox::with_colours(32);
    let grid =
        format!("{TRAIN} {STAGES} --grid train.stages.1.lr=[1e-5,1e-3],[1e-4,1e-3] --folds 2");
    let first = sandbox.ok(&grid);
    assert_eq!(trained(&first), 4);
    assert!(
        first.stdout.contains("[1e-5,1e-4,0.001]") && first.stdout.contains(" ± "),
        "{first:?}"
    );
    assert_eq!(sandbox.ok("compare").stdout, first.stdout);
    assert!(!sandbox.path("compare.png").exists());
    sandbox.ok("compare --plot curves.png");
    assert!(image::open(sandbox.path("curves.png")).is_ok());

    let table = sandbox.json("compare runs");
    let [best, other] = rows(&table) else { panic!("{table}") };
    assert!(number(best, "/metrics/map") >= number(other, "/metrics/map"));
    assert_eq!(Vec::from_iter(best["settings"].as_object().unwrap().keys()), ["train.stages.1.lr"]);
    let folds = [0, 1].map(|fold| best["runs"][fold].as_str().unwrap());
    let [a, b] =
        folds.map(|run| number(&sandbox.json(&format!("validate --run {run}")), "/metrics/map"));
    assert!((number(best, "/metrics/map") - (a + b) / 2.0).abs() < 1e-12);
    assert!((number(best, "/spread/map") - (a - b).abs() / 2_f64.sqrt()).abs() < 1e-12);

    // The folds divide the 24 training images, and the 8 that validate are left for a last word.
    let images =
        |flags| sandbox.json(&format!("validate --run {} {flags}", folds[1]))["images"].clone();
    assert_eq!(["", "--tta", "--data data"].map(images), [12, 12, 8]);

    // What the runs shared has changed none of them.
    sandbox.ok(&format!("train --config {}/config.toml --out alone", folds[1]));
    assert!(sandbox.model("alone") == sandbox.model(folds[1]));

    // Only what is missing is trained again, wherever the data now lies.
    fs::rename(sandbox.path("data"), sandbox.path("moved")).unwrap();
    fs::remove_dir_all(sandbox.path(folds[0])).unwrap();
    let moved = sandbox.ok(&format!("{grid} --data moved --json"));
    assert_eq!(trained(&moved), 1);
    assert_eq!(rows(&serde_json::from_str(&moved.stdout).unwrap())[0]["spread"], best["spread"]);
}

#[test]
fn changed_data_or_settings_are_new_runs() {
    let sandbox = Sandbox::with_colours(16);
    let train = |flags: &str| trained(&sandbox.ok(&format!("{TRAIN} --grid seed=1 {flags}")));
    assert_eq!(train(""), 1);
    assert_eq!(train("--set train.checkpoint_seconds=5 --threads 1"), 0);
    assert_eq!(train("--set train.weight_decay=0"), 1);
    sandbox.write("data/train.csv", sandbox.read("data/train.csv").replacen("blue,", ",", 1));
    assert_eq!(train(""), 1);
    fs::copy(sandbox.path("data/images/000.png"), sandbox.path("data/images/001.png")).unwrap();
    assert_eq!(train(""), 1);

    let table = sandbox.json("compare");
    assert_eq!(rows(&table).len(), 4);
    assert!(table["notes"][0].as_str().unwrap().contains("differ in their data"));
}

#[test]
fn shards_that_start_at_once_train_each_run_once() {
    let sandbox = Sandbox::with_colours(16);
    let grid = format!("{TRAIN} --grid seed=1,2 --folds 2 --out many --threads 1");
    let shards = ["--shard 1/2", "--shard 1/2", "--shard 0/4"].map(|shard| {
        let mut command = sandbox.command(&format!("{grid} {shard}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    let counts =
        shards.map(|shard| trained(&Ran::from(shard.wait_with_output().unwrap()).exits(0)));
    assert_eq!((counts[0] + counts[1], counts[2]), (2, 1));
    assert!(sandbox.ok("compare many").stdout.contains("lacks some folds"));
    assert_eq!(trained(&sandbox.ok(&grid).says(&["4 of 4 runs are finished"])), 1);
}

#[cfg(unix)]
#[test]
fn an_interrupted_grid_goes_on_where_it_stopped() {
    use crate::resuming::{send, spawn_until};

    let sandbox = Sandbox::with_colours(16);
    let grid = format!("{TRAIN} --set train.epochs=12 --grid seed=1,2");
    sandbox.ok(&format!("{grid} --out whole"));
    let runs = sandbox.list("whole").into_iter().filter(|name| name.starts_with("colours"));
    let runs: Vec<_> = runs.collect();
    let is_first =
        |run: &&String| sandbox.read(&format!("whole/{run}/config.toml")).contains("seed = 1");
    let first = runs.iter().find(is_first).unwrap();

    let child = spawn_until(&sandbox, &grid, &format!("runs/{first}/history.csv"));
    send("INT", &child);
    Ran::from(child.wait_with_output().unwrap()).exits(130).says(&["same command again"]);
    sandbox.ok(&grid).says(&[&format!("resumed in runs/{first}")]);
    for run in &runs {
        assert!(sandbox.model(&format!("runs/{run}")) == sandbox.model(&format!("whole/{run}")));
    }
}

#[test]
fn a_run_that_diverges_does_not_stop_the_others() {
    let sandbox = Sandbox::with_colours(16);
    let ran = sandbox.run(&format!("{TRAIN} --grid train.lr=1e30,1e-2 --json")).exits(1);
    let ran = ran.says(&["1 of 2 runs are finished", "failed:\n  train.lr=1e30"]);
    assert_eq!(rows(&serde_json::from_str(&ran.stdout).unwrap())[0]["settings"], json!({}));
}

#[test]
fn every_combination_is_checked_before_the_first_trains() {
    let sandbox = Sandbox::with_colours(8);
    for (flags, phrase) in [
        ("--grid model.arch=resnet18,resnet19", "--grid model.arch=resnet19"),
        ("--grid data.table.labels=labels,tags", "with data.table.labels=tags"),
        ("--grid model.weights=none,absent.safetensors", "absent.safetensors"),
        ("--grid model.weights=none,./colours.toml", "colours.toml"),
        ("--grid train.lr=1e-3,0.001", "the same config"),
        ("--grid seed=1 --grid seed=2", "seed twice"),
        ("--grid seed=0,1,2,3,4,5,6,7,8,9,10 --folds 100", "limit is 1000"),
        ("--folds 7", "use fewer folds"),
        ("--folds 2 --out data/runs", "within the data"),
    ] {
        sandbox.fails(&format!("{TRAIN} {flags}"), &[phrase]);
        let mut names = sandbox.list("");
        names.retain(|name| name != ".cache");
        assert_eq!(names, ["colours.toml", "data"]);
    }
    for flags in [
        "--grid seed",
        "--grid seed=1,",
        "--grid train.lr=[1,2",
        "--folds 1",
        "--shard 1/2",
        "--folds 2 --shard 3/2",
        "--folds 2 --shard 0/0",
        "--folds 2 --resume runs/a",
    ] {
        sandbox.run(&format!("{TRAIN} {flags}")).exits(2);
    }
    sandbox.fails("compare", &["no finished run"]);
    sandbox.fails("compare absent", &["no run absent"]);
}

#[test]
fn a_run_may_lie_beside_a_table_only_in_the_current_folder() {
    let sandbox = Sandbox::with_colours(8);
    sandbox.fails(&format!("{TRAIN} --out data/run"), &["within the data"]);
    for (out, status) in [("images/run", 1), ("results/first", 0), ("results/second", 0)] {
        let train = TRAIN.replace("colours.toml", "../colours.toml");
        let mut train = sandbox.command(&format!("{train} --out {out}"));
        Ran::from(train.current_dir(sandbox.path("data")).output().unwrap()).exits(status);
    }
    assert_eq!(sandbox.list("data"), ["images", "results", "train.csv"]);
}
