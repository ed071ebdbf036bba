//! Files of format 1 stay usable. When a test here fails, mend the code and never the fixtures.

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::sandbox::Sandbox;

const FILES: &[u8] = include_bytes!("../fixtures/format-1/files.tar.gz");
const EXPECTED: &str = include_str!("../fixtures/format-1/expected.json");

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
