//! `predict --sort-into`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use onecycle::data::TaskKind;
use onecycle::run::{Content, Outbox};
use onecycle::task::TaskSpec;
use onecycle::train::Answer;

const UNSURE: &str = "_unsure";
const UNFAMILIAR: &str = "_unfamiliar";
/// For an image that surely has none of a multi-label model's labels.
const NO_LABEL: &str = "_none";
/// File systems allow 255 bytes, and a name may still need a number.
const LONGEST_NAME: usize = 240;

pub struct Sorter<'a> {
    outbox: Outbox,
    spec: &'a TaskSpec,
    min_margin: f32,
    /// The folder of each label.
    folders: HashMap<String, String>,
    /// How many images have gone into each folder.
    counts: BTreeMap<String, usize>,
    /// Whether the folder held anything before.
    was_used: bool,
}

impl<'a> Sorter<'a> {
    pub fn new(folder: &Path, spec: &'a TaskSpec, min_margin: f32) -> Result<Self> {
        ensure!(
            matches!(spec.kind(), TaskKind::SingleLabel | TaskKind::MultiLabel),
            "--sort-into needs labels, and this model predicts {}; --draw shows those",
            spec.kind()
        );
        Ok(Self {
            was_used: folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()),
            outbox: Outbox::open(folder)?,
            spec,
            min_margin,
            folders: folder_names(spec.answer_names()),
            counts: BTreeMap::new(),
        })
    }

    pub fn folder(&self) -> &Path {
        self.outbox.folder()
    }

    pub fn sort(&mut self, answers: &[(PathBuf, Answer)]) -> Result<()> {
        for (path, answer) in answers {
            for folder in self.folders_of(answer) {
                let name = Path::new(&folder).join(path.file_name().unwrap_or_default());
                self.outbox.add(&name, path, Content::Source)?;
                *self.counts.entry(folder).or_default() += 1;
            }
        }
        Ok(())
    }

    pub fn summary(&self) -> String {
        let count = |folder| self.counts.get(folder).copied().unwrap_or(0);
        let mut summary = format!(
            "sorted {} files into {}, of which {} are unsure and {} unfamiliar",
            self.counts.values().sum::<usize>(),
            self.folder().display(),
            count(UNSURE),
            count(UNFAMILIAR)
        );
        if self.was_used {
            summary += "; what was there has stayed, also where it was sorted otherwise";
        }
        summary
    }

    fn folders_of(&self, Answer { prediction, novelty, .. }: &Answer) -> Vec<String> {
        if novelty.as_ref().is_some_and(|it| it.unfamiliar) {
            vec![UNFAMILIAR.into()]
        } else if prediction.margin(self.spec).is_some_and(|margin| margin < self.min_margin) {
            vec![UNSURE.into()]
        } else if prediction.chosen().is_empty() {
            vec![NO_LABEL.into()]
        } else {
            prediction.chosen().iter().map(|label| self.folders[label].clone()).collect()
        }
    }
}

/// A folder of its own for each label, even where case does not tell names apart. A label that is
/// a good name as it is has the first claim to it.
fn folder_names(mut labels: Vec<String>) -> HashMap<String, String> {
    labels.sort_by_key(|label| safe_name(label) != *label);
    let mut taken = HashSet::from([UNSURE, UNFAMILIAR, NO_LABEL].map(String::from));
    let name = |label: String| {
        let plain = safe_name(&label);
        let mut name = plain.clone();
        let mut number = 1;
        while !taken.insert(name.to_lowercase()) {
            number += 1;
            name = format!("{plain}-{number}");
        }
        (label, name)
    };
    labels.into_iter().map(name).collect()
}

/// `label` as one visible folder, which any system can hold, since sorted folders get copied.
fn safe_name(label: &str) -> String {
    let label = &label[..label.floor_char_boundary(LONGEST_NAME)];
    let mut name = label.replace(|it: char| it.is_control() || r#"/\:*?"<>|"#.contains(it), "_");
    if name.is_empty() || name.starts_with('.') || is_windows_device(&name) {
        name.insert(0, '_');
    }
    if name.ends_with(['.', ' ']) {
        name.push('_');
    }
    name
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_uppercase();
    matches!(
        stem.as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'1'..=b'9']
            | [b'L', b'P', b'T', b'1'..=b'9']
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_label_gets_one_plain_folder_of_its_own() {
        let long = "猫".repeat(100);
        let expected = [
            ("a/b", "a_b-2"),
            ("a_b", "a_b"),
            ("..", "_.._"),
            ("../up", "_.._up"),
            ("_Unsure", "_Unsure-2"),
            ("Cat", "Cat"),
            ("cat", "cat-2"),
            ("nul", "_nul"),
            ("", "_"),
            (&long, &long[..LONGEST_NAME]),
        ];
        let folders = folder_names(expected.iter().map(|it| it.0.to_owned()).collect());
        expected.iter().for_each(|(label, folder)| assert_eq!(folders[*label], *folder));
    }
}
