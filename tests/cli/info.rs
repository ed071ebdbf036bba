//! `info`: what a colleague learns from a model's file alone.

use std::fs;

use serde_json::json;

use crate::photos::class;
use crate::sandbox::{Sandbox, number};

#[test]
fn a_lone_file_says_what_it_does_how_well_and_what_it_learnt_from() {
    let cells = |at: usize| format!("{},{}", ["a", "a b"][at % 2], at >= 12);
    let sandbox = Sandbox::with_photos(16, "labels,is_valid", cells);
    let (summary, _) = sandbox.train_quickly("--set data.task=multi-label");
    sandbox.ok("sweep-threshold --thresh 0.3 --save");
    let model = sandbox.model("runs/quick-1");
    let colleague = Sandbox::new();
    colleague.write("tags.safetensors", &model);

    let info = colleague.json("info tags.safetensors");
    assert_eq!([&info["task"], &info["arch"]], ["multi-label", "resnet18"]);
    assert_eq!(info["bytes"], model.len());
    assert_eq!(info["labels"], json!(["a", "b"]));
    assert_eq!(info["thresholds"], json!({"a": 0.3, "b": 0.3}));
    let provenance = &info["provenance"];
    assert_eq!([&provenance["data"], &provenance["metric"]], ["data", "map"]);
    assert_eq!([&provenance["images"], &provenance["scored_images"]], [12, 4]);
    assert_eq!(provenance["label_images"], json!({"a": 12, "b": 6}));
    assert_eq!(provenance["score"], summary["metrics"]["map"]);
    assert_eq!(provenance["interval"], summary["intervals"]["map"]);

    let printed = colleague.ok("info tags.safetensors").stdout;
    let score =
        format!("mean average precision {:.0}", (100.0 * number(provenance, "/score")).floor());
    for words in
        ["any of 2 labels", "12 images of data", "random weights", &score, "too few", "0.3000"]
    {
        assert!(printed.contains(words), "no {words:?} in:\n{printed}");
    }
}

#[test]
fn a_model_names_its_first_weights_and_its_need_but_no_folder() {
    let sandbox = Sandbox::with_photos(16, "label", class);
    sandbox.train_quickly("--set model.layers=4");
    fs::copy(sandbox.path("runs/quick-1/model.safetensors"), sandbox.path("first.safetensors"))
        .unwrap();
    sandbox.train_quickly("--set model.weights=first.safetensors");
    sandbox.ok("sweep-threshold --label a --min-recall 0.5 --save");

    let info = sandbox.json("info");
    assert_eq!(info["provenance"]["weights"], "first.safetensors");
    assert_eq!(info["thresholds"], json!({"a": info["needs"][0]["threshold"]}));
    assert!(sandbox.ok("info").stdout.contains("a recall of at least 0.5"));
    let folder = sandbox.path("");
    let folder = folder.file_name().unwrap().to_str().unwrap();
    assert!(!String::from_utf8_lossy(&sandbox.model("runs/quick-2")).contains(folder));
}
