//! Runs that cannot go on say why, and save nothing broken.

use crate::sandbox::Sandbox;

#[test]
fn a_diverging_loss_stops_the_run_and_names_the_rate() {
    let sandbox = Sandbox::with_colours(48);
    sandbox.fails(
        "train --config colours.toml --out run --set train.lr=1e30",
        &["not finite", "e29", "train.lr"],
    );
    assert!(!sandbox.path("run/model.safetensors").exists());
}

#[test]
fn a_batch_beyond_any_machines_memory_is_refused() {
    let sandbox = Sandbox::with_colours(400);
    sandbox.fails(
        "train --config colours.toml --set model.arch=resnet50 --set images.size=4096 \
         --set images.cache_mb=0 --set train.batch_size=300",
        &["a batch of 300", "GB", "fits"],
    );
}

#[test]
fn two_images_train_with_one_to_validate() {
    let sandbox = Sandbox::with_colours(3);
    let header = "fname,labels,is_valid\n000.png,a,false\n002.png,a,true\n";
    sandbox.write("data/train.csv", format!("{header}001.png,b,false\n"));
    let summary = sandbox.json("train --config colours.toml");
    assert!(
        summary["metrics"]
            .as_object()
            .unwrap()
            .values()
            .all(|figure| figure.is_f64())
    );
    sandbox.write("data/train.csv", header);
    sandbox.fails("train --config colours.toml", &["train"]);
}

#[test]
fn every_bad_image_is_listed_before_the_first_step() {
    let sandbox = Sandbox::with_colours(12);
    sandbox.write("data/images/001.png", "");
    std::fs::remove_file(sandbox.path("data/images/005.png")).unwrap();
    sandbox.fails(
        "train --config colours.toml --out run",
        &["001.png", "005.png", "train.csv:7"],
    );
    assert!(!sandbox.path("run").exists());
}
