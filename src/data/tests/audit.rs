//! Copies, odd labels and the digest.

use super::*;

#[test]
fn a_copy_of_a_training_image_does_not_validate() {
    let folder = Folder::with_table(
        "fname,labels,is_valid\na.png,x,0\nb.png,x,0\na.png,x,1\nc.png,x,1\nd.png,x,1\n",
    );
    folder.copy("b.png", "c.png");
    let dataset = folder.open(MULTI);
    assert_eq!((&dataset.train[..], &dataset.valid[..]), (&[0, 1][..], &[4][..]));
    let leaks = dataset.reported(ProblemKind::Leak, Severity::Warning);
    assert_says(
        &leaks.concat(),
        &[
            "train.csv:4: `a.png` is also on line 2",
            "train.csv:5: `c.png` is the same image as `b.png`",
        ],
    );
}

#[test]
fn copies_within_a_side_are_listed_and_kept() {
    let folder =
        Folder::with_table("fname,labels,is_valid\na.png,x,0\nb.png,y,0\nc.png,x,1\nd.png,x,1\n");
    folder.copy("a.png", "b.png");
    folder.copy("c.png", "d.png");
    let dataset = folder.open(MULTI);
    assert_eq!((dataset.train.len(), dataset.valid.len()), (2, 2));
    let copies = dataset.reported(ProblemKind::Duplicate, Severity::Note);
    assert_says(
        &copies.concat(),
        &[
            "`b.png` is the same image as `a.png`, with another annotation",
            "`d.png` is the same image as `c.png`",
        ],
    );
}

#[test]
fn images_without_a_row_are_listed() {
    let folder = Folder::with_table("fname,labels\na.png,x\nb.png,x\n");
    folder.copy("a.png", "stray.png");
    let strays = folder.open(MULTI).reported(ProblemKind::UnlistedImage, Severity::Warning);
    assert_eq!(strays.len(), 1);
    assert_says(&strays[0], &["stray.png: train.csv has no row for it"]);
}

#[test]
fn misspelt_and_rare_labels_are_pointed_out() {
    let odd = ["Horse", "hrose", "zebra", "class1"];
    let folder = Folder::with_rows("labels,is_valid", 24, |row| {
        format!("{},{}", odd.get(row).unwrap_or(&"horse house class2"), row > 20)
    });
    let dataset = folder.open(MULTI);
    let similar = dataset.reported(ProblemKind::SimilarLabels, Severity::Warning);
    assert_eq!(similar.len(), 2, "{similar:?}");
    assert_says(
        &similar.concat(),
        &["train.csv:2: `Horse` and `horse`", "train.csv:3: `hrose` and `horse`"],
    );
    assert_eq!(dataset.reported(ProblemKind::RareLabel, Severity::Note).len(), odd.len());
}

#[test]
fn the_number_of_labels_is_bounded() {
    assert_says(
        &Folder::with_table("fname,label\na.png,cat\nb.png,cat\n").refusal(SINGLE),
        &["needs at least 2"],
    );
    let many: Vec<_> = (0..20_001).map(|label| label.to_string()).collect();
    let folder = Folder::with_table(format!("fname,labels\na.png,{}\nb.png,0\n", many.join(" ")));
    assert_says(&folder.refusal(MULTI), &["20001 labels and the limit is 20000"]);
}

#[test]
fn the_digest_names_what_changed() {
    const TABLE: &str = "fname,labels,is_valid\na.png,x,0\nb.png,x,0\nc.png,x,1\n";
    let before = Folder::with_table(TABLE).open(MULTI).digest();
    let changes = |folder: Folder| folder.open(MULTI).digest().changes(&before);
    assert!(changes(Folder::with_table(TABLE)).is_empty());
    assert_eq!(changes(Folder::with_table(TABLE.replace("a.png", "d.png"))), ["images"]);
    assert_eq!(changes(Folder::with_table(TABLE.replace("a.png,x", "a.png,y"))), ["annotations"]);
    assert_eq!(changes(Folder::with_table(TABLE.replace("a.png,x,0", "a.png,x,1"))), ["split"]);
}
