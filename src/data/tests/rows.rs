//! What the cells of a table mean, and tables with several rows for an image.

use super::*;
use crate::data::TaskKind;

#[test]
fn minus_one_is_absent_among_attributes_and_unknown_beside_zero() {
    let labels = |rows: &str| {
        let table = format!("fname,cat,dog,is_valid\n{rows}");
        Folder::with_table(table).recognised().unwrap().joined_labels()
    };
    assert_eq!(labels("a.png,1,-1,0\nb.png,-1,1,0\nc.png,-1,-1,1\n"), ["cat", "dog", ""]);
    assert_eq!(
        labels("a.png,1.0,-1.0,0\nb.png,0.0,1.0,0\nc.png,-1.0,,1\n"),
        ["cat+dog?", "dog", "cat?"]
    );

    let lone = Folder::with_rows("steering", 12, |row| (row as i32 % 3 - 1).to_string());
    assert_says(&lone.doubt(), &["could hold classes or amounts", "the 0/1 labels in `steering`"]);
    let classes = Folder::with_rows("label", 12, |row| (row as i32 % 3 - 1).to_string());
    assert_eq!(classes.recognised().unwrap().unlabelled, 4);
    assert_eq!(classes.answered("table.keep_outliers = true").unwrap().label_counts().len(), 3);
}

#[test]
fn many_rows_of_blanks_are_unlabelled_where_others_write_zeros() {
    let unlabelled = |cells: [&str; 3]| {
        Folder::with_rows("cat,dog", 12, |row| cells[row % 3].into())
            .recognised()
            .unwrap()
            .unlabelled
    };
    assert_eq!(unlabelled(["1,0", "0,1", ","]), 4);
    assert_eq!(unlabelled(["1,", ",1", ","]), 0);
}

#[test]
fn a_point_that_is_not_visible_is_masked() {
    for (header, seen, hidden) in [
        ("nose_x,nose_y,nose_v", "2", "0"),
        ("x1,y1,v1", "1.0", "0.0"),
        ("x,y,visible", "TRUE", "false"),
        ("Nose X,Nose Y,Nose Visibility", "0.9", "0"),
    ] {
        let folder = Folder::with_rows(&format!("{header},is_valid"), 3, |row| {
            format!("5,6,{},{}", if row == 1 { hidden } else { seen }, row == 2)
        });
        let point = Some([5.0, 6.0]);
        assert_eq!(folder.recognised().unwrap().points(), [[point], [None], [point]], "{header}");
    }
    let folder = Folder::with_table("fname,x,y,v\na.png,5,6,2\nb.png,5,6,hidden\n");
    assert_says(&folder.doubt(), &["train.csv:3: the visibility `hidden`"]);
}

#[test]
fn fractions_that_overshoot_are_still_no_pixels() {
    let folder = Folder::with_table("fname,x,y\na.png,0.5,0.2\nb.png,1.002,0.9\n");
    assert_says(&folder.doubt(), &["train.csv:2", "fractions"]);
}

#[test]
fn a_row_for_each_label_gives_one_image() {
    let table =
        "fname,label\na.png,hot dog\na.png,cat\nb.png,cat\nc.png,hot dog\nb.png,cat\nd.png,cat\n";
    let folder = Folder::with_table(table);
    for dataset in [folder.recognised().unwrap(), folder.open(MULTI)] {
        assert_eq!(dataset.joined_labels(), ["cat+hot dog", "cat", "hot dog", "cat"]);
    }
    assert_says(
        &folder.refusal(SINGLE),
        &["train.csv:3: the image is also on line 2", "multi-label"],
    );
}

#[test]
fn a_confidence_of_zero_means_absent() {
    let row = |image: usize, label: usize| {
        format!("{image},human,/m/{label},{}\n", u8::from(image % 2 == label))
    };
    let rows: String = (0..6).flat_map(|image| [row(image, 0), row(image, 1)]).collect();
    let folder = Folder::with_images((0..6).map(|image| format!("images/{image}.png")));
    folder.write("labels.csv", format!("ImageID,Source,LabelName,Confidence\n{rows}"));
    assert_eq!(folder.recognised().unwrap().joined_labels(), ["/m/0", "/m/1"].repeat(3));
    let spelt_out = rows.replace('\n', ".0E+00\n");
    folder.write("labels.csv", format!("ImageID,Source,LabelName,Confidence\n{spelt_out}"));
    assert_eq!(folder.recognised().unwrap().joined_labels(), ["/m/0", "/m/1"].repeat(3));

    // Without a column of labels, it is the target.
    let repeated = Folder::with_table("fname,target\na.png,1\nb.png,0\na.png,1\nc.png,1\n");
    assert_eq!(repeated.recognised().unwrap().joined_labels(), ["target", "", "target"]);
}

#[test]
fn a_row_for_each_point_gives_one_image() {
    let table = "fname,keypoint,x,y,visible,is_valid\na.png,nose,3,4,1,0\na.png,tail,5,6,1,0\n\
                 b.png,tail,7,8,1,1\nc.png,nose,9,9,0,0\nc.png,tail,3,3,1,0\n";
    let dataset = Folder::with_table(table).recognised().unwrap();
    assert_eq!(dataset.point_names, ["nose", "tail"]);
    assert_eq!(
        dataset.points(),
        [[Some([3.0, 4.0]), Some([5.0, 6.0])], [None, Some([7.0, 8.0])], [None, Some([3.0, 3.0])]]
    );
    let twice = Folder::with_table(table.replace("a.png,tail", "a.png,nose"));
    assert_says(&twice.doubt(), &["train.csv:3: `a.png` has `nose` twice"]);
    let unnamed = Folder::with_table("fname,x,y\na.png,3,4\na.png,5,6\nb.png,7,8\n");
    assert_says(&unnamed.doubt(), &["train.csv:3: the image is also on line 2", "column `point`"]);
}

#[test]
fn whole_numbers_are_never_a_regression_in_silence() {
    for (header, rows) in
        [("species", 25), ("target", 100), ("sorte", 100), ("bird", 40), ("bird_id", 30)]
    {
        let folder = Folder::with_rows(header, rows, |row| (row * 7 % 25 + 1).to_string());
        assert_says(&folder.doubt(), &["data.task=single-label", "data.task=values"]);
    }
    let folder = Folder::with_rows("diagnosis", 30, |row| (row % 3).to_string());
    assert_eq!(folder.answered(SINGLE).unwrap().label_counts().len(), 3);
    assert_eq!(folder.answered(VALUES).unwrap().columns, ["diagnosis"]);
    assert_eq!(folder.answered("table.labels = 'diagnosis'").unwrap().kind, TaskKind::SingleLabel);
}

#[test]
fn an_id_or_a_width_is_not_learned_unasked() {
    for (name, step) in [("width", 0), ("img_w", 0), ("sample", 7), ("photo_id", 17), ("n", 1)] {
        let cells = |row| format!("{},{row}.5", 640 + step * row);
        let folder = Folder::with_rows(&format!("{name},price"), 12, cells);
        let readings = ["columns=[\"price\"]", &format!("columns=[\"{name}\", \"price\"]")];
        assert_says(&folder.doubt(), &readings);
        assert_says(&folder.refusal(VALUES), &readings);
        assert_eq!(folder.answered("table.columns = ['price']").unwrap().columns, ["price"]);
    }
}

#[test]
fn spaces_within_class_names_are_asked_about() {
    let names = ["bear", "polar bear", "brown bear", "fox", "polar fox", "brown fox"];
    for header in ["label", "labels"] {
        let folder = Folder::with_rows(header, 24, |row| names[row % 6].into());
        assert_says(&folder.doubt(), &["could be one label or several"]);
        assert_eq!(folder.answered(SINGLE).unwrap().label_counts().len(), 6);
    }
}

#[test]
fn numbers_spelt_two_ways_are_one_class_or_asked_about() {
    let folder = Folder::with_rows("label", 12, |row| ["0", "1", "0.0", "1.0"][row % 4].into());
    assert_eq!(folder.recognised().unwrap().joined_labels(), ["0", "1"].repeat(6));
    let folder = Folder::with_table("fname,price\na.png,950\nb.png,12.500\n");
    assert_says(&folder.doubt(), &["train.csv:3", "`12.500` could be 12.5 or 12500"]);
}

#[test]
fn outliers_and_codes_for_a_blank_are_named_and_left_out() {
    let folder = |odd: &'static [(usize, &str)], usual: fn(usize) -> f64| {
        Folder::with_rows("price", 40, move |row| {
            odd.iter().find(|odd| odd.0 == row).map_or(usual(row).to_string(), |odd| odd.1.into())
        })
    };
    let lines = |folder: &Folder| -> Vec<_> {
        let dataset = folder.recognised().unwrap();
        let outliers = dataset.problems.iter().filter(|it| it.kind == ProblemKind::Outlier);
        let lines: Vec<_> = outliers.filter_map(|it| it.origin.line).collect();
        assert_eq!(dataset.items.len() + lines.len(), 40);
        lines
    };
    let both_ends = folder(&[(3, "123456"), (9, "-5000")], |row| row as f64 + 0.5);
    assert_eq!(lines(&both_ends), [5, 11]);
    assert_eq!(both_ends.answered("table.keep_outliers = true").unwrap().items.len(), 40);
    let blanks = &[(0, "-999"), (1, "-999"), (2, "-999"), (3, "-999"), (4, "-999")];
    assert_eq!(lines(&folder(blanks, |row| 1000.5 * row as f64)), [2, 3, 4, 5, 6]);
    assert_eq!(lines(&folder(&[(7, "999")], |row| 2.5 * row as f64)), [9]);
    assert_eq!(lines(&folder(blanks, |row| (row % 3) as f64 + 0.5)).len(), 5);
    // A long tail, two crowds, and a price that happens to be 999.
    assert!(lines(&folder(&[], |row| 1.4f64.powi(row as i32))).is_empty());
    assert!(lines(&folder(&[], |row| (row % 4 / 3 * 1_000_000 + row) as f64)).is_empty());
    assert!(lines(&folder(&[(0, "999")], |row| 20.5 * row as f64)).is_empty());
}

#[test]
fn each_target_is_offered_and_naming_one_is_enough() {
    let folder = Folder::with_rows("lesion_id,dx,age,edema,mass", 40, |row| {
        format!("L{},d{},{row}.5,{},{}", row / 2, row / 2 % 2, row % 2, row as i32 % 3 - 1)
    });
    assert_says(&folder.doubt(), &["table.labels=dx", "[\"age\"]", "[\"edema\", \"mass\"]"]);
    let found = folder.recognise("table.labels = 'dx'").unwrap();
    assert_says(
        &found.description,
        &["each `lesion_id` on one side", "columns `age`, `edema`, `mass`"],
    );
    assert_eq!(found.config.task, TaskKind::SingleLabel);
    let found = folder.recognise("table.columns = ['edema', 'mass']").unwrap();
    assert_eq!(found.config.task, TaskKind::MultiLabel);
}
