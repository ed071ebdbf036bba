//! The loop of labelling a little and training again.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use crate::fixtures::{self, CLASSES};
use crate::sandbox::{Sandbox, column, number};
use crate::transformer::SMALL;

/// Adds these images to class folders that have no split.
fn label(sandbox: &Sandbox, images: Range<usize>, classes: usize) {
    for index in images {
        sandbox.write_colour(&format!("data/{}", CLASSES[index % classes]), index, index % classes);
    }
}

/// The first column of one of a run's tables.
fn images(sandbox: &Sandbox, table: &str) -> BTreeSet<String> {
    let table = sandbox.read(table);
    table.lines().skip(1).map(|row| row.split(',').next().unwrap().to_owned()).collect()
}

#[test]
fn two_labels_a_class_train_a_model_with_a_cross_validated_score() {
    let sandbox = Sandbox::new();
    label(&sandbox, 0..6, 3);
    let summary = sandbox.json(&format!("train --data data {SMALL} --out run"));
    assert_eq!(summary["cross_validated"], true);
    assert_eq!(number(&summary, "/metrics/accuracy"), 1.0);
    assert_eq!(images(&sandbox, "run/valid.csv").len(), 6);
    assert!(!sandbox.list("run").iter().any(|name| name.contains("folds")));
    assert!(sandbox.ok("validate --run run").stdout.contains("cross-validated"));
    sandbox.fails("validate --run run --tta", &["learnt from all"]);
    sandbox.fails("validate --model run/model.safetensors --data data", &["trained on all"]);

    sandbox.write_colour("new", 100, 1);
    assert_eq!(sandbox.json("predict --run run new")["labels"][0], "green");
}

#[test]
fn cross_validation_gives_arbitrary_labels_no_credit() {
    let sandbox = Sandbox::new();
    for index in 0..80 {
        sandbox.write_colour(&format!("data/{}", ["odd", "even"][index % 2]), index, 0);
    }
    let summary = sandbox.json(&format!("train --data data {SMALL} --set data.split.fraction=0"));
    assert!(number(&summary, "/metrics/accuracy") < 0.68, "{summary}");
}

#[test]
fn with_a_fraction_of_zero_the_validation_side_trains_too() {
    let sandbox = Sandbox::with_colours(32);
    let train = "train --config colours.toml --set model.layers=1 --threads 1 \
                 --set data.split.fraction=0";
    let ran = sandbox.ok(&format!("{train} --out whole")).says(&["32 training and 0 validation"]);
    assert!(ran.stdout.contains("cross-validated"), "{}", ran.stdout);
    assert_eq!(images(&sandbox, "whole/valid.csv").len(), 32);

    #[cfg(unix)]
    {
        use crate::resuming::{send, spawn_until};
        let second = "run/unfinished-folds/2/checkpoint.safetensors";
        let start = format!("{train} --set train.checkpoint_seconds=0 --out run");
        let child = spawn_until(&sandbox, &start, second);
        send("KILL", &child);
        child.wait_with_output().unwrap();
        sandbox.ok("train --resume run");
        assert!(sandbox.model("run") == sandbox.model("whole"));
        assert_eq!(sandbox.read("run/valid.csv"), sandbox.read("whole/valid.csv"));
    }
}

#[test]
fn a_run_goes_on_with_a_new_class_and_its_images_keep_their_sides() {
    let sandbox = Sandbox::new();
    label(&sandbox, 0..40, 2);
    sandbox.ok(&format!("train --data data {SMALL} --set data.split.fraction=0.3 --out first"));
    let before = images(&sandbox, "first/valid.csv");

    // Another seed would draw another split.
    label(&sandbox, 40..70, 3);
    let second = sandbox.json("train --from first --set seed=5 --preset fast --out second");
    let after = images(&sandbox, "second/valid.csv");
    let is_old = |name: &&String| name[name.len() - 7..][..3].parse::<usize>().unwrap() < 40;
    assert!(after.iter().filter(is_old).eq(&before), "{before:?} became {after:?}");
    assert!(after.iter().any(|name| name.starts_with("blue")));
    assert_eq!(number(&second, "/metrics/accuracy"), 1.0);
    assert_eq!(second["change"]["images"], before.len());
    assert_eq!(second["change"]["difference"], 0.0);
    let again = sandbox.json("validate --run second --precision f32");
    assert_eq!(again["images"], after.len());
}

#[test]
fn a_run_starts_from_the_earlier_weights_and_is_never_scored_on_what_they_learnt() {
    let sandbox = Sandbox::with_colours(48);
    let first = sandbox
        .json("train --config colours.toml --set model.layers=1 --set train.epochs=4 --out first");
    let idle = "--set train.lr=1e-9 --set train.freeze_epochs=0 --set train.epochs=1";

    // A new label comes first among the outputs, and a training image changes sides.
    let table = sandbox.read("data/train.csv");
    let table = table.replace("001.png,", "001.png,!new ").replacen("false", "true", 1);
    sandbox.write("data/train.csv", table);
    sandbox.ok(&format!("train --from first {idle} --out second")).says(&["leaving out 1 images"]);
    assert_eq!(images(&sandbox, "second/valid.csv"), images(&sandbox, "first/valid.csv"));
    let map = number(&sandbox.json("validate --run second"), "/metrics/map");
    assert!(map > 0.95 && number(&first, "/metrics/map") > 0.95, "{map} after {first}");

    // Folds would be scored on images that those weights know.
    let all = "train --from first --set data.split.fraction=0 --set train.epochs=1";
    sandbox.ok(all).says(&["only the settings"]);
    sandbox.fails("train --from nowhere", &["no run nowhere"]);
}

#[test]
fn wrong_training_labels_are_listed() {
    let sandbox = Sandbox::with_classes(96);
    let wrong = [("red/000", "green/000"), ("green/004", "blue/004")];
    for (from, to) in wrong {
        let [from, to] = [from, to].map(|name| sandbox.path(format!("data/train/{name}.png")));
        fs::rename(from, to).unwrap();
    }
    let summary = sandbox.json(&format!("train --data data {SMALL} --preset fast --out run"));
    assert_eq!((&summary["doubted"], column(&summary, "phase").len()), (&2.into(), 1));
    let expected = wrong.map(|(_, name)| format!("train/{name}.png"));
    assert_eq!(images(&sandbox, "run/doubted.csv"), BTreeSet::from(expected.clone()));
    assert!(sandbox.read("run/doubted.csv").contains("green,may show,red"));
    sandbox.ok("report --run run --out again.html");
    assert!(expected.iter().all(|name| sandbox.read("again.html").contains(name)));
}

#[test]
fn the_saved_model_has_the_probabilities_that_were_calibrated_after_a_trial() {
    let sandbox = Sandbox::with_classes(120);
    let stages = "[{probe=true,epochs=1,lr=1e-7},{trial=0,epochs=1,lr=3e-4,keep_statistics=true}]";
    let small = fixtures::SMALL;
    let summary =
        sandbox.json(&format!("train --data data {small} --set train.stages={stages} --out run"));
    assert_eq!(summary["kept"], 1);
    let loss = number(&summary, "/metrics/valid_loss");
    assert_eq!(number(&summary, "/history/1/valid_loss"), loss);
    let again = number(&sandbox.json("validate --run run --data data"), "/metrics/valid_loss");
    assert!((again - loss).abs() < 1e-3 * loss, "{again} is not {loss}");
}

#[test]
fn strangers_are_marked_and_ordinary_images_are_not() {
    let sandbox = Sandbox::new();
    label(&sandbox, 0..60, 2);
    sandbox.ok(&format!("train --data data {SMALL} --out run"));
    for index in 100..140 {
        sandbox.write_colour("ordinary", index, index % 2);
        sandbox.write_colour("strange", index, 2);
    }
    let marked = |folder: &str| {
        let lines = sandbox.ok(&format!("predict --json --run run {folder}")).stdout;
        lines.matches("\"unfamiliar\":true").count()
    };
    assert!(marked("ordinary") <= 4);
    assert_eq!(marked("strange"), 40);
}

#[test]
fn a_class_that_is_made_of_validation_images_is_learnt() {
    let sandbox = Sandbox::new();
    label(&sandbox, 0..60, 2);
    sandbox.ok(&format!("train --data data {SMALL} --set data.split.fraction=0.3 --out first"));
    fs::create_dir(sandbox.path("data/new")).unwrap();
    for name in images(&sandbox, "first/valid.csv").iter().take(4) {
        let moved = format!("data/new/{}", name.rsplit('/').next().unwrap());
        fs::rename(sandbox.path("data").join(name), sandbox.path(moved)).unwrap();
    }
    sandbox.ok("train --from first --out second");
    assert!(sandbox.ok("predict --run second data/new").stdout.contains("p(new)"));
}

#[test]
fn images_that_are_labelled_already_are_picked_last() {
    let sandbox = Sandbox::new();
    label(&sandbox, 0..12, 2);
    sandbox.ok(&format!("train --data data {SMALL} --out run"));
    (100..102).for_each(|index| sandbox.write_colour("fresh", index, index % 2));
    let picks = sandbox.ok("predict --run run data fresh --doubtful 3").stdout;
    let are_fresh: Vec<_> = picks.lines().skip(1).map(|row| row.starts_with("fresh")).collect();
    assert_eq!(are_fresh, [true, true, false]);
}
