//! The keys that a config may have, learnt from serde so that no list of them can go stale.

use serde::Deserialize;
use toml::{Table, Value};

use super::Config;

/// serde's complaint about a key or a choice that it does not know.
pub(super) struct Unknown<'a> {
    is_key: bool,
    name: &'a str,
    valid: Vec<&'a str>,
}

impl<'a> Unknown<'a> {
    pub(super) fn from_message(message: &'a str) -> Option<Self> {
        let (what, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
        let (name, expected) = rest.rsplit_once("`, expected")?;
        Some(Self {
            is_key: what == "field",
            name,
            valid: expected.split('`').skip(1).step_by(2).collect(),
        })
    }

    pub(super) fn explain(&self) -> String {
        let Self { name, valid, .. } = self;
        let similarity = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), other);
        let nearest = (valid.iter()).max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
        let nearest = nearest.unwrap_or(&"");
        let valid = valid.join(", ");
        if !self.is_key {
            return format!(
                "unknown value `{name}`; did you mean `{nearest}`? The choices: {valid}"
            );
        }
        let suffix = format!(".{name}");
        let elsewhere = all().into_iter().find(|key| key.ends_with(&suffix) || key == name);
        let hint = match elsewhere {
            Some(key) => format!("did you mean `{key}`, in another table?"),
            None => format!("did you mean `{nearest}`?"),
        };
        format!("unknown key `{name}`; {hint} The keys here: {valid}")
    }
}

/// Every key, dotted, but for those inside a list of tables.
pub(super) fn all() -> Vec<String> {
    below(&[])
}

/// Offers the table at `path` a key that it cannot have, and reads the refusal.
fn below(path: &[&str]) -> Vec<String> {
    let probe = (path.iter().chain(&["?"]).rev())
        .fold(Value::Integer(0), |inner, key| Table::from_iter([(key.to_string(), inner)]).into());
    let refusal = Config::deserialize(probe).err();
    let unknown = (refusal.as_ref()).and_then(|refusal| Unknown::from_message(refusal.message()));
    match unknown {
        Some(unknown) if unknown.is_key => {
            (unknown.valid.iter()).flat_map(|key| below(&[path, &[key]].concat())).collect()
        }
        _ => vec![path.join(".")],
    }
}

/// Holds `docs/config.md` to the code.
#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::experiment::load::reread;
    use crate::train::Stage;

    /// Each key in the tables whose first column has `heading`, with the cell of its default.
    fn documented(heading: &str) -> BTreeMap<&'static str, &'static str> {
        let header = format!("| {heading} |");
        let mut lines = include_str!("../../docs/config.md").lines();
        let mut rows = BTreeMap::new();
        while lines.any(|line| line.starts_with(&header)) {
            for row in lines.by_ref().skip(1).take_while(|line| line.starts_with('|')) {
                let cells: Vec<_> = row.split('|').map(str::trim).collect();
                rows.insert(cells[1].trim_matches('`'), cells[2]);
            }
        }
        rows
    }

    #[track_caller]
    fn assert_documents<'a>(heading: &str, keys: impl IntoIterator<Item = &'a str>) {
        let keys = BTreeSet::from_iter(keys);
        let listed = documented(heading).into_keys().collect();
        let missing = &keys - &listed;
        let stale = &listed - &keys;
        assert!(missing.is_empty() && stale.is_empty(), "add {missing:?}, remove {stale:?}");
    }

    #[test]
    fn the_reference_lists_every_key_and_no_other() {
        assert_documents("Key", all().iter().map(String::as_str));
        let refusal = toml::from_str::<Stage>("'?' = 0").unwrap_err();
        assert_documents("Key of a stage", Unknown::from_message(refusal.message()).unwrap().valid);
    }

    #[test]
    fn the_reference_gives_the_defaults_that_a_run_writes_out() {
        const LEAST: &str = "[data]\nroot = '/data'\ntask = 'multi-label'";
        let plain = reread(LEAST, &[]).unwrap();
        let written = Value::try_from(&plain).unwrap();
        let mut checked = 0;
        for (key, cell) in documented("Key") {
            let is_written = key.split('.').try_fold(&written, Value::get).is_some();
            if let Some(default) = cell.split('`').nth(1).filter(|_| is_written) {
                let stated = reread(LEAST, &[format!("{key}={default}").parse().unwrap()]).unwrap();
                assert!(stated.differences(&plain).unwrap().is_empty(), "{key} is not {default}");
                checked += 1;
            }
        }
        assert!(checked > 15);
    }
}
