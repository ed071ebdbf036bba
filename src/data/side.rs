//! The sides of a split, as folders, files and cells name them.

use std::collections::HashSet;
use std::fmt;

use super::table::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Train,
    Valid,
    Test,
}

/// The training and validation images together, as VOC lists them.
const BOTH: &str = "trainval";

const NAMES: [(Side, &[&str]); 3] = [
    (Side::Train, &["train", "training", "trn", BOTH]),
    (Side::Valid, &["valid", "val", "validation", "validate", "dev", "eval", "evaluation"]),
    (Side::Test, &["test", "testing", "holdout"]),
];

/// Words that leave a side's name plain, as in `training_set` or `TestImages`.
const FILLERS: &[&str] = &[
    "", "set", "data", "dataset", "split", "images", "image", "imgs", "img", "files", "folder",
    "dir", "list",
];

impl Side {
    /// The side that `name` stands for and nothing else, such as `Training`, `val2017` or `test_set`.
    pub fn named(name: &str) -> Option<Self> {
        Self::within(name).and_then(|(side, rest)| rest.is_empty().then_some(side))
    }

    /// The one side that `name` mentions, and its other words: `seg` for `seg_train`.
    pub fn within(name: &str) -> Option<(Self, String)> {
        let mut sides = Vec::new();
        let mut rest = Vec::new();
        for word in words(name) {
            match Self::of_word(&word) {
                Some(side) => sides.push(side),
                None if FILLERS.contains(&word.as_str()) => {}
                None => rest.push(word),
            }
        }
        match sides[..] {
            [side] | [side @ Self::Train, Self::Valid] => Some((side, rest.join(" "))),
            _ => None,
        }
    }

    /// The side that `name` mentions, or that a word of it begins with.
    pub fn hinted(name: &str) -> Option<Self> {
        let begins =
            |(_, names): &(Self, &[&str])| words(name).iter().any(|it| it.starts_with(names[0]));
        Self::within(name).map(|(side, _)| side).or_else(|| Some(NAMES.into_iter().find(begins)?.0))
    }

    /// The side of each of the `names` that one folder holds. A name with other words counts only
    /// beside its counterpart of another side: `seg_train` has `seg_test`, but `bullet_train` is a
    /// class.
    pub fn among(names: &[impl AsRef<str>]) -> Vec<Option<Self>> {
        let found: Vec<_> = names.iter().map(|name| Self::within(name.as_ref())).collect();
        let known: HashSet<_> = found.iter().flatten().map(|(side, rest)| (*side, rest)).collect();
        let has_fellow = |(side, rest): &(Self, String)| {
            NAMES.iter().any(|(other, _)| other != side && known.contains(&(*other, rest)))
        };
        let is_side = |name: &&(Self, String)| name.1.is_empty() || has_fellow(name);
        found.iter().map(|name| Some(name.as_ref().filter(is_side)?.0)).collect()
    }

    /// Whether `name` stands for the training and the validation side together.
    pub fn is_union(name: &str) -> bool {
        words(name).concat().contains(BOTH)
    }

    fn of_word(word: &str) -> Option<Self> {
        let is_spelt =
            |name: &&str| word.strip_prefix(name).is_some_and(|rest| FILLERS.contains(&rest));
        NAMES.into_iter().find(|(_, names)| names.iter().any(is_spelt)).map(|(side, _)| side)
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Train => "training",
            Self::Valid => "validation",
            Self::Test => "test",
        })
    }
}
