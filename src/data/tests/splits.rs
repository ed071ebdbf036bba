//! The user's own splits, and those that are drawn.

use std::collections::BTreeSet;

use super::*;

#[test]
fn a_drawn_split_holds_out_about_a_fifth_and_follows_the_seed() {
    let folder = Folder::with_rows("label", 400, |row| format!("c{}", row % 3));
    let valid = |seed| folder.try_open(SINGLE, seed).unwrap().valid;
    assert!((60..100).contains(&valid(0).len()));
    assert_eq!(valid(0), valid(0));
    assert_ne!(valid(0), valid(1));
    let half = folder.open(&format!("{SINGLE}\nsplit.fraction = 0.5"));
    assert!((175..225).contains(&half.valid.len()));
}

#[test]
fn images_and_groups_keep_their_side_as_the_data_grows() {
    let folder = Folder::with_images((0..300).map(|image| format!("{image}.png")));
    for header in ["fname,label,note", "fname,label,person"] {
        let valid = |images: usize, seed| {
            // New rows come first, and join old groups as well as new ones.
            let row = |image| format!("{image}.png,c{},p{}\n", image % 3, image % 80);
            let rows: String = (0..images).rev().map(row).collect();
            folder.write("train.csv", format!("{header}\n{rows}"));
            let dataset = folder.try_open(SINGLE, seed).unwrap();
            let numbers = dataset.valid.iter().map(|item| images - 1 - item);
            numbers.filter(|&image| image < 150).collect::<BTreeSet<_>>()
        };
        for seed in 0..3 {
            let before = valid(150, seed);
            assert_eq!([valid(151, seed), valid(300, seed)], [before.clone(), before]);
        }
    }
}

#[test]
fn a_class_of_four_images_is_on_both_sides() {
    let class = |row: usize| format!("c{}", (row / 4).min(5));
    let folder = Folder::with_rows("label", 60, class);
    for seed in 0..20 {
        for fraction in [0.05, 0.2, 0.9] {
            let dataset =
                folder.try_open(&format!("{SINGLE}\nsplit.fraction = {fraction}"), seed).unwrap();
            assert!(
                dataset.label_counts().values().all(|count| count.train > 0 && count.valid > 0)
            );
        }
    }
}

#[test]
fn the_smallest_sets_still_have_a_validation_image() {
    let dataset = Folder::with_table("fname,label\na.png,cat\nb.png,dog\nc.png,dog\n").open(SINGLE);
    assert_eq!((dataset.train.len(), dataset.valid.len()), (2, 1));
    assert_says(
        &Folder::with_table("fname,label\na.png,cat\nb.png,dog\n").refusal(SINGLE),
        &["no image can validate"],
    );
}

#[test]
fn a_drawn_split_keeps_copies_and_groups_together_and_trains_every_label() {
    // Ten people, of whom 0 to 3 each have a label of their own. Images 24 and 35 are copies.
    let folder = Folder::with_rows("labels,person", 40, |row| {
        format!(
            "common {},p{}",
            if row < 4 { format!("rare{row}") } else { String::new() },
            row % 10
        )
    });
    folder.copy("24.png", "35.png");
    let mut seen = BTreeSet::new();
    for seed in 0..12 {
        for config in [
            MULTI.to_owned(),
            format!("{MULTI}\nsplit.fraction = 0.5"),
            format!("{MULTI}\nsplit = {{ group = 'person', stratify = true }}"),
        ] {
            let dataset = folder.try_open(&config, seed).unwrap();
            assert_eq!(dataset.train.len() + dataset.valid.len(), 40);
            assert_eq!(dataset.valid.contains(&24), dataset.valid.contains(&35));
            assert!(dataset.label_counts().values().all(|count| count.train > 0));
            let people: BTreeSet<_> = dataset.valid.iter().map(|item| item % 10).collect();
            assert_eq!(dataset.valid.len(), 4 * people.len(), "{config}");
            if !config.contains("fraction") {
                assert!((1..=6).contains(&people.len()));
                seen.extend(people);
            }
        }
    }
    assert!(seen.len() > 2, "every seed held out {seen:?}");

    let by_image = folder.open(&format!("{MULTI}\nsplit.group = 'fname'"));
    let people: BTreeSet<_> = by_image.valid.iter().map(|item| item % 10).collect();
    assert!(people.len() > 2);
}

#[test]
fn a_stratified_split_holds_out_each_labels_share() {
    let folder = Folder::with_rows("label", 55, |row| {
        ["a", "b", "c"][usize::from(row >= 5) + usize::from(row >= 15)].into()
    });
    for seed in 0..5 {
        let dataset = folder.try_open(&format!("{SINGLE}\nsplit.stratify = true"), seed).unwrap();
        assert_eq!(
            dataset.label_counts().values().map(|count| count.valid).collect::<Vec<_>>(),
            [1, 2, 8]
        );
    }
}

#[test]
fn folders_and_lists_name_the_validation_images() {
    let folder = Folder::with_images(["1/a.png", "13/a.png", "13/b.png", "2/c.png"]);
    folder.write("train.csv", "fname,labels\n1/a.png,x\n13/a.png,x\n13/b.png,x\n2/c.png,x\n");
    assert_eq!(folder.open(&format!("{MULTI}\nsplit.folders = ['1', '2']")).valid, [0, 3]);
    assert_says(&folder.refusal(&format!("{MULTI}\nsplit.folders = ['3']")), &["names `3`"]);
    let grouped = folder.open(&format!("{MULTI}\nsplit = {{ group = 'folder', fraction = 0.5 }}"));
    assert_eq!(grouped.valid.contains(&1), grouped.valid.contains(&2));

    let by_list = format!("{MULTI}\nsplit.list = 'valid.txt'");
    folder.write("valid.txt", "\u{feff}13\\a.png\r\n\r\nc\r\n");
    assert_eq!(folder.open(&by_list).valid, [1, 3]);
    folder.write("valid.txt", "a.png\nz.png\n");
    assert_says(
        &folder.refusal(&by_list),
        &["valid.txt:1: `a.png` could be any of", "valid.txt:2: the data has no image"],
    );
}

#[test]
fn a_list_may_name_an_image_that_is_skipped() {
    let folder = Folder::with_table("fname,labels\na.png,x\nb.png,x\ngone.png,x\n");
    folder.write("valid.txt", "gone.png\nb.png\n");
    let by_list = format!("{MULTI}\nsplit.list = 'valid.txt'");
    assert_says(&folder.refusal(&by_list), &["valid.txt:1", "skip_unreadable"]);
    assert_eq!(folder.open(&format!("{by_list}\nskip_unreadable = true")).valid, [1]);
}

/// The data with each of `count` folds validating.
fn folds(folder: &Folder, config: &str, count: usize) -> Vec<Dataset> {
    let open = |fold| folder.open(&format!("{config}\nsplit.folds = {count}\nsplit.fold = {fold}"));
    (1..=count).map(open).collect()
}

#[test]
fn folds_share_out_every_image_and_every_class() {
    let folder = Folder::with_rows("label", 40, |row| ["a", "b"][usize::from(row >= 8)].into());
    let folds = folds(&folder, SINGLE, 4);
    let all: BTreeSet<_> = folds.iter().flat_map(|fold| &fold.valid).collect();
    assert_eq!(all.len(), 40);
    for fold in &folds {
        assert_eq!((fold.train.len(), fold.valid.len()), (30, 10));
        assert_eq!(fold.label_counts()["a"].valid, 2);
        assert_eq!(fold.digest(), folds[0].digest());
    }
}

#[test]
fn folds_keep_groups_and_copies_together_and_leave_validation_alone() {
    // Ten people, of whom 8 and 9 validate and 0 has a label of their own. 24 and 35 are copies.
    let folder = Folder::with_rows("labels,person,is_valid", 40, |row| {
        format!("x {},p{},{}", if row == 0 { "rare" } else { "" }, row % 10, row % 10 >= 8)
    });
    folder.copy("24.png", "35.png");
    for config in [MULTI.to_owned(), format!("{MULTI}\nsplit.group = 'person'")] {
        let mut validated = Vec::new();
        for fold in folds(&folder, &config, 3) {
            let people =
                |side: &[usize]| side.iter().map(|item| item % 10).collect::<BTreeSet<_>>();
            assert!(people(&fold.train).is_disjoint(&people(&fold.valid)));
            assert_eq!(fold.train.len() + fold.valid.len(), 32);
            assert_eq!(fold.valid.contains(&24), fold.valid.contains(&35));
            validated.extend(people(&fold.valid));
        }
        validated.sort_unstable();
        assert_eq!(validated, [1, 2, 3, 4, 5, 6, 7]);
    }
    let too_many = format!("{MULTI}\nsplit = {{ folds = 7, fold = 7 }}");
    assert_says(&folder.refusal(&too_many), &["use fewer folds"]);
    // The intervals need the groups of a given split too.
    assert_eq!(folder.open(MULTI).clusters[18], 8);
}

#[test]
fn a_table_may_name_the_sides_by_their_folders() {
    let folder = Folder::with_images(["train/a.png", "valid/b.png", "valid/c.png"]);
    for start in ["", "./", ".\\"] {
        let rows = ["train/a", "valid/b", "valid/c"].map(|name| format!("{start}{name}.png,x\n"));
        folder.write("train.csv", format!("fname,labels\n{}", rows.concat()));
        assert_eq!(folder.open(MULTI).valid, [1, 2], "{start}");
    }
}

#[test]
fn a_split_that_cannot_work_is_refused() {
    let folder = Folder::with_table("fname,labels,all,none\na.png,x,1,0\nb.png,x,1,0\n");
    for (split, message) in [
        ("column = 'all'", "none is left for training"),
        ("column = 'none'", "no image validates"),
        ("column = 'all'\nfraction = 0.5", "two splits"),
        ("folds = 2", "go together"),
        ("folds = 2\nfold = 0", "from 1 to 2"),
        ("fraction = 20", "at least 0 and less than 1"),
    ] {
        assert_says(&folder.refusal(&format!("{MULTI}\n[split]\n{split}")), &[message]);
    }
}
