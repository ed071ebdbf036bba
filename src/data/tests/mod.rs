//! Data sets opened from generated folders.

mod audit;
mod exports;
mod finding;
mod folders;
mod layouts;
mod numbers;
mod objects;
mod pictures;
mod rows;
mod sides;
mod splits;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use image::{ImageFormat, Rgb, RgbImage};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::{Annotation, DataConfig, Dataset, Keep, ProblemKind, Severity, layout};
use crate::progress::Silent;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

const MULTI: &str = "task = 'multi-label'";
const SINGLE: &str = "task = 'single-label'";
const POINTS: &str = "task = 'points'";
const VALUES: &str = "task = 'values'";
const FOLDERS: &str = "task = 'single-label'\nsource = 'folders'";

struct Folder(TempDir);

impl Folder {
    /// Holds a different 40x30 picture under each of `names`.
    fn with_images(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for name in names {
            folder.draw(name.as_ref());
        }
        folder
    }

    /// One odd pixel keeps the picture from being blank, and gives nothing to compare it by.
    fn draw(&self, name: &str) {
        let [r, g, b, ..] = xxh3_64(name.as_bytes()).to_le_bytes();
        let mut picture = RgbImage::from_pixel(40, 30, Rgb([r, g, b]));
        picture[(0, 0)] = Rgb([r ^ 16, g, b]);
        picture.save_with_format(self.place(name), ImageFormat::Png).unwrap();
    }

    /// Holds `train.csv`, and the images `a.png` to `f.png` that it may name.
    fn with_table(table: impl AsRef<[u8]>) -> Self {
        let rows = table.as_ref();
        let named = |name: &&str| rows.windows(name.len()).any(|window| window == name.as_bytes());
        let folder = Self::with_images(
            ["a.png", "b.png", "c.png", "d.png", "e.png", "f.png"].into_iter().filter(named),
        );
        folder.write("train.csv", rows);
        folder
    }

    /// Holds `train.csv` with `rows` rows, each an image `N.png` and then `cells(N)`.
    fn with_rows(header: &str, rows: usize, cells: impl Fn(usize) -> String) -> Self {
        let folder = Self::with_images((0..rows).map(|row| format!("{row}.png")));
        let rows: Vec<_> = (0..rows).map(|row| format!("{row}.png,{}\n", cells(row))).collect();
        folder.write("train.csv", format!("fname,{header}\n{}", rows.concat()));
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.place(name), content).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.place(from), self.place(to)).unwrap();
    }

    /// `config` is the `[data]` section.
    fn try_open(&self, config: &str, seed: u64) -> Result<Dataset> {
        let config: DataConfig = toml::from_str(config)?;
        Dataset::open(&config, self.path(), seed, Keep::nothing(), &Silent)
    }

    fn open(&self, config: &str) -> Dataset {
        let dataset = self.try_open(config, 0).unwrap();
        dataset.require_usable().unwrap();
        dataset
    }

    /// Why training cannot start.
    fn refusal(&self, config: &str) -> String {
        let error =
            self.try_open(config, 0).and_then(|dataset| dataset.require_usable()).unwrap_err();
        format!("{error:#}")
    }

    /// Opens the folder as `--data` does without a config.
    fn recognised(&self) -> Result<Dataset> {
        self.answered("")
    }

    /// Opens the folder as `--data` does with `answers`, which are keys of the `[data]` section.
    fn answered(&self, answers: &str) -> Result<Dataset> {
        let config = self.recognise(answers)?.config;
        let dataset = Dataset::open(&config, self.path(), 0, Keep::nothing(), &Silent)?;
        dataset.require_usable()?;
        Ok(dataset)
    }

    fn recognise(&self, answers: &str) -> Result<layout::Recognised> {
        let mut keys: toml::Table = answers.parse()?;
        let [has_task, has_source] = ["task", "source"].map(|key| keys.contains_key(key));
        keys.entry("task").or_insert("multi-label".into());
        layout::recognise(
            self.path(),
            &layout::Answers { config: keys.try_into()?, has_task, has_source },
        )
    }

    /// Why `--data` does not train.
    fn doubt(&self) -> String {
        format!("{:#}", self.recognised().err().expect("an error"))
    }

    fn description(&self) -> String {
        self.recognise("").unwrap().description
    }
}

impl Dataset {
    fn names(&self, side: &[usize]) -> Vec<&str> {
        side.iter().map(|&item| self.items[item].name.as_str()).collect()
    }

    /// The images that train, validate, are kept for a test and are unlabelled.
    fn counts(&self) -> [usize; 4] {
        [self.train.len(), self.valid.len(), self.test, self.unlabelled]
    }

    fn points(&self) -> Vec<&[Option<[f32; 2]>]> {
        self.annotations().into_iter().map(Annotation::points).collect()
    }

    fn annotations(&self) -> Vec<&Annotation> {
        self.items.iter().map(|item| &item.annotation).collect()
    }

    /// Each item's labels, joined by `+`.
    fn joined_labels(&self) -> Vec<String> {
        self.items.iter().map(|item| item.annotation.spelt_labels().join("+")).collect()
    }

    /// The problems of one kind, which must all have `severity`.
    fn reported(&self, kind: ProblemKind, severity: Severity) -> Vec<String> {
        let problems = self.problems.iter().filter(|problem| problem.kind == kind);
        problems
            .inspect(|problem| assert_eq!(problem.severity, severity, "{problem}"))
            .map(ToString::to_string)
            .collect()
    }
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
