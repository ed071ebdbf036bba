//! Files of format 1 stay usable. When a test here fails, mend the code and never the fixtures.

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::damage::holed;
use crate::sandbox::Sandbox;

const FILES: &[u8] = include_bytes!("../fixtures/format-1/files.tar.gz");
const EXPECTED: &str = include_str!("../fixtures/format-1/expected.json");
const DRAWN_RUN: &str = include_str!("../fixtures/format-1/drawn-run.json");

fn unpack() -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    tar::Archive::new(GzDecoder::new(FILES)).unpack(sandbox.path("")).unwrap();
    (sandbox, serde_json::from_str(EXPECTED).unwrap())
}

fn predict(sandbox: &Sandbox, model: &str) -> Value {
    let lines =
        sandbox.ok(&format!("predict --model {model} --precision f32 --json photos")).stdout;
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// Whether `found` says what `stored` does, within rounding. Its objects may have more keys.
fn agrees(found: &Value, stored: &Value) -> bool {
    match (found, stored) {
        (_, Value::Object(stored)) => stored.iter().all(|(key, value)| agrees(&found[key], value)),
        (Value::Array(found), Value::Array(stored)) => {
            found.len() == stored.len() && found.iter().zip(stored).all(|(a, b)| agrees(a, b))
        }
        _ => match (found.as_f64(), stored.as_f64()) {
            (Some(found), Some(stored)) => (found - stored).abs() <= 2e-4 * stored.abs().max(1.0),
            _ => found == stored,
        },
    }
}

#[test]
fn a_model_of_each_task_and_head_predicts_as_it_did() {
    let (sandbox, expected) = unpack();
    for name in
        ["multi-label", "single-label", "points", "bounded-points", "values", "bounded-values"]
    {
        let found = predict(&sandbox, &format!("{name}.safetensors"));
        assert!(agrees(&found, &expected[name]), "{name} gives {found}");
    }
}

#[test]
fn an_unfinished_run_resumes_to_the_end_that_it_had() {
    let (sandbox, expected) = unpack();
    let history = &sandbox.json("train --resume run --data data")["history"];
    assert!(agrees(history, &expected["history"]), "{history}");
    let found = predict(&sandbox, "run/model.safetensors");
    assert!(agrees(&found, &expected["resumed"]), "{found}");
}

#[test]
fn a_run_resumes_and_validates_on_the_split_that_it_drew() {
    let (sandbox, _) = unpack();
    let record: Value = serde_json::from_str(DRAWN_RUN).unwrap();
    sandbox.write("drawn/run.json", DRAWN_RUN);
    sandbox.ok("train --resume drawn --data data");
    let expected = [2, 3, 4, 5, 6, 7, 8, 13].map(|image| format!("{image:03}.png"));
    assert_eq!(sandbox.validated("drawn"), expected);

    // As the release left a finished run, whose config does not name its split's version.
    let config = record["config"].as_str().unwrap().replace("/data", "../data");
    sandbox.write("drawn/config.toml", config);
    let [kept, again] =
        ["", "--tta"].map(|flags| sandbox.json(&format!("validate --run drawn {flags}")));
    let supports = |scores: &Value| {
        Vec::from_iter(
            scores["breakdown"].as_array().unwrap().iter().map(|label| label["support"].clone()),
        )
    };
    assert_eq!((&again["images"], supports(&again)), (&8.into(), supports(&kept)));

    // A model outside its run is scored on the split that its release would have drawn.
    let lone = sandbox.json("validate --model multi-label.safetensors --config drawn/config.toml");
    assert_eq!((&lone["images"], supports(&lone)), (&8.into(), supports(&kept)));
}

#[test]
fn a_released_model_is_described_as_far_as_it_or_its_run_knows() {
    let (sandbox, _) = unpack();
    let lone = sandbox.json("info single-label.safetensors");
    assert_eq!([&lone["task"], &lone["provenance"]], [&"single-label".into(), &Value::Null]);
    assert!(sandbox.ok("info single-label.safetensors").stdout.contains("not known"));

    sandbox.ok("train --resume run data");
    let known = sandbox.json("info run")["provenance"].clone();
    sandbox.edit_card(|card| drop(card.as_object_mut().unwrap().remove("provenance")));
    let from_run = &sandbox.json("info run")["provenance"];
    for key in ["data", "images", "scored_images", "score", "interval"] {
        assert!(!known[key].is_null() && from_run[key] == known[key], "{key} in {from_run}");
    }
}

#[test]
fn damage_is_found_without_the_digests_too() {
    let (sandbox, _) = unpack();
    for (file, command) in [
        ("single-label.safetensors", "predict --model single-label.safetensors photos"),
        ("run/checkpoint.safetensors", "train --resume run --data data"),
    ] {
        sandbox.write(file, holed(&std::fs::read(sandbox.path(file)).unwrap()));
        sandbox.fails(command, &[file, "damaged"]);
    }
}
