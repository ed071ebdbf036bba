//! The terminal is for people, and files keep the names that programs read.

use crate::photos::class;
use crate::sandbox::{Sandbox, column};

const TRAIN: &str =
    "train colours.toml --set model.layers=1 --set train.freeze_epochs=2 --set train.epochs=2";

#[test]
fn epochs_count_up_through_the_run_under_plain_headings() {
    let sandbox = Sandbox::with_colours(16);
    let printed = sandbox.ok(&format!("{TRAIN} --out run")).stdout;
    let table: Vec<_> = printed.lines().take_while(|line| !line.is_empty()).collect();
    let starts = table.iter().map(|row| Vec::from_iter(row.split_whitespace().take(2)).join(" "));
    assert_eq!(
        Vec::from_iter(starts),
        ["epoch stage", "1 frozen", "2 frozen", "3 unfrozen", "4 unfrozen"]
    );
    assert!(table[0].contains("validation loss") && table[0].contains("mean average precision"));
    assert!(
        sandbox.read("run/history.csv").starts_with("stage,phase,epoch,train_loss,valid_loss,")
    );

    let ran = sandbox.ok(&format!("{TRAIN} --json")).says(&["epoch 4 (unfrozen): training loss"]);
    assert_eq!(column(&serde_json::from_str(&ran.stdout).unwrap(), "epoch"), [0, 1, 0, 1]);

    for command in ["validate", "compare", "info", "sweep-threshold --metric f1 --per-label"] {
        let printed = printed.clone() + &sandbox.ok(command).stdout;
        for name in ["_loss", "accuracy_multi", "f1_macro", " map", "support"] {
            assert!(!printed.contains(name), "{name} in:\n{printed}");
        }
    }
}

#[test]
fn a_label_that_is_never_given_has_no_precision() {
    let sandbox = Sandbox::with_colours(16);
    sandbox.ok(TRAIN);
    let printed = sandbox.ok("validate --thresh 1").stdout;
    let row = printed.lines().find(|row| row.starts_with("blue")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().take(3)), ["blue", "-", "0.00%"]);
}

#[test]
fn a_grid_prints_a_line_for_each_run_and_each_warning_once() {
    let sandbox = Sandbox::with_photos(16, "label", class);
    let grid = "train quick.toml --grid train.lr=1e-2,1e-3,1e-4";
    let ran = sandbox.ok(grid);
    // Whether a line of progress is due depends on the machine's speed.
    let lines = ran.stderr.lines().take_while(|line| !line.is_empty());
    let lines = lines.filter(|line| !line.contains("of all runs") && !line.starts_with("reading"));
    let lines: Vec<_> = lines.collect();
    assert!(lines[0].starts_with("warning: the run has only"), "{}", ran.stderr);
    assert_eq!(lines.len(), 1 + 3, "{}", ran.stderr);
    assert!(lines[2].starts_with("run 2 of 3 (train.lr=1e-3): accuracy "), "{}", ran.stderr);
    sandbox.ok(grid).says(&["run 3 of 3 (train.lr=1e-4): already finished in runs"]);
}
