//! Words of a command that a user will paste.

use std::borrow::Cow;

/// `argument` as it must be typed in a shell.
pub fn quoted(argument: &str) -> Cow<'_, str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._-:=".contains(letter);
    if !argument.is_empty() && argument.chars().all(is_plain) {
        argument.into()
    } else if cfg!(windows) {
        format!("\"{argument}\"").into()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''")).into()
    }
}
