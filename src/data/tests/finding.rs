//! Which files are the images, and which source is meant.

use super::*;

fn files(dataset: &Dataset, folder: &Folder) -> Vec<String> {
    dataset
        .items
        .iter()
        .map(|item| crate::data::files::name_below(folder.path(), &item.path))
        .collect()
}

fn with_names(images: &[&str], names: &[&str]) -> Folder {
    let folder = Folder::with_images(images);
    let rows: String = names.iter().map(|name| format!("{name},x\n")).collect();
    folder.write("train.csv", format!("fname,labels\n{rows}"));
    folder
}

#[test]
fn images_in_several_folders_are_all_found() {
    let images = ["part_1/a.png", "part_1/b.png", "part_2/c.png", "part_2/deep/d.png"];
    let folder = with_names(&images, &["a", "b", "c", "d"]);
    assert_eq!(files(&folder.open(MULTI), &folder), images);
    folder.draw("part_3/a.png");
    assert_says(
        &folder.refusal(MULTI),
        &["train.csv:2: `a` could be any of `part_1/a.png`, `part_3/a.png`"],
    );
}

#[test]
fn images_are_found_by_the_ends_of_their_paths() {
    let images = ["p/1/a.png", "p/2/a.png", "q/b c.png", "q/d.png", "q/e.png", "q/f.png"];
    let names = [
        "C:\\old\\p\\1\\a.png",
        "/home/ann/2/a.png",
        "/data/local-files/?d=photos/b%20c.png",
        "https://example.org/d.png?size=large",
        "/data/upload/7/0a1b2c3d-e.png",
        "f.png",
    ];
    let folder = with_names(&images, &names);
    assert_eq!(files(&folder.open(MULTI), &folder), images);
}

#[test]
fn a_missing_image_is_not_replaced_by_its_namesake() {
    let cases: [(&[&str], &[&str]); 3] = [
        (&["cats/1.png", "cats/2.png", "dogs/3.png"], &["cats/1.png", "cats/2.png", "cats/3.png"]),
        (&["train/1.png", "train/2.png", "test/1.png", "test/3.png"], &["1.png", "2.png", "3.png"]),
        (&["all/1.png", "all/3.png"], &["a/1.png", "a/3.png", "b/3.png"]),
    ];
    for (images, names) in cases {
        assert_says(
            &with_names(images, names).refusal(MULTI),
            &["images that are missing (1)", "train.csv:4"],
        );
    }
}

fn shapes() -> Folder {
    Folder::with_images(
        (0..12).map(|image| format!("{}/{image}.png", ["disc", "box", "ring"][image % 3])),
    )
}

#[test]
fn a_stray_table_does_not_take_over_from_class_folders() {
    let rows = |kinds: usize, cells: fn(usize) -> String| -> String {
        let listed = (0..12).filter(|image| image % 3 < kinds);
        listed
            .map(|image| {
                format!("{}/{image}.png,{}\n", ["disc", "box", "ring"][image % 3], cells(image))
            })
            .collect()
    };
    for (name, table) in [
        ("labels.csv", format!("path,label\n{}", rows(2, |image| format!("c{}", image % 2)))),
        ("review.csv", format!("path,status\n{}", rows(3, |image| format!("s{}", image % 2)))),
        ("metadata.csv", format!("path,width,height\n{}", rows(3, |_| "40,30".into()))),
    ] {
        let folder = shapes();
        folder.write(name, table);
        assert_says(&folder.doubt(), &["data.source=folders", "data.source=table"]);
        assert_eq!(folder.answered("source = 'folders'").unwrap().label_counts().len(), 3);
    }
    for table in ["class_index,class\n0,disc\n1,box\n", "id,label\n70,disc\n71,box\n"] {
        let folder = shapes();
        folder.write("classes.csv", table);
        assert_says(
            &folder.description(),
            &["12 images in a folder per class", "not used: `classes.csv`"],
        );
    }
    let folder = shapes();
    folder
        .write("labels.csv", format!("path,label\n{}", rows(3, |image| format!("c{}", image % 2))));
    assert_eq!(folder.recognised().unwrap().label_counts().len(), 2);
}

#[test]
fn masks_are_not_photos() {
    for mask in ["disc/masks/0.png", "disc/0_mask.png", "disc/0-mask_1.png", "masks/0.png"] {
        let folder = shapes();
        folder.draw(mask);
        assert_eq!(folder.recognised().unwrap().items.len(), 12, "{mask}");
        assert_says(&folder.description(), &[mask]);
    }
    let faces = ["mask/1.png", "mask/2.png", "no_mask/1.png", "no_mask/2_mask.png"];
    assert_eq!(Folder::with_images(faces).recognised().unwrap().items.len(), 4);
}

#[test]
fn a_folder_of_unsorted_images_is_no_class() {
    let folder = shapes();
    ["unsorted/1.png", "_Unlabelled/1.png", "test/1.png"].iter().for_each(|name| folder.draw(name));
    let dataset = folder.recognised().unwrap();
    assert_eq!((dataset.items.len(), dataset.unlabelled), (12, 3));
}

#[test]
fn no_file_that_looks_like_an_image_vanishes() {
    let folder = shapes();
    folder.draw("disc/tweet.jpg_large");
    folder.write("disc/notes.log", "BMW and Porsche");
    assert_eq!(folder.recognised().unwrap().items.len(), 13);
    folder.write("disc/scan.jp2", b"\0\0\0\x0cjP  \r\n\x87\n");
    folder.write("disc/scan", b"\0\0\0\x0cjP  \r\n\x87\n");
    folder.write("disc/shot.NEF", b"II*\0");
    assert_says(
        &folder.doubt(),
        &["cannot be read (3)", "scan.jp2: JPEG 2000", "shot.NEF: a camera's raw"],
    );
}

#[cfg(target_os = "linux")]
#[test]
fn class_folders_that_are_not_utf_8_stay_apart_and_a_pipe_is_refused() {
    use std::os::unix::ffi::OsStrExt;

    let folder = shapes();
    for (old, new) in [("disc", &b"caf\xe9"[..]), ("box", b"caf\xe8")] {
        fs::rename(folder.place(old), folder.path().join(std::ffi::OsStr::from_bytes(new)))
            .unwrap();
    }
    let dataset = folder.recognised().unwrap();
    assert_eq!(
        Vec::from_iter(dataset.label_counts().into_keys()),
        ["caf\\xe8", "caf\\xe9", "ring"]
    );
    assert_eq!(dataset.reported(ProblemKind::OddName, Severity::Warning).len(), 2);

    let made = std::process::Command::new("mkfifo").arg(folder.place("ring/live.png")).status();
    assert!(made.unwrap().success());
    assert_says(&folder.doubt(), &["live.png: it is a pipe"]);
}
