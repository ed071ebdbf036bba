//! VOC, COCO and YOLO.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn xml(classes: &[&str]) -> String {
    let object = |class| {
        format!(
            "<object><name>{class}</name><difficult>1</difficult><part><name>head</name></part></object>\n"
        )
    };
    let objects: String = classes.iter().map(object).collect();
    format!(
        "<annotation>\n<filename>old.jpg</filename><owner><name>Ann</name></owner>\n{objects}</annotation>"
    )
}

fn voc() -> Folder {
    let folder = Folder::with_images([""; 0]);
    let images: [&[&str]; 5] = [&["cat", "train", "cat"], &["R&amp;D"], &[], &["cat"], &["cat"]];
    for (image, classes) in images.iter().enumerate() {
        folder.draw(&format!("VOCdevkit/VOC2007/JPEGImages/{image}.jpg"));
        folder.draw(&format!("VOCdevkit/VOC2007/SegmentationClass/{image}.png"));
        folder.write(&format!("VOCdevkit/VOC2007/Annotations/{image}.xml"), xml(classes));
    }
    for (list, lines) in [
        ("train", "0\n1\n"),
        ("val", "2\r\n"),
        ("trainval", "0\n1\n2\n"),
        ("test", "3\n"),
        ("train_val", "0 -1\n"),
    ] {
        folder.write(&format!("VOCdevkit/VOC2007/ImageSets/Main/{list}.txt"), lines);
    }
    folder
}

#[test]
fn voc_gives_the_classes_of_its_objects_and_the_sides_of_its_lists() {
    let folder = voc();
    let dataset = folder.recognised().unwrap();
    assert_eq!(dataset.joined_labels(), ["cat+train", "R&D", ""]);
    assert_eq!(dataset.counts(), [2, 1, 1, 0]);
    assert_says(&folder.description(), &["VOC's objects", "not used: `SegmentationClass/`"]);
    assert_says(
        &dataset.reported(ProblemKind::UnlistedImage, Severity::Warning).concat(),
        &["1 of its files"],
    );

    let beside = Folder::with_images(["train/a.jpg", "train/b.jpg", "valid/a.jpg"]);
    ["train/a", "train/b", "valid/a"]
        .iter()
        .for_each(|it| beside.write(&format!("{it}.xml"), xml(&["cat"])));
    assert_eq!(beside.recognised().unwrap().counts(), [2, 1, 0, 0]);
}

#[test]
fn every_fault_of_voc_is_listed_with_its_place() {
    let folder = voc();
    folder.write("VOCdevkit/VOC2007/Annotations/0.xml", xml(&["cat", ""]));
    folder.write("VOCdevkit/VOC2007/Annotations/1.xml", &xml(&["cat"])[..90]);
    folder.write(
        "VOCdevkit/VOC2007/Annotations/2.xml",
        format!("<annotation>{}", "<a>".repeat(200_000)),
    );
    folder.write("VOCdevkit/VOC2007/ImageSets/Main/val.txt", "2\n9\n");
    assert_says(
        &folder.doubt(),
        &[
            "0.xml: the object on line 4 has no name",
            "1.xml: the XML is damaged",
            "2.xml: ",
            "val.txt:2: `9` has no XML file",
        ],
    );
}

/// `objects` has an image's number, a category and perhaps points for each.
fn coco(images: usize, objects: &[(usize, usize, &[u32])]) -> Value {
    let image = |image| json!({"id": image + 10, "file_name": format!("{image}.jpg")});
    let object = |&(image, category, points): &(usize, usize, &[u32])| json!({"image_id": image + 10, "category_id": category, "keypoints": points, "segmentation": [[1.5]]});
    json!({
        "info": {},
        "images": (0..images).map(image).collect::<Vec<_>>(),
        "annotations": objects.iter().map(object).collect::<Vec<_>>(),
        "categories": [
            {"id": 1, "name": "cat", "keypoints": ["nose", "tail"]},
            {"id": 7, "name": "traffic light", "keypoints": ["tail", "nose"]},
        ],
    })
}

#[test]
fn coco_gives_the_classes_of_its_objects() {
    for (files, folders) in [
        (
            ["annotations/instances_train2017.json", "annotations/instances_val2017.json"],
            ["train2017", "val2017"],
        ),
        (["train/_annotations.coco.json", "valid/_annotations.coco.json"], ["train", "valid"]),
    ] {
        let folder = Folder::with_images(
            folders.iter().flat_map(|it| [0, 1].map(|image| format!("{it}/{image}.jpg"))),
        );
        folder.write(files[0], coco(2, &[(0, 1, &[]), (0, 7, &[]), (0, 1, &[])]).to_string());
        folder.write(files[1], format!("\u{feff}{:#}", coco(2, &[(1, 7, &[])])));
        folder.write("annotations/captions_train2017.json", r#"{"images": [{"id": 1}]}"#);
        let dataset = folder.recognised().unwrap();
        assert_eq!(dataset.joined_labels(), ["cat+traffic light", "", "", "traffic light"]);
        assert_eq!(dataset.valid, [2, 3]);
    }
}

#[test]
fn cocos_points_need_one_object_an_image() {
    let folder = Folder::with_images((0..3).map(|image| format!("images/{image}.jpg")));
    let (seen, half): (&[u32], &[u32]) = (&[3, 4, 2, 5, 6, 1], &[7, 8, 2, 0, 0, 0]);
    folder.write(
        "all.json",
        coco(3, &[(0, 1, seen), (1, 7, half), (2, 1, seen), (2, 1, seen)]).to_string(),
    );
    let dataset = folder.recognised().unwrap();
    assert_eq!(
        (&dataset.point_names[..], dataset.unlabelled),
        (&["nose", "tail"].map(String::from)[..], 1)
    );
    assert_eq!(dataset.points(), [[Some([3.0, 4.0]), Some([5.0, 6.0])], [None, Some([7.0, 8.0])]]);

    folder.write("all.json", coco(2, &[(0, 1, seen), (1, 1, seen), (1, 1, seen)]).to_string());
    assert_says(&folder.doubt(), &["data.task=multi-label", "data.task=points"]);
}

#[test]
fn every_fault_of_coco_is_listed() {
    let folder = Folder::with_images(["images/0.jpg", "images/1.jpg"]);
    let text = coco(3, &[(0, 1, &[]), (5, 1, &[]), (1, 2, &[])]).to_string();
    folder.write("all.json", &text);
    assert_says(
        &folder.doubt(),
        &[
            "annotation 2: no image has the id 15",
            "annotation 3: no category has the id 2",
            "2.jpg",
        ],
    );
    folder.write("all.json", &text[..text.len() - 20]);
    assert_says(&folder.doubt(), &["all.json as COCO's JSON", "line 1 column"]);
    fs::File::options()
        .write(true)
        .open(folder.place("all.json"))
        .unwrap()
        .set_len((1 << 30) + 1)
        .unwrap();
    assert_says(&folder.doubt(), &["the limit of 1024 MB"]);
}

fn yolo(description: &str, [train, valid]: [&str; 2], lines: [&str; 2]) -> Folder {
    let folder = Folder::with_images([
        format!("{train}/a.jpg"),
        format!("{train}/b.jpg"),
        format!("{valid}/a.jpg"),
    ]);
    folder.write("data.yaml", description);
    for (images, lines) in [train, valid].into_iter().zip(lines) {
        folder.write(&format!("{}/a.txt", images.replace("images", "labels")), lines);
    }
    folder
}

#[test]
fn yolo_gives_the_classes_of_its_objects() {
    for (description, folders) in [
        (
            "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [007, no]",
            ["train/images", "valid/images"],
        ),
        (
            "path: /content/pets\ntrain: images/train\nval: [images/val]\ntest:\nnames:\n  0: '007'\n  1: no",
            ["images/train", "images/val"],
        ),
        (
            "train: C:\\pets\\images\\train\nval: val.txt\nnames:\n- 007\n- no",
            ["images/train", "images/val"],
        ),
    ] {
        let folder = yolo(
            description,
            folders,
            ["0 .5 .5 .1 .1\r\n1 .1 .1 .2 .2 .3 .1\n", "1 0.5 0.5 0.1 0.1"],
        );
        folder.write("val.txt", "./images/val/a.jpg\n");
        let dataset = folder.recognised().unwrap();
        assert_eq!(dataset.joined_labels(), ["007+no", "", "no"], "{description}");
        assert_eq!(dataset.valid, [2]);
    }
}

#[test]
fn yolos_points_are_fractions_of_their_images() {
    let description = "train: images/train\nval: images/val\nnames: [mouse]\nkpt_shape: [2, 3]\nkpt_names:\n  0: [nose, tail]";
    let folder =
        yolo(description, ["images/train", "images/val"], ["0 .5 .5 1 1 .25 .5 2 .5 .5 0"; 2]);
    let dataset = folder.recognised().unwrap();
    assert_eq!(dataset.point_names, ["nose", "tail"]);
    assert_eq!(dataset.points(), [[Some([10.0, 15.0]), None]; 2]);
    assert_eq!(dataset.counts(), [1, 1, 0, 1]);
}

#[test]
fn every_fault_of_yolo_is_listed_with_its_line() {
    let description = "train: images/train\nval: images/val\nnames: [cat]";
    let folder = yolo(
        description,
        ["images/train", "images/val"],
        ["0 .5 .5 1 1\n\n3 .5 .5 1 1\ncat 1 1 1 1", "0 .5"],
    );
    assert_says(
        &folder.doubt(),
        &[
            "train/a.txt:3: class 3 is not among",
            "train/a.txt:4: `cat` is not a number",
            "val/a.txt:1: expected 5",
        ],
    );
    folder.write("data.yaml", "train: images/train\nnames: [cat\n");
    assert_says(&folder.doubt(), &["data.yaml", "line 2"]);
}

#[test]
fn two_kinds_of_annotation_are_asked_about() {
    let folder = Folder::with_images(["images/0.jpg", "images/1.jpg"]);
    folder.write("classes.txt", "cat\nbig dog\n");
    folder.write("labels/0.txt", "1 .5 .5 1 1");
    assert_eq!(folder.recognised().unwrap().joined_labels(), ["big dog", ""]);
    folder.write("result.json", coco(2, &[(0, 1, &[])]).to_string());
    assert_says(&folder.doubt(), &["data.source=coco", "data.source=yolo"]);
    assert_eq!(folder.answered("source = 'coco'").unwrap().joined_labels(), ["cat", ""]);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_lines_of_yolo_give_whole_annotations_or_an_error(lines in "(([01] |\\.[0-9] |-1 |1e39 ){8,10}\n|\\PC{0,3}\n){0,2}") {
        let description = "train: images/train\nval: images/val\nnames: [a]\nkpt_shape: [2, 2]";
        let folder = yolo(description, ["images/train", "images/val"], [&lines; 2]);
        if let Ok(dataset) = folder.answered(POINTS) {
            prop_assert!(dataset.points().iter().all(|points| points.len() == 2));
        }
    }
}
