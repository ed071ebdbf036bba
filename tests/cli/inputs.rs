//! `check` and `init`, and training on data that is small or untidy.

use std::fs;

use dicom_core::value::PixelFragmentSequence;
use dicom_core::{DataElement, PrimitiveValue, VR};
use dicom_dictionary_std::{tags, uids};
use dicom_object::{FileMetaTableBuilder, InMemDicomObject};
use serde_json::{Value, json};

use crate::fixtures::TINY;
use crate::sandbox::{Sandbox, number};

/// Replaces the table of a sandbox with one that lists its images in order, each with `cells`.
fn relabel(sandbox: &Sandbox, header: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    let rows = cells
        .into_iter()
        .enumerate()
        .map(|(index, cells)| format!("{index:03}.png,{}\n", cells.as_ref()));
    sandbox.write("data/train.csv", format!("fname,{header}\n{}", rows.collect::<String>()));
}

#[test]
fn check_counts_images_and_labels() {
    let sandbox = Sandbox::with_colours(4);
    relabel(&sandbox, "labels,is_valid", ["cat dog,0", "cat,0", ",1", "cat dog,1"]);
    let report = sandbox.json("check --config colours.toml");
    assert_eq!(
        [&report["task"], &report["train"], &report["valid"]],
        [&json!("multi-label"), &json!(2), &json!(2)]
    );
    assert_eq!(report["labels"], json!({"cat": 3, "dog": 2}));
    assert_eq!(report["labels_by_split"]["cat"], json!({"train": 2, "valid": 1}));
    assert_eq!(
        report["ranges"][0],
        json!({"name": "image width", "least": 48.0, "median": 48.0, "most": 48.0})
    );
}

#[test]
fn check_shows_values_in_their_own_units() {
    let sandbox = Sandbox::with_prices(5);
    relabel(&sandbox, "price", ["250000", "\"1,250,000\"", "99.5", "4e5", "7"]);
    let report = sandbox.json("check --data data");
    assert_eq!(
        report["ranges"][2],
        json!({"name": "price", "least": 7.0, "median": 250_000.0, "most": 1_250_000.0})
    );
}

#[test]
fn check_and_train_list_every_fault_at_once() {
    let sandbox = Sandbox::with_colours(8);
    relabel(
        &sandbox,
        "labels,is_valid",
        ["a,0", "a,0", "a,0", "a,perhaps", "a,0", "a,0", "a,1", "a,1"],
    );
    sandbox.write("data/images/000.png", "");
    fs::remove_file(sandbox.path("data/images/001.png")).unwrap();

    let ran = sandbox.run("check --config colours.toml --json").exits(1);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let errors = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|problem| problem["severity"] == "error");
    let mut errors: Vec<_> = errors
        .map(|error| (error["line"].as_u64().unwrap(), error["kind"].as_str().unwrap()))
        .collect();
    errors.sort_unstable();
    assert_eq!(errors, [(2, "unreadable-image"), (3, "missing-image"), (5, "bad-split")]);

    let lines = ["train.csv:2", "train.csv:3", "train.csv:5"];
    let printed = sandbox.run("check --config colours.toml").exits(1).stdout;
    assert!(lines.iter().all(|line| printed.contains(line)), "{printed}");
    sandbox.fails("train --config colours.toml", &lines);
}

#[test]
fn training_goes_on_past_warnings_and_skipped_images() {
    let sandbox = Sandbox::with_colours(7);
    relabel(&sandbox, "labels,is_valid", ["a,0", "a b,0", "b,0", "a,0", "a new,1", ",1", "b,1"]);
    sandbox.write("data/images/000.png", "");
    fs::copy(sandbox.path("data/images/002.png"), sandbox.path("data/images/006.png")).unwrap();
    sandbox.ok("train --config colours.toml --set data.skip_unreadable=true").says(&[
        "skipped",
        "`new` has no training image",
        "`b` has no validation image",
        "`006.png` is the same image as `002.png`",
    ]);
    let scores = sandbox.json("validate");
    assert_eq!(scores["images"], 2);
    assert!((0.5..=1.0).contains(&number(&scores, "/metrics/map")), "{scores}");
}

#[test]
fn awkward_numbers_of_images_train_at_batch_64() {
    for training in [65, 9] {
        let sandbox = Sandbox::with_colours(training + 1);
        relabel(
            &sandbox,
            "label,is_valid",
            (0..=training).map(|index| format!("c{},{}", index % 2, index == training)),
        );
        let summary = sandbox
            .json(&format!("train --data data {TINY} --set train={{batch_size=64,epochs=1}}"));
        // JSON has no NaN, so these would be missing.
        assert!(number(&summary, "/history/0/train_loss") > 0.0);
        assert!(number(&summary, "/metrics/valid_loss") >= 0.0);
    }
}

#[test]
fn init_prints_the_config_that_data_alone_stands_for() {
    for (sandbox, task) in [
        (Sandbox::with_colours(24), "multi-label"),
        (Sandbox::with_classes(12), "single-label"),
        (Sandbox::with_points(8), "points"),
        (Sandbox::with_prices(8), "values"),
    ] {
        sandbox.write("elsewhere/mine.toml", sandbox.ok("init data").stdout);
        let report = sandbox.json("check --config elsewhere/mine.toml");
        assert_eq!(report["task"], task);
        assert_eq!(report["digest"], sandbox.json("check --data data")["digest"]);
    }
}

/// Run-length encoded, with one pixel where four are due.
fn damaged_dicom() -> Vec<u8> {
    // The header says that one segment follows its 64 bytes.
    let mut fragment = vec![0; 66];
    fragment[0] = 1;
    fragment[4] = 64;
    let number = |tag, number: u16| DataElement::new(tag, VR::US, PrimitiveValue::from(number));
    let pixels = PixelFragmentSequence::new_fragments(vec![fragment]);
    let object = InMemDicomObject::from_element_iter([
        number(tags::SAMPLES_PER_PIXEL, 1),
        DataElement::new(tags::PHOTOMETRIC_INTERPRETATION, VR::CS, "MONOCHROME2"),
        number(tags::ROWS, 2),
        number(tags::COLUMNS, 2),
        number(tags::BITS_ALLOCATED, 8),
        number(tags::BITS_STORED, 8),
        number(tags::HIGH_BIT, 7),
        number(tags::PIXEL_REPRESENTATION, 0),
        DataElement::new(tags::PIXEL_DATA, VR::OB, pixels),
    ]);
    let meta = FileMetaTableBuilder::new()
        .transfer_syntax(uids::RLE_LOSSLESS)
        .media_storage_sop_class_uid(uids::CT_IMAGE_STORAGE)
        .media_storage_sop_instance_uid("1.2");
    let mut bytes = Vec::new();
    object.with_meta(meta).unwrap().write_all(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_file_that_makes_its_codec_panic_is_named_like_any_other() {
    let sandbox = Sandbox::with_classes(12);
    sandbox.write("data/train/red/scan.dcm", damaged_dicom());
    let ran = sandbox.run("check data").exits(1).says(&["scan.dcm", "pixels cannot be decoded"]);
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
}
