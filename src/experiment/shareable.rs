//! A report is made to be passed on. These keep passwords and the layout of a disk out of it.

use std::path::{Component, MAIN_SEPARATOR, MAIN_SEPARATOR_STR, Path};

use toml::Value;

use crate::net::{self, archive};

/// The last name of an absolute path, after any `..`. Any other text stays as it is.
pub(super) fn location(text: &str) -> &str {
    let path = Path::new(text);
    if !path.has_root() {
        return text;
    }
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.extend(name.to_str()),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    names.pop().unwrap_or(MAIN_SEPARATOR_STR)
}

/// Shortens a path as [`location`] does, and takes the password and the query out of an address.
pub(super) fn source(text: &str) -> String {
    if archive::is_address(text) { net::public(text).to_string() } else { location(text).into() }
}

/// The text of a config that was written a key to a line.
pub(super) fn config(text: &str) -> String {
    let line = |line: &str| {
        let setting =
            line.split_once(" = ").and_then(|(key, text)| Some((key, text.parse().ok()?)));
        match setting {
            Some((key, value)) if shortened(&value) != value => {
                format!("{key} = {}\n", shortened(&value))
            }
            _ => format!("{line}\n"),
        }
    };
    text.lines().map(line).collect()
}

fn shortened(value: &Value) -> Value {
    match value {
        Value::String(text) => source(text).into(),
        Value::Array(list) => Value::Array(list.iter().map(shortened).collect()),
        other => other.clone(),
    }
}

/// A message with its paths relative to the data's `folder`, or else cut to their last part.
pub(super) fn message(text: &str, folder: Option<&Path>) -> String {
    let mut text = text.to_owned();
    // Only a known folder can be told from the words around it if its name has spaces.
    if let Some(folder) = folder.filter(|folder| folder.has_root() && folder.parent().is_some()) {
        let folder = folder.display().to_string();
        text = text
            .replace(&format!("{folder}{MAIN_SEPARATOR}"), "")
            .replace(&folder, location(&folder));
    }
    text.split_inclusive([' ', '\n', '`']).map(location).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_password_and_query_and_a_path_its_folders() {
        let with = |root| format!("seed = 0\n[data]\nroot = \"{root}\"\ndelimiter = \"/\"\n");
        let signed = with("https://me:secret@example.org/a.zip?key=secret");
        assert_eq!(config(&signed), with("https://example.org/a.zip"));
        assert_eq!(config(&with("/me@home/a#1")), with("a#1"));
        assert_eq!(config(&with("/home/me/photos/cats/..")), with("photos"));
    }

    #[test]
    fn a_message_keeps_only_what_lies_below_the_data() {
        let text =
            "/home/Ann Lee/data: empty\n  /home/Ann Lee/data/cat/1.png: like `/mnt/old/2.png`";
        assert_eq!(
            message(text, Some(Path::new("/home/Ann Lee/data"))),
            "data: empty\n  cat/1.png: like `2.png`"
        );
    }
}
