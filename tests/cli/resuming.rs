//! However a run is stopped, resuming ends in the uninterrupted run's model, bit for bit.
#![cfg(unix)]

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::sandbox::{Ran, Sandbox};

/// Augmentation, dropout, two stages and the best epoch's weights all have to carry over.
const TRAIN: &str = "train --config colours.toml --set train.epochs=2 --set augment.rotate=10 \
                     --set train.keep_best=true --threads 1";
const EAGER: &str = "--set train.checkpoint_seconds=0";

#[test]
fn a_stopped_run_resumes_to_the_same_model() {
    let sandbox = Sandbox::with_colours(32);
    let whole = sandbox.json(&format!("{TRAIN} --out whole"));
    for (run, stop) in
        [("signalled", signal as fn(&Sandbox, &str)), ("killed", kill), ("full", fill_the_disk)]
    {
        stop(&sandbox, run);
        let resumed = sandbox.json(&format!("train --resume {run}"));
        assert!(sandbox.model(run) == sandbox.model("whole"), "{run}");
        assert_eq!(resumed["history"][2]["train_loss"], whole["history"][2]["train_loss"]);
        assert_eq!(sandbox.list(run), sandbox.list("whole"));
    }
    sandbox.ok("train --resume whole").says(&["already finished"]);
}

#[test]
fn a_run_resumes_within_a_probe_and_within_a_stretched_epoch() {
    let sandbox = Sandbox::with_colours(32);
    let train = "train --config colours.toml --threads 1 --set model.layers=1 --set model.head=linear \
                 --set train={batch_size=8,stages=[{probe=true,epochs=100,lr=1e-3},\
                 {epochs=1,min_steps=40,keep_statistics=true,after_gain=0.01,lr=1e-3}]}";
    sandbox.ok(&format!("{train} --out whole"));
    let start = format!("{train} {EAGER} --out run");
    for (arguments, file) in
        [(&*start, "run/checkpoint.safetensors"), ("train --resume run", "run/history.csv")]
    {
        let child = spawn_until(&sandbox, arguments, file);
        send("INT", &child);
        child.wait_with_output().unwrap();
    }
    sandbox.ok("train --resume run");
    assert!(sandbox.model("run") == sandbox.model("whole"));
}

fn signal(sandbox: &Sandbox, run: &str) {
    let resume = format!("train --resume {run}");
    let child =
        spawn_until(sandbox, &format!("{TRAIN} --out {run}"), &format!("{run}/history.csv"));
    // Paused, it cannot finish before the second process has tried.
    send("STOP", &child);
    sandbox.fails(&resume, &["another process"]);
    send("INT", &child);
    send("CONT", &child);
    Ran::from(child.wait_with_output().unwrap()).exits(130).says(&[&resume]);
    assert!(sandbox.path(run).join("checkpoint.safetensors").exists());
    sandbox.fails(&format!("validate --run {run}"), &["no model yet"]);
    changes_are_refused_by_name(sandbox, run);

    fs::remove_file(sandbox.path(run).join("history.csv")).unwrap();
    let child = spawn_until(sandbox, &resume, &format!("{run}/history.csv"));
    send("TERM", &child);
    Ran::from(child.wait_with_output().unwrap()).exits(130).says(&[&resume]);
}

fn changes_are_refused_by_name(sandbox: &Sandbox, run: &str) {
    let resume = format!("train --resume {run}");
    sandbox.fails(&format!("{resume} --set train.lr=1"), &["train.lr changed"]);
    for (file, from, to, phrase) in [
        (&*format!("{run}/config.toml"), "seed = 0", "seed = 1", "seed changed"),
        ("data/train.csv", "blue,false", ",false", "annotations changed"),
    ] {
        let before = sandbox.read(file);
        sandbox.write(file, before.replacen(from, to, 1));
        sandbox.fails(&resume, &[phrase]);
        sandbox.write(file, before);
    }
}

/// As it begins, after its first checkpoint, and while it writes its results.
fn kill(sandbox: &Sandbox, run: &str) {
    let start = format!("{TRAIN} {EAGER} --out {run}");
    let resume = format!("train --resume {run}");
    for (arguments, file) in
        [(&start, "run.json"), (&resume, "checkpoint.safetensors"), (&resume, "valid.csv")]
    {
        let mut child = spawn_until(sandbox, arguments, &format!("{run}/{file}"));
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

/// A limit on the size of files, below a model's, makes writes fail as a full disk does.
fn fill_the_disk(sandbox: &Sandbox, run: &str) {
    let checkpoint = format!("{run}/checkpoint.safetensors");
    let mut child = spawn_until(sandbox, &format!("{TRAIN} {EAGER} --out {run}"), &checkpoint);
    child.kill().unwrap();
    child.wait().unwrap();
    let before = fs::read(sandbox.path(&checkpoint)).unwrap();
    let output = sandbox
        .program("sh")
        .args(["-c", "ulimit -f 10000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_onecycle")])
        .args(["train", "--resume", run])
        .output();
    Ran::from(output.unwrap()).exits(1).says(&[
        "warning: cannot write",
        "model.safetensors",
        "Make room",
    ]);
    assert!(fs::read(sandbox.path(&checkpoint)).unwrap() == before);
}

/// Starts the binary, and returns as soon as it has written `file`.
pub fn spawn_until(sandbox: &Sandbox, arguments: &str, file: &str) -> Child {
    let mut command = sandbox.command(arguments);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && !sandbox.path(file).exists() {
        sleep(Duration::from_millis(1));
    }
    assert!(sandbox.path(file).exists(), "{:?}", child.wait_with_output().map(Ran::from));
    child
}

pub fn send(signal: &str, child: &Child) {
    let kill = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
