//! Data that comes without a config.

use super::*;
use crate::data::TaskKind::{self, MultiLabel, Points, SingleLabel, Values};

/// A table of twelve rows that go round `cells`.
fn table(header: &str, cells: &[&str]) -> Folder {
    Folder::with_rows(header, 12, |row| cells[row % cells.len()].into())
}

#[test]
fn a_tables_columns_tell_its_task() {
    let cases: &[(&str, &[&str], TaskKind, &str)] = &[
        ("labels", &["cat dog", "cat", "dog bird"], MultiLabel, "cat+dog"),
        ("labels,notes", &["traffic light,dusk", ",", "car,"], MultiLabel, "traffic light"),
        (
            "breed",
            &["golden retriever", "labrador retriever", "pug"],
            SingleLabel,
            "golden retriever",
        ),
        ("label,width", &["007,40", "8,40"], SingleLabel, "007"),
        ("sex", &["F", "F", "M"], SingleLabel, "F"),
        ("person", &["Ann Lee", "Bo"], SingleLabel, "Ann Lee"),
        ("cat,date,person,train", &["0,1,1,1", "1,0,0,0"], MultiLabel, "date+person+train"),
        ("x,y", &["3,4"], Points, ""),
        ("x0,y0,x1,y1,person", &["3,4,5,6,ann", "3,4,5,6,bo"], Points, ""),
        ("x_nose,y_nose", &["3,4"], Points, ""),
        ("nose_x,nose_y,Left Eye X,Left Eye Y", &["3,4,5,6"], Points, ""),
        ("noseX,noseY", &["3,4"], Points, ""),
        ("xNose,yNose", &["3,4"], Points, ""),
        ("x_ray,yawn", &["1,0", "0,1"], MultiLabel, "x_ray"),
        ("XRAY,YRAY,max,may", &["0.5,2,3,4"], Values, ""),
        ("y", &["0.5", "2"], Values, ""),
        ("count", &["0", "1", "1", "2"], Values, ""),
    ];
    for &(header, cells, task, first) in cases {
        let dataset = table(header, cells).recognised().unwrap();
        assert_eq!((dataset.kind, dataset.joined_labels()[0].as_str()), (task, first), "{header}");
    }
}

#[test]
fn two_readings_are_asked_about() {
    let cases: &[(&str, &[&str], &str)] = &[
        (
            "label",
            &["hot dog", "dog", "pizza"],
            "`hot dog` in `label` could be one label or several",
        ),
        ("labels", &["red car", "blue car"], "could be one label or several"),
        ("labels", &["a;b", "a|b"], "data.table.delimiter"),
        ("diagnosis", &["0", "1", "2"], "`diagnosis` could hold classes or amounts"),
        ("label", &["0.25", "1.5"], "could hold classes or amounts"),
        ("mass", &["2 kg", "3.5 kg"], "could hold classes or amounts"),
        ("breed,age", &["pug,3", "collie,9"], "any of `breed`, `age` could be the target"),
        ("label,x,y", &["cat,3,4", "dog,5,6"], "could be the target"),
        ("label,person,video", &["cat,a,b", "dog,c,d", "dog,a,d"], "data.split.group"),
    ];
    for &(header, cells, message) in cases {
        assert_says(&table(header, cells).doubt(), &[message, "set data."]);
    }
}

#[test]
fn the_table_is_train_csv_or_the_one_named() {
    let folder = Folder::with_images(["images/a.png", "images/b.png"]);
    folder.write("points.csv", "fname,x,y,person\na.png,3,4,ann\nb.png,5,6,bo\n");
    folder.write("tags.csv", "fname,tags\na.png,cat dog\nb.png,cat\n");
    assert_says(&folder.doubt(), &["`points.csv`, `tags.csv`", "data.table.file=tags.csv"]);

    let named = layout::recognise(&folder.path().join("points.csv"), &Default::default()).unwrap();
    assert_says(&named.description, &["points", "in images/", "each `person` on one side"]);
    folder.copy("tags.csv", "train.csv");
    assert_eq!(folder.recognised().unwrap().kind, MultiLabel);
}

#[test]
fn images_without_annotations_are_not_taken_for_classes() {
    for names in
        [["a.png", "b.png"], ["train/a.png", "test/a.png"], ["images/a.png", "masks/a.png"]]
    {
        assert_says(&Folder::with_images(names).doubt(), &["found no annotations"]);
    }
}
