//! A folder per class, and what else lies in folders.

use super::*;
use crate::data::image_files;

#[test]
fn classes_match_by_name_when_a_side_lacks_one() {
    let folder = Folder::with_images([
        "train/ant/1.png",
        "train/cat/1.png",
        "train/dog/1.png",
        "val/bee/1.png",
        "val/dog/deep/1.png",
    ]);
    fs::create_dir(folder.place("val/cat")).unwrap();
    let dataset = folder.open(FOLDERS);
    assert_eq!(dataset.joined_labels(), ["ant", "cat", "dog", "bee", "dog"]);
    assert_eq!(dataset.valid, [3, 4]);
    assert_says(
        &dataset.reported(ProblemKind::ValidationOnlyLabel, Severity::Warning).concat(),
        &["`bee`"],
    );
    assert_says(
        &dataset.reported(ProblemKind::TrainingOnlyLabel, Severity::Warning).concat(),
        &["`ant`", "`cat`"],
    );
    assert_says(
        &dataset.reported(ProblemKind::EmptyClass, Severity::Warning).concat(),
        &["cat: holds no image"],
    );
}

#[test]
fn classes_may_be_called_like_the_sides() {
    let vehicles = Folder::with_images(["bus/1.png", "bus/2.png", "train/1.png", "train/2.png"])
        .recognised()
        .unwrap();
    assert_eq!(vehicles.joined_labels(), ["bus", "bus", "train", "train"]);

    let tickets = Folder::with_images([
        "train/invalid/1.png",
        "train/valid/1.png",
        "valid/invalid/1.png",
        "test/valid/1.png",
    ]);
    let tickets = tickets.recognised().unwrap();
    assert_eq!(tickets.names(&tickets.train), ["train/invalid/1.png", "train/valid/1.png"]);
    assert_eq!(tickets.counts(), [2, 1, 1, 0]);
}

#[test]
fn junk_is_passed_over() {
    let images = ["cat/1.JPEG", "cat/no extension", "dog/1.png", "dog/2.png"];
    let folder = Folder::with_images(images.iter().chain(&[
        "cat/.ipynb_checkpoints/1.png",
        ".thumbnails/1.png",
        "__MACOSX/cat/1.png",
    ]));
    for junk in [".DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "dog/README", "dog/README.md"] {
        folder.write(junk, "these are photos of cats and dogs");
    }
    let dataset = folder.recognised().unwrap();
    assert_eq!(dataset.names(&[0, 1, 2, 3]), images);
    assert_eq!(dataset.items.len(), 4);
    assert!(
        dataset
            .problems
            .iter()
            .all(|problem| { !problem.origin.file.starts_with(folder.path().join(".thumbnails")) })
    );
    let listed: Vec<_> = image_files(folder.path()).map(Result::unwrap).collect();
    assert_eq!(listed, images.map(|name| folder.path().join(name)));
}

#[test]
fn unreadable_images_are_listed_at_once_and_skipped_on_request() {
    let folder = Folder::with_table(
        "fname,labels\na.png,x\nb.png,x\nc.png,x\nd.png,x\ngone.png,x\nphone.heic,x\n",
    );
    let whole = fs::read(folder.place("b.png")).unwrap();
    folder.write("a.png", "");
    folder.write("b.png", &whole[..whole.len() / 2]);
    folder.write("phone.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic");
    let refusal = folder.refusal(MULTI);
    assert_says(
        &refusal,
        &[
            "train.csv:2",
            "empty",
            "train.csv:3",
            "train.csv:6: there is no image",
            "train.csv:7",
            "HEIC",
            "skip_unreadable",
        ],
    );

    let dataset = folder.open(&format!("{MULTI}\nskip_unreadable = true"));
    let mut used = dataset.names(&[&dataset.train[..], &dataset.valid].concat());
    used.sort_unstable();
    assert_eq!(used, ["c.png", "d.png"]);
    assert_eq!(dataset.reported(ProblemKind::UnreadableImage, Severity::Warning).len(), 3);
}

#[test]
fn other_data_is_scored_whole_unless_it_marks_validation_images() {
    let score = |folder: Folder, config: &str| {
        let dataset = Dataset::open_for_scoring(
            &toml::from_str(config).unwrap(),
            folder.path(),
            Keep::nothing(),
            &Silent,
        )
        .unwrap();
        dataset.require_usable().unwrap();
        dataset.valid
    };
    assert_eq!(score(Folder::with_images(["cat/1.png", "dog/1.png"]), FOLDERS), [0, 1]);
    let by_column = format!("{MULTI}\nsplit.column = 'is_valid'");
    assert_eq!(score(Folder::with_table("fname,labels\na.png,x\nb.png,y\n"), &by_column), [0, 1]);
    assert_eq!(
        score(Folder::with_table("fname,labels,is_valid\na.png,x,0\nb.png,y,1\n"), &by_column),
        [1]
    );
}
