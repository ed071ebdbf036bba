//! A scratch folder to run the binary in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const FEATURES_MB: &str = "ONECYCLE_FEATURES_MB";

pub struct Sandbox {
    folder: TempDir,
    hides_gpus: bool,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), hides_gpus: true }
    }

    #[cfg(feature = "cuda")]
    pub fn on_gpu(self) -> Self {
        Self { hides_gpus: false, ..self }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Makes the folders on the way.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// The bytes of a run's model.
    pub fn model(&self, run: &str) -> Vec<u8> {
        fs::read(self.path(run).join("model.safetensors")).unwrap()
    }

    /// The sorted names in a folder.
    pub fn list(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `arguments` are split at white space.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_onecycle"));
        command.args(arguments.split_whitespace());
        command
    }

    /// Any program, in the sandbox's folder and kept from the network and the user's own features.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        // Only Linux lets the cache be moved, and a GPU's compiled kernels take long to make again.
        match cfg!(target_os = "linux") && self.hides_gpus {
            true => command.env("XDG_CACHE_HOME", self.path(".cache")).env_remove(FEATURES_MB),
            false => command.env(FEATURES_MB, "0"),
        };
        command.env("HF_HUB_OFFLINE", "1").env("HF_HOME", self.path("hub"));
        command.envs(self.hides_gpus.then_some(("CUDA_VISIBLE_DEVICES", "")));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ran {
        self.run(arguments).exits(0)
    }

    /// Runs a command with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json")).stdout).unwrap()
    }

    /// Runs a command that must exit with 1 and say each of `phrases`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, phrases: &[&str]) {
        self.run(arguments).exits(1).says(phrases);
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

    /// On stderr.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self
    }
}

/// The number at a JSON pointer, such as `/metrics/map`.
#[track_caller]
pub fn number(json: &Value, pointer: &str) -> f64 {
    let number = json.pointer(pointer).and_then(Value::as_f64);
    number.unwrap_or_else(|| panic!("no number at {pointer} in {json}"))
}

/// One column of the epoch table in what `train --json` prints.
pub fn column(summary: &Value, name: &str) -> Vec<Value> {
    let history = summary["history"].as_array().unwrap();
    history.iter().map(|epoch| epoch[name].clone()).collect()
}
