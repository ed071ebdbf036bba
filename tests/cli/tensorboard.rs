//! The event file follows the history, also for a reader that keeps it open.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Read;

use onecycle::experiment::{Experiment, Request, Training};
use onecycle::progress::{Progress, Silent};
use onecycle::run::Hardware;
use onecycle::train::{Event, Observer};
use prost::Message;

use crate::sandbox::{Sandbox, number};

/// TensorBoard's `Event`, `Summary` and `Summary.Value`.
#[derive(Message)]
struct Record {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(message, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, required, tag = "1")]
    value: Scalar,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, tag = "2")]
    value: f32,
}

/// The steps and values under `tag`.
fn curve(mut bytes: &[u8], tag: &str) -> Vec<(i64, f32)> {
    let mut checked = |length: usize| {
        let data = bytes.split_off(..length)?;
        let masked = u32::from_le_bytes(bytes.split_off(..4)?.try_into().unwrap());
        assert_eq!(masked.wrapping_sub(0xa282_ead8).rotate_left(15), crc32c::crc32c(data));
        Some(data)
    };
    let mut points = Vec::new();
    while let Some(length) = checked(8) {
        let length = u64::from_le_bytes(length.try_into().unwrap());
        let Record { step, summary } = Record::decode(checked(length as usize).unwrap()).unwrap();
        let scalar = summary.map(|summary| summary.value).filter(|scalar| scalar.tag == tag);
        points.extend(scalar.map(|scalar| (step, scalar.value)));
    }
    points
}

/// Interrupts a run once it has finished so many epochs.
struct StopAfter(Cell<usize>);

impl Observer for StopAfter {
    fn progress(&self) -> &dyn Progress {
        &Silent
    }

    fn event(&self, event: Event) {
        if let Event::Epoch(_) = event {
            self.0.set(self.0.get() - 1);
        }
    }

    fn interrupted(&self) -> bool {
        self.0.get() == 0
    }
}

#[test]
fn no_step_is_lost_or_doubled_by_a_resume() {
    let sandbox = Sandbox::with_colours(24);
    let overrides = ["model.layers=1", "train.epochs=3"].map(|setting| setting.parse().unwrap());
    let config = Some(sandbox.path("colours.toml"));
    let request = Request { config, data: None, overrides: overrides.into() };
    let experiment = Experiment::load(&request, &Silent).unwrap();
    let training = Training::start(experiment, Some(&sandbox.path("run")), Hardware::default());
    assert!(training.unwrap().run(&StopAfter(2.into())).is_err());

    let path = sandbox.path("run/events.out.tfevents.onecycle");
    let mut open = File::open(&path).unwrap();
    let mut followed = Vec::new();
    open.read_to_end(&mut followed).unwrap();
    assert_eq!(curve(&followed, "epoch/valid_loss").len(), 2);

    // As after a kill, the second resume starts from a checkpoint that is older than the events.
    let checkpoint = fs::read(sandbox.path("run/checkpoint.safetensors")).unwrap();
    sandbox.ok("train --resume run");
    open.read_to_end(&mut followed).unwrap();
    fs::remove_file(sandbox.path("run/model.safetensors")).unwrap();
    sandbox.write("run/checkpoint.safetensors", checkpoint);
    let summary = sandbox.json("train --resume run");
    open.read_to_end(&mut followed).unwrap();

    let loss = |row: i64| (row + 1, number(&summary, &format!("/history/{row}/valid_loss")) as f32);
    for bytes in [followed, fs::read(&path).unwrap()] {
        assert_eq!(curve(&bytes, "epoch/valid_loss"), Vec::from_iter((0..4).map(loss)));
        let steps = curve(&bytes, "step/lr").into_iter().map(|(step, _)| step);
        assert_eq!(Vec::from_iter(steps), Vec::from_iter(1..=8));
    }
}
