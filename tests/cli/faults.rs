//! Runs that cannot go on say why, and save nothing broken.

use onecycle::memory::Memory;

use crate::fixtures::TINY;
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
fn a_validation_loss_that_overflows_stops_the_run() {
    let sandbox = Sandbox::with_prices(4);
    let rows = "000.png,1.5,false\n001.png,2.5,false\n002.png,3.5,false\n003.png,1e30,true\n";
    sandbox.write("data/train.csv", format!("fname,price,is_valid\n{rows}"));
    sandbox
        .fails(&format!("train --data data {TINY} --out run"), &["validation loss is not finite"]);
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
fn the_tightest_control_group_limits_memory() {
    let within = |membership: &str, files: &[(&str, &str)]| {
        let sandbox = Sandbox::new();
        sandbox.write("proc/self/cgroup", membership);
        for (name, content) in files {
            sandbox.write(&format!("sys/fs/cgroup/{name}"), content);
        }
        let machine = Memory { total: 900, available: 800 };
        let memory = machine.within_cgroups(&sandbox.path(""));
        (memory.total, memory.available)
    };
    let job = [
        ("jobs/memory.max", "500\n"),
        ("jobs/memory.stat", "anon_thp 7\nanon 450\nfile 40\n"),
        ("jobs/1/memory.max", "300\n"),
        ("jobs/1/step/memory.max", "max\n"),
    ];
    assert_eq!(within("0::/jobs/1/step\n", &job), (300, 50));
    assert_eq!(within("0::/other\n", &job), (900, 800));
    // Version 1, in a container that sees its own group as the topmost.
    let container = [
        ("memory/memory.limit_in_bytes", "400\n"),
        ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
    ];
    assert_eq!(within("4:memory:/docker/1\n0::/\n", &container), (400, 300));
}

#[test]
fn two_images_train_with_one_to_validate() {
    let sandbox = Sandbox::with_colours(3);
    let header = "fname,labels,is_valid\n000.png,a,false\n002.png,a,true\n";
    sandbox.write("data/train.csv", format!("{header}001.png,b,false\n"));
    let summary = sandbox.json("train --config colours.toml");
    assert!(summary["metrics"].as_object().unwrap().values().all(|figure| figure.is_f64()));
    sandbox.write("data/train.csv", header);
    sandbox.fails("train --config colours.toml", &["train"]);
}

#[test]
fn every_bad_image_is_listed_before_the_first_step() {
    let sandbox = Sandbox::with_colours(12);
    sandbox.write("data/images/001.png", "");
    std::fs::remove_file(sandbox.path("data/images/005.png")).unwrap();
    sandbox.fails("train --config colours.toml --out run", &["001.png", "005.png", "train.csv:7"]);
    assert!(!sandbox.path("run").exists());
}
