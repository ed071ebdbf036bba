//! A score comes with how sure it is, and with what it means.

use serde_json::Value;

use crate::photos::class;
use crate::sandbox::{Sandbox, number};

const LEARN: &str = "train --config quick.toml --set data.source=folders --set train.lr=2e-2";

fn with_classes(count: usize) -> Sandbox {
    let sandbox = Sandbox::with_classes(count);
    sandbox.write("quick.toml", crate::photos::QUICK);
    sandbox
}

#[test]
fn three_right_of_three_is_no_certainty() {
    let sandbox = with_classes(12);
    let printed = sandbox.ok(&format!("{LEARN} --set train.freeze_epochs=60")).stdout;
    assert!(printed.contains("verdict: the validation images are too few"), "{printed}");
    let scores = sandbox.json("validate");
    for metric in ["accuracy", "balanced_accuracy"] {
        assert_eq!(scores["metrics"][metric], 1.0);
        assert!((0.25..0.45).contains(&number(&scores["intervals"][metric], "/0")), "{scores}");
    }
    assert!(number(&scores, "/breakdown/0/intervals/recall/0") < 0.1, "{scores}");
    assert!(sandbox.ok("validate").stdout.contains("95% interval of recall"));
}

#[test]
fn training_ends_with_the_verdict() {
    // Nothing can be learnt, and the class `rare` is on two images.
    let cells = |at| format!("{},{}", if at % 79 == 0 { "rare" } else { "usual" }, at >= 40);
    let sandbox = Sandbox::with_photos(80, "label,is_valid", cells);
    let printed =
        sandbox.ok("train --config quick.toml --set train.lr=1e-7 --set model.head=linear").stdout;
    for words in ["no better than always predicting \"usual\"", "never finds \"rare\""] {
        assert!(printed.contains(words), "{printed}");
    }
    assert!(!printed.contains("too few") && !printed.contains("flattered"), "{printed}");
}

#[test]
fn a_score_says_when_its_images_chose_the_weights() {
    let sandbox = Sandbox::with_photos(12, "label", class);
    let stages = "train={stages=[{epochs=1,lr=1e-3},{epochs=1,lr=1e-3,after_gain=0.1}]}";
    for setting in ["train.keep_best=true", "train.patience=1", stages] {
        let printed = sandbox.ok(&format!("train --config quick.toml --set {setting}")).stdout;
        assert!(printed.contains("chose the weights or the stages"), "{printed}");
    }
    for flags in ["", "--tta"] {
        assert!(
            sandbox.json(&format!("validate {flags}"))["notes"]
                .to_string()
                .contains("chose the weights")
        );
    }
}

#[test]
fn compare_tells_a_clear_lead_from_chance_and_ranks_only_on_shared_images() {
    let sandbox = with_classes(96);
    for (run, flags) in [
        ("good", "--set train.freeze_epochs=8"),
        ("like", "--set train.freeze_epochs=8 --set seed=1"),
        ("poor", "--set train.lr=1e-9 --set model.head=linear"),
        ("apart", "--set data.split.folds=2 --set data.split.fold=1"),
    ] {
        sandbox.ok(&format!("{LEARN} {flags} --out runs/{run}"));
    }
    let table = sandbox.json("compare");
    let row = |name: &str| {
        let rows = table["rows"].as_array().unwrap();
        rows.iter().find(|row| row["name"] == format!("runs/{name}")).unwrap()
    };
    assert_eq!(["good", "like", "poor"].map(|name| &row(name)["rank"]), [1, 2, 3], "{table}");
    assert_eq!(row("apart")["rank"], Value::Null);
    assert_eq!(row("like")["too_close_to"][0], "runs/good");
    assert_eq!(row("poor")["too_close_to"][0], Value::Null);
    assert_eq!(row("poor")["intervals"], sandbox.json("validate --run runs/poor")["intervals"]);
    let printed = sandbox.ok("compare").stdout;
    for words in ["95% interval", "b1 and b2 are too close to call", "not ranked"] {
        assert!(printed.contains(words), "{printed}");
    }
}
