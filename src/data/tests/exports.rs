//! Tables that other programs write: Label Studio, DeepLabCut, Hugging Face and Excel.

use rust_xlsxwriter::Workbook;
use serde_json::{Value, json};

use super::*;

fn photos() -> Folder {
    Folder::with_images(["a", "b", "c", "d", "e"].map(|name| format!("images/{name}.png")))
}

/// A task of Label Studio, with an annotation for each list of `results`.
fn task(image: &str, results: &[Value]) -> Value {
    let annotations: Vec<_> =
        results.iter().map(|it| json!({"result": it, "was_cancelled": false})).collect();
    let guess = json!([{"result": [choices(&["Guess"])]}]);
    json!({"id": 1, "data": {"image": format!("/data/upload/1/0a1b2c3d-{image}.png")}, "annotations": annotations, "predictions": guess})
}

fn choices(labels: &[&str]) -> Value {
    json!({"from_name": "animal", "type": "choices", "value": {"choices": labels}})
}

#[test]
fn label_studios_three_exports_read_alike() {
    let mut skipped = task("e", &[json!([choices(&["Cat"])])]);
    skipped["annotations"][0]["was_cancelled"] = true.into();
    let full = json!([
        task("a", &[json!([choices(&["Cat", "Polar bear"])])]),
        task("b", &[json!([choices(&["Polar bear"])])]),
        task("c", &[json!([choices(&["Cat"])])]),
        task("d", &[json!([])]),
        skipped,
    ]);
    let least = json!([
        {"image": "/data/upload/1/a.png", "id": 1, "animal": {"choices": ["Cat", "Polar bear"]}, "annotation_id": 1},
        {"image": "/data/upload/1/b.png", "id": 2, "animal": "Polar bear", "annotation_id": 2},
        {"image": "/data/upload/1/c.png", "id": 3, "animal": "Cat", "annotation_id": 3},
        {"image": "/data/upload/1/d.png", "id": 4, "annotation_id": 4},
        {"image": "/data/upload/1/e.png", "id": 5},
    ]);
    let table = r#"annotation_id,annotator,animal,image,lead_time
1,1,"{""choices"": [""Cat"", ""Polar bear""]}",/data/upload/1/a.png,2.5
2,1,Polar bear,/data/upload/1/b.png,3.5
3,1,Cat,/data/upload/1/c.png,1.5
4,1,,/data/upload/1/d.png,1.5
,,,/data/upload/1/e.png,
"#;
    for (name, text) in
        [("1.json", full.to_string()), ("2.json", least.to_string()), ("3.csv", table.into())]
    {
        let folder = photos();
        folder.write(name, text);
        let dataset = folder.recognised().unwrap();
        assert_eq!(dataset.joined_labels(), ["Cat+Polar bear", "Polar bear", "Cat", ""], "{name}");
        assert_eq!(dataset.unlabelled, 1, "{name}");
    }
}

#[test]
fn annotators_who_disagree_are_not_merged_into_two_labels() {
    let [cat, dog] = ["Cat", "Dog"].map(|label| json!([choices(&[label])]));
    let folder = photos();
    folder.write(
        "export.json",
        json!([task("a", &[cat.clone(), dog.clone()]), task("b", &[cat]), task("c", &[dog])])
            .to_string(),
    );
    assert_says(&folder.doubt(), &["a.png`: the image is also listed earlier, with another label"]);
}

#[test]
fn label_studios_regions_give_labels_or_points() {
    let region = |kind: &str, name: &str, x: f64| json!({"from_name": "tag", "type": kind, "original_width": 40, "original_height": 30, "value": {"x": x, "y": 50, kind: [name]}});
    let open = |kind| {
        let folder = photos();
        let both = json!([region(kind, "nose", 25.0), region(kind, "tail", 50.0)]);
        let tasks = [
            task("a", std::slice::from_ref(&both)),
            task("b", &[json!([region(kind, "tail", 75.0)])]),
            task("c", &[both]),
        ];
        folder.write("export.json", json!(tasks).to_string());
        folder.recognised().unwrap()
    };
    assert_eq!(open("rectanglelabels").joined_labels(), ["nose+tail", "tail", "nose+tail"]);
    let points = open("keypointlabels");
    assert_eq!(points.point_names, ["nose", "tail"]);
    assert_eq!(
        points.points()[..2],
        [[Some([10.0, 15.0]), Some([20.0, 15.0])], [None, Some([30.0, 15.0])]]
    );
}

#[test]
fn deeplabcuts_videos_are_read_by_name_and_kept_apart() {
    let folder = Folder::with_images(
        ["one/1", "one/2", "two/1", "two/2"].map(|it| format!("labeled-data/{it}.png")),
    );
    folder.write(
        "labeled-data/one/CollectedData_me.csv",
        "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n\
         labeled-data\\one\\1.png,3.125,4,5,6\nlabeled-data\\one\\2.png,3,4,,\n",
    );
    folder.write(
        "labeled-data/two/CollectedData_me.csv",
        "scorer,,,me,me,me,me\nbodyparts,,,tail,tail,nose,nose\ncoords,,,x,y,x,y\n\
         labeled-data,two,1.png,7,8,9,10\nlabeled-data,two,2.png,7,8,9,10\n",
    );
    folder.write("config.yaml", "Task: mice\n");
    fs::create_dir(folder.place("videos")).unwrap();
    let dataset = folder.recognised().unwrap();
    assert_eq!(dataset.point_names, ["nose", "tail"]);
    assert_eq!(
        dataset.points()[..3],
        [
            [Some([3.125, 4.0]), Some([5.0, 6.0])],
            [Some([3.0, 4.0]), None],
            [Some([9.0, 10.0]), Some([7.0, 8.0])]
        ]
    );
    assert!(dataset.valid == [0, 1] || dataset.valid == [2, 3], "{:?}", dataset.valid);
}

#[test]
fn json_lines_are_rows() {
    let folder = photos();
    let lines = r#"{"file_name": "a.png", "labels": ["caf\u00e9", "a, b"]}

{"labels": [], "file_name": "b.png"}
{"file_name": "c.png", "labels": ["café"]}
"#;
    folder.write("metadata.jsonl", lines);
    assert_eq!(folder.recognised().unwrap().joined_labels(), ["a, b+café", "", "café"]);
    folder.write("metadata.jsonl", lines.replace("[]", "[").replace("\"c.png\"", "c"));
    assert_says(&folder.doubt(), &["metadata.jsonl:3", "metadata.jsonl:4"]);
}

#[test]
fn a_workbook_reads_as_its_csv_would() {
    let folder = photos();
    let mut workbook = Workbook::new();
    workbook
        .add_worksheet()
        .set_name("About")
        .unwrap()
        .write_row(0, 0, ["Prices", "of May"])
        .unwrap();
    let fill = |workbook: &mut Workbook, name: &str, last: &str| {
        let sheet = workbook.add_worksheet().set_name(name).unwrap();
        sheet
            .write(0, 1, "A title")
            .unwrap()
            .write_row(2, 1, ["File", "Price", "is_valid"])
            .unwrap();
        sheet.write_column(3, 1, ["a.png", "b.png", last]).unwrap();
        sheet.write_column(3, 2, [12.125, 950.0, 3.0]).unwrap();
        sheet.write_column(3, 3, [false, false, true]).unwrap();
        workbook.save(folder.place("labels.xlsx")).unwrap();
    };
    fill(&mut workbook, "May", "c.png");
    folder.write("~$labels.xlsx", "a lock");
    let dataset = folder.recognised().unwrap();
    assert_eq!(
        dataset.annotations(),
        [12.125, 950.0, 3.0].map(|it| Annotation::Values(vec![it])).each_ref()
    );
    assert_eq!(dataset.valid, [2]);

    fill(&mut workbook, "June", "gone.png");
    assert_says(&folder.doubt(), &["data.table.sheet=May", "data.table.sheet=June"]);
    let refusal = folder.answered("table.sheet = 'June'").err().unwrap();
    assert_says(&refusal.to_string(), &["labels.xlsx:6: there is no image"]);
    folder.write("labels.xlsx", "fname,price\n");
    assert_says(&folder.doubt(), &["cannot read the workbook"]);
}
