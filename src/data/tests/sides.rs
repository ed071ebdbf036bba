//! The sides that data brings along, as folders, tables and columns.

use super::*;

/// Two cats and a dog below each of `folders`.
fn classes_in(folders: &[&str]) -> Folder {
    let names = ["cat/1.png", "cat/2.png", "dog/1.png"];
    Folder::with_images(
        folders.iter().flat_map(|folder| names.map(|name| format!("{folder}/{name}"))),
    )
}

#[test]
fn a_side_is_never_a_class() {
    for (folders, counts) in [
        (&["Training", "Testing"][..], [3, 3, 0, 0]),
        (&["training_set", "test_set"], [3, 3, 0, 0]),
        (&["seg_train/seg_train", "seg_test/seg_test"], [3, 3, 0, 0]),
        (&["train2017", "val2017", "test2017"], [3, 3, 3, 0]),
        (&["archive/TrainImages", "archive/validation", "archive/test"], [3, 3, 3, 0]),
        (&["train/images", "val/images"], [3, 3, 0, 0]),
        (&["Car_Train", "holdout"], [3, 3, 0, 0]),
        (&["Trainingsdaten", "Testdaten"], [3, 3, 0, 0]),
    ] {
        let dataset = classes_in(folders).recognised().unwrap();
        assert_eq!(dataset.counts(), counts, "{folders:?}");
        assert_eq!(Vec::from_iter(dataset.label_counts().into_keys()), ["cat", "dog"]);
    }
    let within = ["cat/train/1.png", "cat/val/2.png", "dog/train/1.png", "dog/test/2.png"];
    assert_eq!(Folder::with_images(within).recognised().unwrap().counts(), [2, 1, 1, 0]);
    assert_says(
        &classes_in(&["data/train", "data/test", "figures"]).doubt(),
        &["`data` is divided"],
    );
}

#[test]
fn a_class_may_mention_a_side() {
    let names =
        ["bullet_train/a/1.png", "bullet_train/b/1.png", "test tube/c/1.png", "test tube/d/1.png"];
    let dataset = Folder::with_images(names).recognised().unwrap();
    assert_eq!(Vec::from_iter(dataset.label_counts().into_keys()), ["bullet_train", "test tube"]);
}

#[test]
fn a_test_side_validates_only_where_no_other_does() {
    let folder = classes_in(&["train", "test"]);
    assert_says(
        &folder.description(),
        &["the test side, `test`, since there is no validation side"],
    );
    assert_says(
        &folder.recognised().unwrap().caveats().collect::<String>(),
        &["test side validates"],
    );
    for split in ["split.fraction = 0.3", "split = { folds = 2, fold = 1 }", "split.version = 1"] {
        let dataset = folder.answered(split).unwrap();
        assert_eq!((dataset.items.len(), dataset.test), (3, 3), "{split}");
    }
    assert_eq!(folder.answered("split.folders = ['test']").unwrap().counts(), [3, 3, 0, 0]);
}

#[test]
fn the_test_side_is_opened_on_request_and_cannot_stop_training() {
    let folder = classes_in(&["train", "valid", "test"]);
    let open = || Dataset::open_for_test(&toml::from_str(FOLDERS).unwrap(), folder.path(), &Silent);
    let test = open().unwrap();
    assert_eq!(test.names(&test.valid), ["test/cat/1.png", "test/cat/2.png", "test/dog/1.png"]);

    folder.write("test/cat/1.png", "");
    assert_eq!(folder.recognised().unwrap().counts(), [3, 3, 3, 0]);
    assert!(open().unwrap().require_readable().is_err());
    fs::remove_dir_all(folder.place("test")).unwrap();
    assert_says(&open().err().unwrap().to_string(), &["has no test side"]);
}

#[test]
fn a_side_without_class_folders_is_unlabelled_or_refused() {
    let folder = classes_in(&["train"]);
    folder.draw("test/unknown/1.png");
    assert_eq!(folder.recognised().unwrap().unlabelled, 1);
    folder.draw("val/images/1.png");
    assert_says(&folder.doubt(), &["val/ has no class folders"]);
    assert_eq!(folder.answered("split.fraction = 0.2").unwrap().unlabelled, 2);
}

#[test]
fn each_side_may_have_a_table() {
    for (tables, folders) in [
        (["train.csv", "valid.csv", "test.csv"], ["images"; 3]),
        (["labels_train.tsv", "labels_val.tsv", "labels_test.tsv"], ["images"; 3]),
        (["annotations/train.csv", "annotations/dev.csv", "annotations/test.csv"], ["images"; 3]),
        (
            ["train/metadata.csv", "validation/metadata.csv", "test/metadata.csv"],
            ["train", "validation", "test"],
        ),
        (["train.csv", "valid.csv", "test.csv"], ["train_images", "val_images", "test_images"]),
        (["train.csv", "valid.csv", "test.csv"], ["images/train", "images/val", "images/test"]),
    ] {
        let folder = Folder::with_images([""; 0]);
        for (side, (table, images)) in tables.into_iter().zip(folders).enumerate() {
            // Sides with folders of their own use the same names.
            let [a, b] = ["a", "b"]
                .map(|it| format!("{it}{}.png", if images == "images" { side } else { 0 }));
            [&a, &b].iter().for_each(|name| folder.draw(&format!("{images}/{name}")));
            match side {
                0 => folder.write(table, format!("file_name,cat,dog\n{a},1,0\n{b},0,1\n")),
                _ => folder.write(table, format!("Dog,file_name,Cat\n1,{a},0\n1,{b},1\n")),
            }
        }
        let dataset = folder.recognised().unwrap();
        assert_eq!(dataset.counts(), [2, 2, 2, 0], "{tables:?}");
        assert_eq!(dataset.joined_labels(), ["cat", "dog", "dog", "cat+dog"], "{tables:?}");
        assert!(dataset.items[2].path.starts_with(folder.path().join(folders[1])), "{folders:?}");
    }
}

#[test]
fn a_test_table_without_answers_is_left_out_and_a_validation_table_refused() {
    let folder = Folder::with_rows("label", 12, |row| format!("c{}", row % 2));
    folder.write("test.csv", "fname,size\nx.png,3\n");
    folder.write("sample_submission.csv", "fname,label\nx.png,c0\n");
    assert_eq!(folder.recognised().unwrap().items.len(), 12);
    assert_says(&folder.description(), &["not used: `sample_submission.csv`, `test.csv`"]);
    folder.copy("test.csv", "valid.csv");
    assert_says(&folder.doubt(), &["valid.csv:1: there is no column `label`"]);
}

#[test]
fn a_column_may_name_the_sides_in_many_ways() {
    for (header, cells, counts) in [
        ("is_train", ["1", "1", "0", "0"], [2, 2, 0, 0]),
        ("isTraining", ["TRUE", "TRUE", "TRUE", "FALSE"], [3, 1, 0, 0]),
        ("test", ["0", "0", "0", "1"], [3, 1, 0, 0]),
        ("split", ["train", "train", "val", "test"], [2, 1, 1, 0]),
        ("Usage", ["Training", "Training", "PublicTest", "PrivateTest"], [2, 2, 0, 0]),
        ("is_valid,is_test", ["0,0", "0,0", "1,0", "0,1"], [2, 1, 1, 0]),
    ] {
        let row = |row: usize| format!("{},{},{}", row % 2, 1 - row % 2, cells[row]);
        let dataset = Folder::with_rows(&format!("cat,dog,{header}"), 4, row).recognised().unwrap();
        assert_eq!((dataset.counts(), dataset.label_counts().len()), (counts, 2), "{header}");
    }
}

#[test]
fn augmented_copies_of_a_photo_stay_on_one_side() {
    let names: Vec<_> =
        (0..60).map(|file| format!("img{}_jpg.rf.{file:032x}.jpg", file / 3)).collect();
    let folder = Folder::with_images(&names);
    let row = |(file, name): (usize, &String)| {
        format!("{name}, {}, {}\n", file / 3 % 2, 1 - file / 3 % 2)
    };
    folder.write(
        "_classes.csv",
        format!("filename, A b, C\n{}", names.iter().enumerate().map(row).collect::<String>()),
    );
    let dataset = folder.recognised().unwrap();
    assert!(
        dataset.valid.iter().all(|file| dataset.valid.contains(&(file / 3 * 3 + (file + 1) % 3)))
    );
}
