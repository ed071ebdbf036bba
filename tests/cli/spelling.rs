//! The obvious spelling works, and a flag that would do nothing is refused.

use std::fs;

use crate::fixtures::SMALL;
use crate::sandbox::{Sandbox, number};

const RUN: &str = "runs/colours-1";
const MODEL: &str = "runs/colours-1/model.safetensors";
const IMAGE: &str = "data/images/000.png";

/// With two runs, so that [`RUN`] is not the one that a command would take by itself.
fn trained() -> Sandbox {
    let sandbox = Sandbox::with_colours(16);
    for seed in 0..2 {
        sandbox.ok(&format!("train colours.toml --set model.layers=1 --set seed={seed}"));
    }
    sandbox
}

#[test]
fn data_and_configs_need_no_flag() {
    let sandbox = Sandbox::with_colours(16);
    assert_eq!(sandbox.json("check data"), sandbox.json("check --data data"));
    assert_eq!(sandbox.json("check colours.toml"), sandbox.json("check --config colours.toml"));
    sandbox.ok(&format!("train data {SMALL} --preset fast --out plain"));
    sandbox.ok(&format!("train --data data {SMALL} --preset fast --out flagged"));
    assert!(sandbox.model("plain") == sandbox.model("flagged"));

    fs::rename(sandbox.path("data"), sandbox.path("demo")).unwrap();
    assert_eq!(sandbox.json("check colours.toml --data demo")["train"], 12);
    // A folder comes before the built-in config of its name.
    assert_eq!(sandbox.json("check demo --preset fast")["train"], 12);
    sandbox.fails("check folders", &["folders does not say where the data is"]);
    sandbox.fails("check absent", &["there is no data at"]);
    for (arguments, phrase) in [
        ("check demo --data demo", "keep one"),
        ("check colours.toml --config colours.toml", "keep one"),
        ("train plain", "--resume plain"),
        ("train colours.toml --from plain", "cannot have a config"),
    ] {
        sandbox.run(arguments).exits(2).says(&[phrase]);
    }
}

#[test]
fn a_run_or_its_model_is_named_in_any_of_three_ways() {
    let sandbox = trained();
    let commands = ["validate", "sweep-threshold", "report", "export", "info", "predict", "embed"];
    for command in commands {
        let images = if ["predict", "embed"].contains(&command) { IMAGE } else { "" };
        for (flag, model) in [("", RUN), ("", MODEL), ("--run", MODEL), ("--model", RUN)] {
            sandbox.ok(&format!("{command} {flag} {model} {images}")).says(&[MODEL]);
        }
    }
    sandbox.fails("validate absent", &["no run or model file absent"]);
    sandbox.run("validate data").exits(2).says(&["put --data before it"]);
    sandbox.run(&format!("predict {RUN}")).exits(2).says(&["name the images"]);
    sandbox.run(&format!("validate {RUN} --run {RUN}")).exits(2);

    for (short, long) in [("f1", "f1_macro"), ("accuracy", "accuracy_multi")] {
        let sweep = |metric| sandbox.json(&format!("sweep-threshold --metric {metric}"));
        assert_eq!(sweep(long), sweep(short));
        assert_eq!(sweep(long)["metric"], short);
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let sandbox = trained();
    for command in [&format!("predict {IMAGE}"), "export", "info"] {
        for flags in [
            "--data nonsense",
            "--data data",
            &format!("--run {RUN} --config colours.toml"),
            &format!("--run {RUN} --set seed=0"),
        ] {
            sandbox.run(&format!("{command} {flags}")).exits(2).says(&["would do nothing"]);
        }
        sandbox.fails(&format!("{command} --config colours.toml --data nonsense"), &["nonsense"]);
        // These choose a run.
        sandbox
            .ok(&format!("{command} --config colours.toml --data data --set seed=0"))
            .says(&[MODEL]);
    }
    sandbox.fails(
        &format!("validate {RUN} --set images.size=64"),
        &["images.size=64 would do nothing"],
    );
    let half = sandbox.json(&format!("validate {RUN} --set data.split.fraction=0.9"));
    assert!(number(&half, "/images") > 0.0);
    for flags in ["--reset", "--thresh 0.3 --save"] {
        let ran = sandbox.run(&format!("sweep-threshold {RUN} {flags} --data data"));
        ran.exits(2).says(&["would do nothing"]);
    }
}

#[test]
fn a_command_that_runs_no_network_says_so_of_the_networks_flags() {
    let sandbox = trained();
    for command in ["export", "info", "compare", "init data", "show-batch data"] {
        let ran = sandbox.ok(&format!("{command} --precision f32 --threads 1"));
        assert!(!ran.says(&["--precision has no effect"]).stderr.contains("--threads"));
        let help = sandbox.ok(&format!("{command} --help")).stdout;
        assert!(!help.contains("--precision") && help.contains("--json"), "{help}");
    }
    sandbox.ok("--device cpu compare").says(&["--device has no effect"]);
    assert!(!sandbox.ok("validate --precision f32").stderr.contains("no effect"));
    assert!(sandbox.ok("validate --help").stdout.contains("--precision"));
}

#[test]
fn out_names_the_result_or_a_folder_for_it() {
    let sandbox = trained();
    for (command, usual) in [
        (&*format!("predict {IMAGE}"), "predictions.csv"),
        (&format!("embed {RUN} {IMAGE}"), "features.npy"),
        ("compare", "compare.csv"),
        ("export", "model.onnx"),
        ("report", "report.html"),
        ("show-batch colours.toml", "show-batch.png"),
        ("lr-find colours.toml --set model.layers=1", "lr-find.png"),
    ] {
        let named = format!("new/deeper/my-{usual}");
        sandbox.ok(&format!("{command} --out {named}"));
        sandbox.ok(&format!("{command} --out folder"));
        let bytes = |path: &str| fs::read(sandbox.path(path)).unwrap();
        assert!(bytes(&named) == bytes(&format!("folder/{usual}")), "{command}");
        sandbox.run(&format!("{command} --out {MODEL}")).exits(2);
    }
    sandbox.fails("show-batch colours.toml --out data/new.png", &["within the data"]);
}

#[test]
fn out_replaces_only_the_same_kind_of_result() {
    let sandbox = trained();
    let predict = format!("predict {IMAGE} --out");
    fs::write(sandbox.path("labels.jsonl"), "{\"path\":\"a.png\",\"label\":\"red\"}\n").unwrap();
    fs::copy(sandbox.path(IMAGE), sandbox.path("photo.png")).unwrap();
    for (command, file) in [
        (&*predict, "data/train.csv"),
        (&predict, "labels.jsonl"),
        (&predict, &format!("{RUN}/valid.csv")),
        ("compare --out", &format!("{RUN}/history.csv")),
        ("compare --plot", "photo.png"),
        ("show-batch colours.toml --out", "photo.png"),
    ] {
        let before = fs::read(sandbox.path(file)).unwrap();
        sandbox.fails(&format!("{command} {file}"), &["did not write it"]);
        assert!(fs::read(sandbox.path(file)).unwrap() == before, "{command} {file}");
    }
    for command in [&format!("{predict} again.jsonl"), "compare --out again.csv --plot again.png"] {
        sandbox.ok(command);
        sandbox.ok(command);
    }
    sandbox.fails(&format!("predict runs/mistyped {IMAGE} --out new.csv"), &["runs/mistyped"]);
    assert!(!sandbox.path("new.csv").exists());
}
