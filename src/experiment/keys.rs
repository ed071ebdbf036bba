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
        let (nearest, valid) = (nearest.unwrap_or(&""), valid.join(", "));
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_every_key() {
        let reference = include_str!("../../docs/config.md");
        let keys = super::all();
        assert!(keys.contains(&"data.split.fraction".to_owned()));
        for key in keys {
            assert!(reference.contains(&format!("| `{key}` |")), "docs/config.md lacks {key}");
        }
    }
}
