//! Nothing that training has seen may flatter a score in silence.

use std::collections::BTreeMap;

use crate::photos::{class, copy, frame, photo, png};
use crate::sandbox::{Sandbox, number};

/// The validation images come in whole units of `size`, which `unit` tells from their names.
#[track_caller]
fn assert_whole_units(names: &[String], size: usize, unit: impl Fn(&str) -> &str) {
    let mut counts = BTreeMap::<_, usize>::new();
    names.iter().for_each(|name| *counts.entry(unit(name)).or_default() += 1);
    assert!(counts.len() > 1 && counts.values().all(|&count| count == size), "{names:?}");
}

fn stem(name: &str) -> &str {
    name.split(['.', '_']).next().unwrap()
}

/// 40 photos, each with a copy of the same stem.
fn with_copies(header: &str, cells: impl Fn(usize, bool) -> String) -> Sandbox {
    let sandbox = Sandbox::quick();
    let originals = (0..40).map(|at| (format!("{at}.png"), png(&photo(at)), cells(at, false)));
    let copies = (0..40).map(|at| (format!("{at}.jpg"), copy(at), cells(at, true)));
    sandbox.lay_out("data", header, originals.chain(copies));
    sandbox
}

#[test]
fn near_copies_stay_together_in_drawn_splits_and_folds() {
    let sandbox = with_copies("label", |at, _| class(at / 4));
    for split in ["fraction=0.5", "folds=2,fold=1", "fraction=0.5,stratify=true"] {
        let (_, names) = sandbox.train_quickly(&format!("--set data.split={{{split}}}"));
        assert_whole_units(&names, 2, stem);
    }
    // What training keeps in memory has no say in the split.
    let check =
        sandbox.json("check --config quick.toml --set data.split.folds=2 --set data.split.fold=1");
    assert!(
        sandbox.read("runs/quick-2/run.json").contains(check["digest"]["split"].as_str().unwrap())
    );
    assert_eq!(check["problems"].as_array().unwrap().len(), 40, "{check}");
}

#[test]
fn near_copies_of_training_images_are_left_out_of_the_users_own_split() {
    // The first 32 originals train, and everything else validates.
    let sandbox = with_copies("label,is_valid", |at, is_copy| {
        format!("{},{}", class(at), is_copy || at >= 32)
    });
    let report = sandbox.ok("check --data data").stdout;
    assert!(report.contains("32 training and 16 validation"), "{report}");
    assert!(report.contains("`0.jpg` is nearly the same image as `0.png`"), "{report}");
    // The first version knew only exact copies.
    assert_eq!(sandbox.json("check --config quick.toml --set data.split.version=1")["valid"], 48);
}

#[test]
fn a_small_change_before_the_same_backdrop_makes_no_copy() {
    let sandbox = Sandbox::quick();
    let row = |at: usize| {
        let picture = png(&frame(at / 2, 30 * (at % 2) + 10));
        (format!("{at}.png"), picture, format!("{},{}", class(at / 2), at % 2))
    };
    sandbox.lay_out("data", "label,is_valid", (0..40).map(row));
    assert_eq!(sandbox.json("check --data data")["valid"], 20);
}

#[test]
fn plain_shapes_of_other_sizes_are_no_crops_of_each_other() {
    assert_eq!(Sandbox::with_corners(32).json("check --data data")["valid"], 8);
}

#[test]
fn other_data_is_scored_without_near_copies_of_training_images() {
    let sandbox =
        Sandbox::with_photos(20, "label,is_valid", |at| format!("{},{}", class(at), at >= 16));
    sandbox.train_quickly("");
    std::fs::remove_dir_all(sandbox.path("data")).unwrap();
    sandbox.lay_out("new", "label", (0..30).map(|at| (format!("{at}.jpg"), copy(at), class(at))));
    assert_eq!(sandbox.json("validate --data new")["images"], 14);
}

#[test]
fn the_frames_of_a_video_stay_on_one_side() {
    let sandbox = Sandbox::quick();
    // Neither the names nor the order tell the videos apart.
    let row = |at: usize| {
        let video = at % 30;
        (format!("{at}.png"), png(&frame(video, 9 * (at / 30))), class(video))
    };
    sandbox.lay_out("data", "label", (0..240).map(row));
    let videos = sandbox
        .train_quickly("")
        .1
        .into_iter()
        .map(|name| stem(&name).parse::<usize>().unwrap() % 30);
    assert_whole_units(&Vec::from_iter(videos.map(|video| video.to_string())), 8, stem);
}

#[test]
fn several_shots_under_one_name_stay_on_one_side() {
    let sandbox = Sandbox::quick();
    let row = |at: usize| {
        let name = format!("who{}_{}.png", at / 6, at % 6);
        (name, png(&frame(at / 3, 20 * (at % 3))), class(at / 6))
    };
    sandbox.lay_out("data", "label", (0..120).map(row));
    assert_whole_units(&sandbox.train_quickly("--set data.split.fraction=0.4").1, 6, stem);
}

#[test]
fn a_fixed_cameras_frames_are_split_by_runs_and_that_is_said() {
    let sandbox = Sandbox::quick();
    let row = |time: usize| (format!("{time}.png"), png(&frame(0, time)), class(time));
    sandbox.lay_out("data", "label", (0..160).map(row));
    assert!(sandbox.ok("check --data data").stdout.contains("runs of consecutive frames"));
    let (summary, names) = sandbox.train_quickly("--set data.split.fraction=0.4");
    let runs = names.iter().map(|name| (stem(name).parse::<usize>().unwrap() / 16).to_string());
    assert_whole_units(&Vec::from_iter(runs), 16, stem);
    assert!(summary["notes"].to_string().contains("runs of consecutive frames"));

    // In the user's own split they are no copies to be thrown away.
    let row = |time: usize| {
        (format!("{time}.png"), png(&frame(0, time)), format!("{},{}", class(time), time >= 120))
    };
    sandbox.lay_out("data", "label,is_valid", (0..160).map(row));
    assert_eq!(sandbox.json("check --data data")["valid"], 40);
}

#[test]
fn usual_names_of_columns_are_groups() {
    for column in
        ["PatientName", "lesion_id", "case_id", "study_id", "StudyInstanceUID", "Participant"]
    {
        let sandbox = Sandbox::quick();
        let row = |at: usize| {
            let cells = format!("{},g{}", class(at / 3), at / 3);
            (format!("{}_{at}.png", at / 3), png(&photo(at)), cells)
        };
        sandbox.lay_out("data", &format!("label,{column}"), (0..48).map(row));
        sandbox.ok("check --data data").says(&[&format!("keeping each `{column}` on one side")]);
        assert_whole_units(&sandbox.train_quickly("--set data.split.fraction=0.5").1, 3, stem);
    }
}

#[test]
fn of_nested_groups_the_widest_serves() {
    let cells = |at| format!("{},s{},p{},l{}", class(at / 4), at / 24, at / 4, at / 2);
    let sandbox = Sandbox::with_photos(48, "label,study_id,patient_id,lesion_id", cells);
    sandbox.ok("check --data data").says(&["keeping each `patient_id` on one side"]);
}

#[test]
fn folders_within_a_class_are_groups() {
    for folder in ["patient", "K-"] {
        let sandbox = Sandbox::quick();
        // Each patient has images in both classes.
        for at in 0..64 {
            sandbox
                .write(&format!("data/{}/{folder}{}/{at}.png", class(at), at / 4), png(&photo(at)));
        }
        let (_, names) =
            sandbox.train_quickly("--set data.source=folders --set data.split.fraction=0.5");
        assert_whole_units(&names, 4, |name| name.split('/').nth(1).unwrap());
    }
}

#[test]
fn a_score_says_when_groups_are_on_both_sides_and_gives_the_unseen_ones() {
    // Of the 16 images that validate, 6 are of people whom training does not have.
    let cells = |at| format!("{},p{},{}", class(at), if at < 34 { at % 5 } else { at }, at >= 24);
    let sandbox = Sandbox::with_photos(40, "label,person,is_valid", cells);
    assert!(sandbox.ok("check --data data").stdout.contains("groups on both sides"));
    let printed = sandbox.ok("train --config quick.toml").stdout;
    for words in ["10 of the 16 validation images are of a group", "on 6 images of unseen groups"] {
        assert!(printed.contains(words), "{printed}");
    }
    assert!(
        sandbox.read("runs/quick-1/report.html").contains("groups that training does not have")
    );

    let scores = sandbox.json("validate");
    let table = sandbox.read("runs/quick-1/valid.csv");
    let rows = table.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>());
    let right = rows.filter(|row| stem(row[0]).parse::<usize>().unwrap() >= 34 && row[2] == row[3]);
    assert_eq!(number(&scores, "/unseen/metrics/accuracy"), right.count() as f64 / 6.0);

    let row =
        |at: usize| (format!("{at}.png"), png(&photo(at)), format!("{},p{}", class(at), at % 10));
    sandbox.lay_out("new", "label,person", (100..120).map(row));
    assert_eq!(sandbox.json("validate --data new")["unseen"]["images"], 10);
}

#[test]
fn predictions_are_not_taken_for_labels_unless_named() {
    let classes = Sandbox::quick();
    (0..12).for_each(|at| classes.write(&format!("data/{}/{at}.png", class(at)), png(&photo(at))));
    let truth = classes.json("check --data data")["digest"].clone();
    classes.train_quickly("--set data.source=folders");
    let values = Sandbox::with_photos(12, "price", |at| format!("{at}.5"));
    values.train_quickly("--set data.task=values");

    for (sandbox, table) in
        [(&classes, "runs/quick-1/valid.csv"), (&values, "runs/quick-1/history.csv")]
    {
        let mut predict = sandbox.command("predict --run ../runs/quick-1 .");
        let predictions = predict.current_dir(sandbox.path("data")).output().unwrap().stdout;
        sandbox.write("data/predictions.csv", predictions);
        sandbox.write("data/other.csv", sandbox.read(table));
    }
    assert_eq!(classes.json("check --data data")["digest"], truth);
    std::fs::remove_file(values.path("data/train.csv")).unwrap();
    values.fails("check --data data", &["no annotations", "`predictions.csv`"]);
    values.fails("validate --data data", &["holds no table", "`predictions.csv`"]);
    assert_eq!(values.json("check --data data/predictions.csv")["task"], "values");
}
