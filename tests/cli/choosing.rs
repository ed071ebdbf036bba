//! A command uses the model, the thresholds and the columns that the user means.

use std::fs;

use crate::photos::{class, photo, png};
use crate::sandbox::{Sandbox, number};

const MODEL: &str = "runs/quick-1/model.safetensors";

#[test]
fn a_run_of_a_grid_is_used_only_if_named_and_the_grid_names_its_winner() {
    let sandbox = Sandbox::with_photos(16, "label", class);
    let grid = sandbox.ok("train --config quick.toml --grid train.lr=1e-2,1e-3 --folds=2 --json");
    sandbox.ok("train --config quick.toml --grid seed=1");
    for command in
        ["validate", "predict data", "export --onnx a.onnx", "validate --config quick.toml"]
    {
        sandbox.fails(command, &["belong to a grid", "--run"]);
    }

    let table: serde_json::Value = serde_json::from_str(&grid.stdout).unwrap();
    let winner = grid.stderr.lines().last().unwrap().trim().strip_prefix("onecycle ").unwrap();
    sandbox.ok(winner);
    let config = sandbox.read("runs/quick-1/config.toml");
    let rate = number(&table["rows"][0]["settings"]["train.lr"], "");
    assert!(config.contains(&format!("lr = {rate}\n")) && !config.contains("fold"), "{config}");

    sandbox.ok("train --config quick.toml --grid seed=2");
    sandbox.ok("validate").says(&[MODEL]);
}

/// A multi-label model that cannot have learnt, and gives every image about the labels' shares.
fn untaught(cells: impl Fn(usize) -> &'static str) -> Sandbox {
    let sandbox =
        Sandbox::with_photos(60, "labels,is_valid", |at| format!("{},{}", cells(at), at >= 20));
    sandbox.train_quickly(
        "--set data.task=multi-label --set task.threshold=0.4 --set train.lr=1e-9 --set model.head=linear",
    );
    sandbox
}

fn threshold(sandbox: &Sandbox) -> f64 {
    number(&sandbox.json("validate"), "/threshold")
}

#[test]
fn a_threshold_that_is_no_better_is_not_saved_and_accuracy_says_what_it_costs() {
    let sandbox = untaught(|at| if at % 10 == 0 { "rare" } else { "" });
    let before = sandbox.model("runs/quick-1");
    let ran = sandbox.ok("sweep-threshold --save").says(&["nothing was saved"]);
    assert!(sandbox.model("runs/quick-1") == before);
    assert!(ran.stdout.contains("their mean recall is 0.00%"), "{}", ran.stdout);
    assert!(number(&sandbox.json("sweep-threshold"), "/recall/by_f1") > 0.5);

    // By F1, finding the label at all is better than never.
    let sweep = sandbox.json("sweep-threshold --metric f1 --save");
    assert_eq!(sweep["saved"], true);
    assert_eq!(threshold(&sandbox), number(&sweep, "/best/threshold"));
    assert_eq!(sandbox.json("validate")["metrics"]["f1_macro"], sweep["cross_validated"]);
}

#[test]
fn saved_thresholds_of_each_label_are_cross_validated_on_the_images_that_chose_them() {
    // Training's shares mislead, so `a` needs a low threshold and `b` a high one.
    let sandbox = untaught(|at| match at {
        20.. if at % 4 == 0 => "a b",
        0..2 | 20.. => "a",
        2..10 => "b",
        _ => "",
    });
    let sweep = sandbox.json("sweep-threshold --per-label --save");
    let tuned = sandbox.json("validate");
    assert_eq!(tuned["metrics"]["accuracy_multi"], sweep["per_label"]["cross_validated"]);
    assert_eq!(tuned["thresholds"][0], sweep["per_label"]["labels"][0]["threshold"]);
    assert_eq!(sandbox.json("validate --data data")["cross_validated"], true);
    let page = sandbox.read("runs/quick-1/report.html");
    assert!(page.contains("Saved threshold") && page.contains("cross-validated"));

    sandbox.lay_out(
        "some",
        "labels",
        (58..62).map(|at| (format!("{at}.png"), png(&photo(at)), "a".into())),
    );
    assert_eq!(sandbox.json("validate --data some")["cross_validated"], false);
    sandbox.ok("validate --data some").says(&["2 of these images helped to choose"]);
}

#[test]
fn a_threshold_can_be_set_and_undone() {
    let sandbox = untaught(|at| ["a", "b", "a b"][at % 3]);
    let report = || sandbox.read("runs/quick-1/report.html");
    let before = (sandbox.model("runs/quick-1"), report(), sandbox.list("runs/quick-1"));
    sandbox.ok("sweep-threshold --thresh 0.85 --save");
    assert_eq!(threshold(&sandbox), 0.85);
    assert!(report().contains("0.85, as saved"));
    sandbox.ok("sweep-threshold --reset");
    assert!((sandbox.model("runs/quick-1"), report(), sandbox.list("runs/quick-1")) == before);
}

#[cfg(unix)]
#[test]
fn saving_follows_a_link_and_respects_a_lock_and_a_read_only_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    const SAVE: &str = "sweep-threshold --metric f1 --save";
    let sandbox = untaught(|at| if at % 10 == 0 { "rare" } else { "" });
    let set_mode =
        |mode| fs::set_permissions(sandbox.path(MODEL), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o444);
    sandbox.fails(SAVE, &["read-only"]);
    set_mode(0o640);

    let lock = fs::File::create(sandbox.path("runs/quick-1/.lock")).unwrap();
    lock.lock().unwrap();
    sandbox.fails(SAVE, &["another process"]);
    assert_eq!(threshold(&sandbox), 0.4);
    drop(lock);

    symlink(MODEL, sandbox.path("best.safetensors")).unwrap();
    sandbox.ok(&format!("{SAVE} --model best.safetensors"));
    assert!(sandbox.path("best.safetensors").is_symlink() && threshold(&sandbox) < 0.4);
    assert_eq!(sandbox.path(MODEL).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

/// The metrics on twelve new photos, or why there are none. `cells` gives each row.
fn scores_on(
    sandbox: &Sandbox,
    header: &str,
    cells: impl Fn(usize) -> String,
) -> Result<serde_json::Value, String> {
    let row = |at: usize| (format!("{at}.png"), png(&photo(100 + at)), cells(at));
    sandbox.lay_out("new", header, (0..12).map(row));
    let ran = sandbox.run("validate --data new --json");
    let scores: serde_json::Value = serde_json::from_str(&ran.stdout).map_err(|_| ran.stderr)?;
    Ok(scores["metrics"].clone())
}

#[test]
fn points_of_other_data_are_matched_by_name() {
    let in_order = |at: usize| format!("{},10,80,{}", 5 + at, 50 + at);
    let swapped = |at: usize| format!("{},80,{},10", 50 + at, 5 + at);
    let sandbox = Sandbox::with_photos(12, "nose_x,nose_y,tail_x,tail_y", in_order);
    sandbox.train_quickly("--set data.task=points");
    let expected = scores_on(&sandbox, "nose_x,nose_y,tail_x,tail_y", in_order).unwrap();
    assert_eq!(scores_on(&sandbox, "Tail Y,Tail X,Nose X,Nose Y", swapped), Ok(expected));
    let refusal = scores_on(&sandbox, "ear_x,ear_y,paw_x,paw_y", in_order).unwrap_err();
    assert!(refusal.contains("`nose`, `tail`, but the data has `ear`, `paw`"), "{refusal}");
}

#[test]
fn values_of_other_data_are_matched_by_name() {
    let in_order = |at: usize| format!("{at}.5,{}", 100 * at);
    let sandbox = Sandbox::with_photos(12, "age,price", in_order);
    sandbox.train_quickly("--set data.task=values");
    let expected = scores_on(&sandbox, "age,price", in_order).unwrap();
    assert_eq!(
        scores_on(&sandbox, "Price,weight,Age", |at| format!("{},7,{at}.5", 100 * at)),
        Ok(expected)
    );
    assert!(scores_on(&sandbox, "age,weight", in_order).unwrap_err().contains("the data has"));
}

#[test]
fn labels_of_other_data_are_matched_by_name() {
    let cells = |names: [&'static str; 3]| move |at: usize| names[at % 3].to_owned();
    let sandbox = Sandbox::with_photos(12, "labels", cells(["cat", "dog", "sea_lion"]));
    sandbox.train_quickly("--set data.task=multi-label");
    let expected = scores_on(&sandbox, "labels", cells(["cat", "dog", "sea_lion"])).unwrap();
    assert_eq!(scores_on(&sandbox, "labels", cells(["cat", "DOG", "Sea-Lion"])), Ok(expected));
    assert!(
        scores_on(&sandbox, "labels", cells(["cat", "Hund", "Robbe"]))
            .unwrap_err()
            .contains("`Hund`")
    );
}

#[test]
fn kept_scores_are_called_so_and_other_data_gets_a_report_of_its_own() {
    let sandbox = Sandbox::with_photos(12, "label", class);
    sandbox.train_quickly("");
    scores_on(&sandbox, "label", class).unwrap();
    assert!(sandbox.ok("validate").stdout.contains("kept at training"));
    assert!(!sandbox.ok("validate --data new").stdout.contains("kept at training"));

    let own = sandbox.read("runs/quick-1/report.html");
    assert_eq!(sandbox.json("report --data new")["report"], "runs/quick-1/report-new.html");
    assert!(sandbox.read("runs/quick-1/report.html") == own);
}

#[test]
fn a_report_holds_no_absolute_path() {
    let sandbox = Sandbox::with_photos(12, "label", class);
    let home = sandbox.path("").display().to_string();
    // A table of absolute paths, with a copy and a stray image for the check to name.
    sandbox.write("data/1.png", png(&photo(3)));
    sandbox.write("data/stray.png", png(&photo(99)));
    let rows = (0..12).map(|at| format!("{home}data/{at}.png,{},{}\n", class(at), at >= 8));
    sandbox.write("data/train.csv", format!("fname,label,is_valid\n{}", rows.collect::<String>()));
    sandbox.train_quickly(&format!("--set data.table.file={home}data/train.csv"));
    sandbox.ok(&format!("report --data {home}data --out other.html"));
    fs::remove_file(sandbox.path("data/8.png")).unwrap();
    sandbox.ok("report --out lacking.html");
    for name in ["runs/quick-1/report.html", "other.html", "lacking.html"] {
        let page = sandbox.read(name);
        assert!(page.contains("stray.png") && !page.contains(home.trim_end_matches('/')), "{name}");
    }
}
