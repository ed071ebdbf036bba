//! Features are kept from one command to the next, and that changes no result.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::Stdio;

use crate::photos::{photo, png};
use crate::predicting::PROBE;
use crate::sandbox::{FEATURES_MB, Ran, Sandbox};

const STORE: &str = ".cache/onecycle/features/features.sqlite";

/// How many times an image's features have been written. Each miss is written. So is what
/// inspecting a file found, once and as JSON.
fn computed(sandbox: &Sandbox) -> i64 {
    let store = rusqlite::Connection::open(sandbox.path(STORE)).unwrap();
    let query =
        r#"SELECT max(number) - sum(substr(value, 1, 7) = CAST('{"info"' AS BLOB)) FROM entries"#;
    store.query_row(query, (), |row| row.get(0)).unwrap()
}

fn with_limit(sandbox: &Sandbox, megabytes: &str, arguments: &str) -> Ran {
    sandbox.command(arguments).env(FEATURES_MB, megabytes).output().unwrap().into()
}

#[test]
fn training_predicting_and_embedding_share_features_that_change_no_result() {
    let sandbox = Sandbox::with_classes(12);
    with_limit(&sandbox, "0", &format!("{PROBE} --out without")).exits(0);
    let expected = with_limit(&sandbox, "0", "predict data --run without --json").exits(0).stdout;
    assert!(!sandbox.path(STORE).exists());

    sandbox.ok("embed data/train/red data/valid --run without --threads 1");
    assert_eq!(computed(&sandbox), 6);
    sandbox.ok(&format!("{PROBE} --out with"));
    assert_eq!(computed(&sandbox), 12);
    assert!(sandbox.model("with") == sandbox.model("without"));
    assert_eq!(sandbox.ok("predict data --run with --json").stdout, expected);

    // A file that moves to another class keeps its features, and so does the new head.
    fs::rename(sandbox.path("data/train/red/000.png"), sandbox.path("data/train/blue/moved.png"))
        .unwrap();
    sandbox.ok(&format!("{PROBE} --out again"));
    assert!(sandbox.model("again") != sandbox.model("with"));
    sandbox.ok("predict data --run again");
    assert_eq!(computed(&sandbox), 12);
}

#[test]
fn whatever_shapes_the_features_makes_them_anew() {
    let sandbox = Sandbox::with_classes(12);
    let changes = ["seed=0", "seed=1", "images.resize=crop", "images.range=[0,9]"];
    for (runs, change) in (1..).zip(changes) {
        sandbox.ok(&format!("{PROBE} --set {change}"));
        assert_eq!(computed(&sandbox), 12 * runs, "{change}");
    }
    let predict = "predict data/train/red/000.png --json";
    let before = sandbox.ok(predict).stdout;
    sandbox.write("data/train/red/000.png", png(&photo(0)));
    assert_ne!(sandbox.ok(predict).stdout, before);
    assert_eq!(computed(&sandbox), 49);
    sandbox.ok(&format!("{predict} --kernels candle"));
    assert_eq!(computed(&sandbox), 49);
}

#[test]
fn no_state_of_the_store_fails_a_command() {
    let sandbox = Sandbox::with_classes(12);
    sandbox.ok(PROBE);
    let predict = "predict data --json";
    let expected = sandbox.ok(predict).stdout;

    sandbox.write(STORE, "no database ".repeat(1000));
    let spawn = || sandbox.command(predict).stdout(Stdio::piped()).spawn().unwrap();
    for child in [spawn(), spawn(), spawn()] {
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).stdout, expected);
    }
    assert_eq!(sandbox.ok(predict).stdout, expected);
    assert!(computed(&sandbox) >= 12);

    fs::remove_dir_all(sandbox.path(".cache")).unwrap();
    let mut full = sandbox.program("sh");
    full.args(["-c", &format!("ulimit -f 40 && exec \"$0\" {predict}")]);
    let ran = Ran::from(full.arg(env!("CARGO_BIN_EXE_onecycle")).output().unwrap()).exits(0);
    assert_eq!(ran.says(&["cannot keep features"]).stdout, expected);

    fs::remove_dir_all(sandbox.path(".cache")).unwrap();
    sandbox.write(".cache", "a file is in the way");
    assert_eq!(sandbox.ok(predict).says(&["cannot keep features"]).stdout, expected);
    sandbox.ok(PROBE);

    with_limit(&sandbox, "2GB", predict).exits(1).says(&[FEATURES_MB, "megabytes"]);
}

#[test]
fn the_default_body_keeps_what_the_default_recipe_looks_for() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|at| {
        let place = ["train/a", "train/b", "valid/a"][at];
        sandbox.write(&format!("data/{place}/{at}.png"), png(&photo(at)));
    });
    sandbox.fails("embed data", &["vit_small_patch14_reg4_dinov2", "HF_HUB_OFFLINE"]);
    sandbox.ok(&format!("{PROBE} --set model.layers=4 --out random"));
    let hub = "hub/hub/models--timm--vit_small_patch14_reg4_dinov2.lvd142m";
    let commit = "0".repeat(40);
    sandbox.write(&format!("{hub}/refs/main"), &commit);
    sandbox.write(&format!("{hub}/snapshots/{commit}/model.safetensors"), sandbox.model("random"));

    sandbox.ok("embed data");
    assert_eq!(computed(&sandbox), 6);
    sandbox.ok("train --data data --preset fast");
    sandbox.ok("predict data");
    assert_eq!(computed(&sandbox), 6);
}
